format: 1
env: dominance-v0
options: {size: 5, match: false}
variants: []
algorithm: alphazero
steps: 128
seed: 0
num_envs: 16
learning_rate: [0.001, 0.0]
start_from: null
symmetries: false
network: {kind: conv, width: 4, depth: 1, features: true, memory: 0}
alphazero:
  simulations: [4]
  candidates: 8
  rollout_steps: 4
  guidance: 1.0
  guidance_until: 0.1
  td_lambda: 0.8
  buffer_size: 64
  batch_size: 32
  reuse: 2.0
  value_weight: 1.0
  weight_decay: 0.01
  optimizer: muon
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
