# Dominance's champion-v1: after three stages, it learns to play one strong rival off against another.
# That shows in outcomes, not points, so there is no shaping. Small boards teach it most cheaply.
format: 2
env: dominance-v0
algorithm: ppo
start_from: dominance-large-batches
options: {opening: {any: [0, 2, 3, 3, 3, 3, 3, 3, 3, 5]}}
variants:
  - {options: {players: 2, size: 7}, weight: 24, opponents: self}
  - {options: {players: 2, size: {any: [6, 8, 9, 10, 10, 10, 12]}}, weight: 4, opponents: self}
  - {options: {players: 3, size: 8}, weight: 42}
  - {options: {players: 3, size: 12}, weight: 16}
  - {options: {players: 4, size: 8}, weight: 6}
  - {options: {players: 4, size: 12}, weight: 8}
steps: 4e6
num_envs: 1024
threads: 1
learning_rate: [8e-4, 6e-4, 0]
ppo:
  opponents: {greedy: 2, expert: 6, "mcts:100": 2}
  mixed_tables: true
  optimizer: muon
  rollout_steps: 32
  batch_size: 1024
  epochs: 1
  gae_lambda: 0.85
  entropy: [0.02, 0.015, 0.008]
evaluation:
  opponents: ["mcts:1000"]
  options: {opening: 3}
  variants: [{size: 10}]
  every: 2e6
  episodes: 100
  final_episodes: 0
checkpoint_seconds: 120
