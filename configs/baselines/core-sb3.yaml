# MaskablePPO from sb3-contrib, as a baseline of the suite core-v0 on every task but unseen-sizes.
algorithm: sb3
num_envs: 256
sb3:
  n_steps: 32
  batch_size: 512
  n_epochs: 3
  gamma: 0.995
  policy_kwargs: {net_arch: [128, 128], activation_fn: relu}
games:
  dominance-v0:
    learning_rate: [1e-3, 0]
    sb3: {opponents: [greedy]}
  gigantosaurus-v0:
    learning_rate: [1e-3, 0]
    sb3: {opponents: [greedy, expert]}
