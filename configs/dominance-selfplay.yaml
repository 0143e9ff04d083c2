# Self-play PPO on two-player Dominance, with three seeds. It never meets a baseline in training.
env: dominance-v0
options: {players: 2, opening: 3}
algorithm: ppo
seeds: [0, 1, 2]
steps: 1e6
num_envs: 256
learning_rate: [3e-3, 2e-3, 0]
symmetries: true
network: {kind: conv, width: 32, depth: 1}
ppo:
  optimizer: adam
  opponents: {self: 4, snapshots: 1}
  snapshot_every: 100_000
  rollout_steps: 32
  batch_size: 256
  epochs: 1
  gae_lambda: 0.8
  entropy: [0.03, 0.01]
  shaping: [0.2, 0]
