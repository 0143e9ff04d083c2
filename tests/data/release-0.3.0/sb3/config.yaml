format: 2
env: dominance-v0
options: {size: 5, match: false}
variants: []
algorithm: sb3
steps: 120
seed: 0
num_envs: 4
learning_rate: [0.001, 0.0]
start_from: null
first_stage: {}
symmetries: false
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
sb3:
  opponents: [random]
  n_steps: 8
  batch_size: 32
  n_epochs: 1
  gamma: 0.99
  gae_lambda: 0.95
  clip_range: 0.2
  clip_range_vf: null
  normalize_advantage: true
  ent_coef: [0.0]
  vf_coef: 0.5
  max_grad_norm: 0.5
  target_kl: null
  policy_kwargs:
    net_arch:
      pi: [2]
      vf: [2]
    activation_fn: tanh
    ortho_init: true
