# The second stage of champion-v2: AlphaZero goes on to larger boards, and to three and four players.
env: dominance-v0
algorithm: alphazero
start_from: dominance-small-boards
options: {opening: {any: [0, 2, 3, 3, 3, 3, 3, 3, 3, 5]}}
variants:
  - {options: {size: 7, match: any}, weight: 58}
  - {options: {size: 8, match: any}, weight: 8}
  - {options: {size: {any: [9, 10, 12]}, match: any}, weight: 18}
  - {options: {size: {any: [7, 7, 8, 12]}, players: {any: [3, 4]}, match: any}, weight: 16}
steps: 1.4e6
num_envs: 1024
threads: 2
learning_rate: [2e-3, 1.6e-3, 1e-3, 3e-4]
alphazero:
  simulations: 8
  candidates: 4
  guidance: 0
  rollout_steps: 12
  buffer_size: 70_000
  batch_size: 1024
  reuse: 2
  weight_decay: 0.1
evaluation:
  opponents: [champion-v1]
  options: {opening: 3}
  variants: []
  every: 4e5
  episodes: 200
  final_episodes: 0
checkpoint_seconds: 120
