format: 2
env: dominance-v0
options: {size: 5, match: false}
variants: []
algorithm: stored_algorithms:League
steps: 120
seed: 0
num_envs: 4
learning_rate: [0.001, 0.0]
start_from: null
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
algorithm_settings: {}
