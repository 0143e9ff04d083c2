# PPO on Dominance's sizes 6 to 12, with 2 to 4 players: the first stage of champion-v1.
format: 2
env: dominance-v0
algorithm: ppo
options: {opening: {any: [0, 2, 3, 3, 3, 3, 3, 5]}}
variants:
  - {options: {players: 2, size: 7}, weight: 40}
  - {options: {players: 2, size: 10}, weight: 14}
  - {options: {players: 2, size: {any: [6, 8, 9, 11, 12]}}, weight: 18}
  - {options: {players: {any: [3, 4]}, size: {any: [6, 7, 8, 10]}}, weight: 12}
  - options: {players: {any: [3, 4]}, size: 12}
    weight: 20
    opponents: {self: 4, greedy: 2, expert: 1, "mcts:100": 2}
steps: 4.4e6
num_envs: 640
threads: 1
learning_rate: [2e-3, 1.25e-3]
network: {kind: lines, width: 32, depth: 3}
ppo:
  opponents: self
  mixed_tables: true
  optimizer: muon
  rollout_steps: 32
  batch_size: 512
  epochs: 1
  gae_lambda: 0.7
  entropy: [0.06, 0.05]
  shaping: [0.2, 0.1]
evaluation:
  opponents: ["mcts:1000"]
  options: {opening: 3}
  variants: [{size: 10}]
  episodes: 100
  final_episodes: 0
checkpoint_seconds: 120
