# Stock MaskablePPO from sb3-contrib on two-player Dominance, against random.
env: dominance-v0
options: {players: 2, opening: 3}
algorithm: sb3
steps: 1e6
num_envs: 256
learning_rate: [2e-3, 0]
sb3:
  opponents: random
  n_steps: 32
  batch_size: 512
  n_epochs: 3
  gamma: 1
  policy_kwargs: {net_arch: [128, 128], activation_fn: relu}
