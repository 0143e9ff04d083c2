# The Gigantosaurus champion: one network for 2, 3 and 4 players.
format: 2
env: gigantosaurus-v0
algorithm: ppo
variants:
  - {options: {players: 2}, weight: 8}
  - {options: {players: 3}, weight: 1}
  - {options: {players: 4}, weight: 1}
steps: 1.2e8
num_envs: 2048
threads: 1
learning_rate: [1.5e-3, 5e-4, 0]
network: {kind: mlp, width: 160, depth: 3}
ppo:
  opponents: {self: 4, expert: 1}
  rollout_steps: 40
  batch_size: 4096
  epochs: 1
  gamma: 0.998
  gae_lambda: 0.3
  entropy: [0.15, 0.07, 0.04, 0.01]
  shaping: [0.2, 0.05, 0, 0]
evaluation:
  opponents: [greedy, expert]
  variants: []
  every: 6e6
  episodes: 4000
checkpoint_seconds: 120
