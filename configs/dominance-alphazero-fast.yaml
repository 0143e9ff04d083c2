# Search-guided self-play on two-player Dominance, which passes champion-v0 in a few minutes.
env: dominance-v0
options: {players: 2, opening: 3}
# Single games teach it the board quickly, and matches teach it what a win is worth.
variants: [{options: {match: any}}]
algorithm: alphazero
steps: 700_000
num_envs: 512
learning_rate: [2e-3, 8e-3, 8e-3, 7e-3, 5e-3, 3.5e-3, 2e-3, 2e-4]
network: {kind: lines-v1, width: 32, depth: 2}
alphazero:
  simulations: 4
  candidates: 4
  guidance_until: 0.1
  rollout_steps: 12
  buffer_size: 30_000
  batch_size: 512
  reuse: 2
  weight_decay: 0.1
evaluation: {opponents: [expert, champion-v0], variants: []}
