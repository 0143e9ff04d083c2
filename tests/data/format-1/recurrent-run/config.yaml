format: 1
env: gigantosaurus-v0
options: {advanced: true, recall: false, max_turns: 40}
variants: []
algorithm: ppo
steps: 600
seed: 0
num_envs: 16
learning_rate: [0.001, 0.0]
start_from: null
symmetries: false
network: {kind: mlp, width: 4, depth: 1, features: true, memory: 4}
ppo:
  opponents: {expert: 1.0}
  rollout_steps: 16
  batch_size: 64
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
evaluation:
  opponents: [random]
  every: 1000
  episodes: 4
  final_episodes: 4
device: auto
precision: auto
threads: 1
checkpoint_seconds: 60.0
seeds: []
grid: {}
