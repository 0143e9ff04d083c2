# Two-player Dominance, mostly by self-play, in under a minute. It learns to beat `expert`, which it never meets.
env: dominance-v0
options: {players: 2, opening: 3}
# It is rated in matches, but trains on single games, whose outcome says more about each move.
variants: [{options: {match: false}}]
algorithm: ppo
steps: 400_000
seed: 0
num_envs: 256
learning_rate: [1e-3, 1e-2, 1e-2, 1e-2, 9e-3, 7.5e-3, 6e-3, 4e-3, 2e-3, 0]
network: {kind: lines-v1, width: 32, depth: 1}
ppo:
  opponents: {self: 4, greedy: 1}
  optimizer: muon
  rollout_steps: 32
  batch_size: 512
  epochs: 1
  gae_lambda: 0.7
  value_weight: 0.25
  entropy: [0.01, 0.04, 0.03, 0.01]
  weight_decay: 0.1
  shaping: 0
evaluation: {variants: []}
