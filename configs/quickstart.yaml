# Two-player Dominance, mostly by self-play, in a minute or two. It learns to beat `expert`, which it never meets.
env: dominance-v0
options: {players: 2, opening: 3}
algorithm: ppo
steps: 1_000_000
seed: 0
num_envs: 256
learning_rate: [4e-3, 3e-3, 0]
network: {kind: lines, width: 32, depth: 2}
ppo:
  opponents: {self: 4, greedy: 1}
  optimizer: muon
  rollout_steps: 32
  batch_size: 512
  epochs: 1
  gae_lambda: 0.8
  entropy: [0.02, 0.01]
  shaping: [0.2, 0]
