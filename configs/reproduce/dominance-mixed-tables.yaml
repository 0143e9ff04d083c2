# The third stage of champion-v2: PPO teaches it to share a table of three or four with strangers.
env: dominance-v0
algorithm: ppo
start_from: dominance-all-boards
options: {opening: {any: [0, 2, 3, 3, 3, 3, 3, 3, 3, 5]}}
variants:
  - {options: {size: 7, match: any}, weight: 44, opponents: self}
  - {options: {size: {any: [5, 6, 8, 8, 9, 10, 11, 12]}, match: any}, weight: 20, opponents: self}
  - {options: {size: 7, players: {any: [3, 3, 4]}, match: any}, weight: 24}
  - {options: {size: {any: [8, 10, 12]}, players: {any: [3, 4]}, match: any}, weight: 12}
steps: 2.2e6
num_envs: 1280
threads: 2
learning_rate: [3e-4, 9e-4, 7e-4, 4e-4, 0]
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
  entropy: [0.02, 0.01, 0.005]
  shaping: 0
evaluation:
  opponents: [champion-v1]
  options: {opening: 3}
  variants: []
  every: 4e5
  episodes: 200
  final_episodes: 0
checkpoint_seconds: 120
