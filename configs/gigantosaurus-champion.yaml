# The Gigantosaurus champion: one network for 2, 3 and 4 players.
env: gigantosaurus-v0
algorithm: ppo
variants:
  - {options: {players: 2}, weight: 6}
  - {options: {players: 3}, weight: 1}
  - {options: {players: 4}, weight: 1}
steps: 1e8
num_envs: 2048
threads: 1
learning_rate: [1e-3, 0]
network: {kind: mlp, width: 256, depth: 3}
ppo:
  opponents: {self: 1}
  rollout_steps: 48
  batch_size: 2048
  epochs: 1
  gamma: 0.999
  gae_lambda: 0.7
  entropy: [0.02, 0.002]
  shaping: [0.2, 0.05, 0]
