# The Dominance champion: dominance-alphazero, then PPO against the scripts with 3 and 4 players.
format: 2
env: dominance-v0
algorithm: ppo
start_from: dominance-alphazero
variants:
  - {options: {players: 2, opening: 3}, weight: 3, opponents: self}
  - {options: {players: 3, opening: 3}, weight: 6}
  - {options: {players: 3, opening: 0}, weight: 1}
  - {options: {players: 4, opening: 3}, weight: 8}
  - {options: {players: 4, opening: 0}, weight: 1}
options: {players: 4}  # for evaluation
steps: 1e6
num_envs: 512
threads: 1
learning_rate: [7e-4, 4e-4, 0]
network: {kind: conv, width: 32, depth: 2}
ppo:
  opponents: {expert: 3, greedy: 2}  # against experts alone it forgets how to punish mistakes
  rollout_steps: 48
  batch_size: 256
  epochs: 2
  gae_lambda: 0.85
  entropy: [0.02, 0.01]
evaluation:
  opponents: [greedy, expert]
  variants: []
  every: 100_000
  episodes: 100
  final_episodes: 200
