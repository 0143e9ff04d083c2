# The second stage of champion-v1: more of 7x7 and of mixed tables, where it learns slowest.
format: 2
env: dominance-v0
algorithm: ppo
start_from: dominance-any-table
options: {opening: {any: [0, 2, 3, 3, 3, 3, 3, 5]}}
variants:
  - {options: {players: 2, size: 7}, weight: 50, opponents: self}
  - {options: {players: 2, size: {any: [6, 8, 9, 10, 10, 10, 12]}}, weight: 14, opponents: self}
  - {options: {players: {any: [3, 4]}, size: {any: [7, 10]}}, weight: 12}
  - {options: {players: 3, size: 12}, weight: 13}
  - {options: {players: 4, size: 12}, weight: 21}
steps: 8.5e6
num_envs: 640
threads: 1
learning_rate: [1.3e-3, 8e-4, 0]
ppo:
  opponents: {self: 4, greedy: 3, expert: 2, "mcts:100": 3}
  mixed_tables: true
  optimizer: muon
  rollout_steps: 32
  batch_size: 512
  epochs: 1
  gae_lambda: 0.7
  entropy: [0.045, 0.03, 0.012]
  shaping: [0.15, 0.1, 0.1, 0]
evaluation:
  opponents: ["mcts:1000"]
  options: {opening: 3}
  variants: [{size: 10}]
  episodes: 100
  final_episodes: 0
checkpoint_seconds: 120
