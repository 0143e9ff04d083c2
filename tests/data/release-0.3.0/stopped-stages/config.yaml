format: 2
env: dominance-v0
options: {size: 5, match: false, players: 3}
variants: []
algorithm: ppo
steps: 120
seed: 0
num_envs: 4
learning_rate: [0.001, 0.0]
first_stage: {}
symmetries: false
network: {kind: mlp, depth: 1, features: false, width: 2, memory: 0}
evaluation:
  opponents: [random]
  options: {}
  variants: null
  every: 60
  episodes: 2
  final_episodes: 0
keep_every: null
device: auto
games_device: cpu
precision: float32
threads: 1
checkpoint_seconds: 60.0
seeds: []
grid: {}
ppo:
  opponents: {random: 1.0}
  mixed_tables: false
  rollout_steps: 16
  batch_size: 128
  epochs: 1
  gamma: 1.0
  gae_lambda: 0.9
  clip_range: 0.2
  entropy: [0.01]
  value_weight: 0.5
  max_grad_norm: 0.5
  shaping: [0.0]
  snapshot_every: 500000
  max_snapshots: 10
  optimizer: adam
start_from:
- env: dominance-v0
  options: {size: 5, match: false, players: 3}
  variants: []
  algorithm: ppo
  steps: 120
  seed: 10
  num_envs: 4
  learning_rate: [0.001, 0.0]
  symmetries: false
  network: {kind: mlp, depth: 1, features: false, width: 2, memory: 0}
  evaluation:
    opponents: [random]
    options: {}
    variants: null
    every: 60
    episodes: 2
    final_episodes: 0
  keep_every: null
  device: auto
  games_device: cpu
  precision: float32
  threads: 1
  checkpoint_seconds: 60.0
  ppo:
    opponents: {random: 1.0}
    mixed_tables: false
    rollout_steps: 16
    batch_size: 128
    epochs: 1
    gamma: 1.0
    gae_lambda: 0.9
    clip_range: 0.2
    entropy: [0.01]
    value_weight: 0.5
    max_grad_norm: 0.5
    shaping: [0.0]
    snapshot_every: 500000
    max_snapshots: 10
    optimizer: adam
