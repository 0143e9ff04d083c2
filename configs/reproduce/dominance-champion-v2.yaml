# Dominance's champion-v2: after four stages, more of 8x8 and of tables of three, where it is weakest.
env: dominance-v0
algorithm: ppo
start_from: dominance-small-steps
options: {opening: {any: [0, 2, 3, 3, 3, 3, 3, 3, 3, 5]}}
variants:
  - {options: {size: 7, match: any}, weight: 24, opponents: self}
  - {options: {size: 8, match: any}, weight: 30, opponents: self}
  - {options: {size: {any: [10, 12]}, match: any}, weight: 6, opponents: self}
  - {options: {size: 7, players: 3, match: any}, weight: 26}
  - {options: {size: 7, players: 4, match: any}, weight: 4}
  - {options: {size: 12, players: 3, match: any}, weight: 10}
steps: 2.1e6
num_envs: 1280
threads: 2
learning_rate: [3e-4, 7e-4, 5e-4, 2.5e-4, 0]
ppo:
  opponents: {self: 2, greedy: 1, expert: 4, "mcts:100": 4}
  mixed_tables: true
  value_target: shares
  value_weight: 1
  optimizer: muon
  weight_decay: 0.1
  rollout_steps: 32
  batch_size: 1024
  epochs: 1
  gae_lambda: 0.75
  entropy: [0.015, 0.01, 0.005]
  shaping: 0
evaluation:
  opponents: [champion-v1]
  options: {opening: 3}
  variants: []
  every: 4e5
  episodes: 200
  final_episodes: 0
checkpoint_seconds: 120
