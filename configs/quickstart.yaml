# Two-player Dominance against the baselines, in about a minute.
env: dominance-v0
options: {players: 2, opening: 3}
algorithm: ppo
steps: 300_000
seed: 0
num_envs: 256
learning_rate: [3e-3, 0]
network: {kind: conv, width: 32, depth: 1}
ppo:
  opponents: {random: 1, greedy: 3}
  rollout_steps: 32
  batch_size: 256
  epochs: 2
  shaping: 0.1
