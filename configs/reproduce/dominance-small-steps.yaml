# The fourth stage of champion-v2: smaller steps on larger batches, mostly of self-play on 7x7.
env: dominance-v0
algorithm: ppo
start_from: dominance-mixed-tables
options: {opening: {any: [0, 2, 3, 3, 3, 3, 3, 3, 3, 5]}}
variants:
  - {options: {size: 7, match: any}, weight: 68, opponents: self}
  - {options: {size: {any: [8, 10, 12]}, match: any}, weight: 12, opponents: self}
  - {options: {size: 7, players: {any: [3, 3, 4]}, match: any}, weight: 17}
  - {options: {size: {any: [8, 12]}, players: {any: [3, 4]}, match: any}, weight: 3}
steps: 1.5e6
num_envs: 1280
threads: 2
learning_rate: [3e-4, 5e-4, 3e-4, 0]
ppo:
  opponents: {self: 2, greedy: 1, expert: 4, "mcts:100": 3}
  mixed_tables: true
  value_target: shares
  value_weight: 1
  optimizer: muon
  weight_decay: 0.1
  rollout_steps: 32
  batch_size: 1024
  epochs: 1
  gae_lambda: 0.75
  entropy: [0.01, 0.005]
  shaping: 0
evaluation:
  opponents: [champion-v1]
  options: {opening: 3}
  variants: []
  every: 4e5
  episodes: 200
  final_episodes: 0
checkpoint_seconds: 120
