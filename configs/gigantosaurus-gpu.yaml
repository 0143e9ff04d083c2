# Self-play PPO on two-player Gigantosaurus, from raw observations, with the games on the GPU too.
env: gigantosaurus-v0
algorithm: ppo
steps: 200e6
num_envs: 16384
device: cuda
games_device: cuda
learning_rate: [2e-3, 1.5e-3, 0]
network: {kind: mlp, width: 256, depth: 2, features: false}
ppo:
  opponents: self
  rollout_steps: 32
  batch_size: 16384
  epochs: 1
  gamma: 0.99
  gae_lambda: 0.5
  entropy: [0.1, 0.01]
  shaping: [0.3, 0.1]
evaluation: {episodes: 400}
