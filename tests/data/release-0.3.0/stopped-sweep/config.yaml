env: dominance-v0
options: {size: 5, match: false}
steps: 120
num_envs: 4
threads: 1
precision: float32
network: {width: 2, depth: 1, features: false}
ppo: {opponents: random, rollout_steps: 16, batch_size: 128, epochs: 1}
evaluation:
  opponents: [random]
  episodes: 2
  every: 60
  final_episodes: 0
seeds: [0, 1]
grid:
  ppo.epochs: {one: 1}
start_from:
- env: dominance-v0
  options: {size: 5, match: false}
  steps: 120
  num_envs: 4
  threads: 1
  precision: float32
  network: {width: 2, depth: 1, features: false}
  ppo: {opponents: random, rollout_steps: 16, batch_size: 128, epochs: 1}
  evaluation:
    opponents: [random]
    episodes: 2
    every: 60
    final_episodes: 0
  seed: 10
format: 2
seed: 0
