# Search-guided self-play on Dominance, with 2, 3 and 4 players: the champion's first stage.
format: 2
env: dominance-v0
algorithm: alphazero
variants:
  - {options: {players: 2, opening: 3}, weight: 20}
  - {options: {players: 2, opening: 0}, weight: 2}
  - {options: {players: 2, opening: 6}, weight: 2}
  - {options: {players: 3, opening: 3}, weight: 3}
  - {options: {players: 3, opening: 0}, weight: 1}
  - {options: {players: 4, opening: 3}, weight: 3}
  - {options: {players: 4, opening: 0}, weight: 1}
steps: 2e6
num_envs: 256
threads: 1
learning_rate: [3e-3, 2e-3, 1e-4]
symmetries: true
network: {kind: conv, width: 32, depth: 2}
alphazero:
  simulations: [16, 16, 32]
  guidance_until: 0.05
  candidates: 8
  rollout_steps: 16
  buffer_size: 60_000
  reuse: 2
evaluation:
  opponents: [greedy, expert, "mcts:1000"]
  variants: []
  every: 100_000
checkpoint_seconds: 120
