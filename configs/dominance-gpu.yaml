# Self-play PPO on two-player Dominance, from raw observations, with the games on the GPU too.
env: dominance-v0
options: {players: 2, opening: 3}
algorithm: ppo
steps: 100e6
num_envs: 8192
device: cuda
games_device: cuda
learning_rate: [2e-3, 1.5e-3, 0]
symmetries: true
network: {kind: conv, width: 64, depth: 3, features: false}
ppo:
  optimizer: adam
  opponents: self
  rollout_steps: 32
  batch_size: 8192
  epochs: 1
  gae_lambda: 0.8
  entropy: [0.06, 0.01]
  shaping: [0.2, 0]
evaluation: {episodes: 100}
