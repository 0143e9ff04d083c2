# Search-guided self-play on two-player Dominance, past champion-v0 in a fraction of its time.
env: dominance-v0
options: {players: 2, opening: 3}
algorithm: alphazero
steps: 720_000
num_envs: 256
threads: 1
learning_rate: [4e-3, 3e-3, 2e-4]
network: {kind: lines, width: 32, depth: 2}
alphazero:
  simulations: [8, 12, 16]
  guidance_until: 0.15
  candidates: 8
  rollout_steps: 8
  buffer_size: 30_000
  reuse: 2
evaluation:
  opponents: [expert, champion-v0]
  every: 120_000
