# A reference for two-player Gigantosaurus without our features, hints or scripts: self-play PPO on raw observations.
# Its only aid is shaping, which falls to zero.
format: 2
env: gigantosaurus-v0
algorithm: ppo
seeds: [0, 1, 2]
steps: 50e6
num_envs: 2048
threads: 1
learning_rate: [2e-3, 1.5e-3, 0]
symmetries: true
network: {kind: mlp, width: 128, depth: 2, features: false}
ppo:
  opponents: self
  optimizer: muon
  rollout_steps: 32
  batch_size: 4096
  epochs: 1
  gamma: 0.99
  gae_lambda: 0.5
  entropy: [0.1, 0.04, 0.01]
  shaping: [0.2, 0.1, 0]
evaluation: {opponents: [expert], every: 5e6, episodes: 1000, final_episodes: 0}
