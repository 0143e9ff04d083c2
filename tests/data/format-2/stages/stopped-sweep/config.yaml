seed: 0
env: dominance-v0
options: {size: 5, match: false, players: 3}
steps: 60
num_envs: 2
threads: 1
network: {width: 2, depth: 1, features: false}
ppo: {opponents: random, rollout_steps: 16, batch_size: 128, epochs: 1}
evaluation: {opponents: random, every: 60, episodes: 2, final_episodes: 0}
start_from: first.yaml
seeds: [0, 1]
grid:
  ppo.epochs: {one: 1}
