# The third stage of champion-v1: smaller steps on larger batches.
format: 2
env: dominance-v0
algorithm: ppo
start_from: dominance-hard-tables
options: {opening: {any: [0, 2, 3, 3, 3, 3, 3, 3, 3, 5]}}
variants:
  - {options: {players: 2, size: 7}, weight: 52, opponents: self}
  - {options: {players: 2, size: {any: [6, 8, 9, 10, 10, 10, 12]}}, weight: 10, opponents: self}
  - {options: {players: {any: [3, 4]}, size: {any: [7, 10]}}, weight: 4}
  - {options: {players: 3, size: 12}, weight: 20}
  - {options: {players: 4, size: 12}, weight: 30}
steps: 6.5e6
num_envs: 1024
threads: 1
learning_rate: [1e-3, 6e-4, 0]
ppo:
  opponents: {self: 2, greedy: 3, expert: 3, "mcts:100": 3}
  mixed_tables: true
  optimizer: muon
  rollout_steps: 32
  batch_size: 1024
  epochs: 1
  gae_lambda: 0.7
  entropy: [0.025, 0.015, 0.008]
  shaping: [0.05, 0]
evaluation:
  opponents: ["mcts:1000"]
  options: {opening: 3}
  variants: [{size: 10}]
  every: 1.3e6
  episodes: 100
  final_episodes: 0
checkpoint_seconds: 120
