# Gigantosaurus's champion-v1: gigantosaurus-any-options, then small steps on large batches against `expert`.
format: 2
env: gigantosaurus-v0
algorithm: ppo
start_from: gigantosaurus-any-options
variants:
  - {options: {players: 2}, weight: 2, opponents: {self: 1, expert: 1}}
  - {options: {players: 2, die: any, bullies: any, lair: any, advanced: any}, weight: 17}
  - {options: {players: {any: [3, 4]}, die: any, bullies: any, lair: any, advanced: any}, weight: 1}
steps: 4.4e7
num_envs: 4096
threads: 1
learning_rate: [7e-4, 0]
ppo:
  opponents: expert
  optimizer: muon
  rollout_steps: 48
  batch_size: 8192
  epochs: 1
  gamma: 0.997
  gae_lambda: 0.4
  entropy: [0.02, 0.005]
evaluation:
  opponents: expert
  variants: []
  options: {die: any, bullies: any, lair: any, advanced: any}
  every: 2.2e7
  episodes: 2000
  final_episodes: 0
checkpoint_seconds: 120
