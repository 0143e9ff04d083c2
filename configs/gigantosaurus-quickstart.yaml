# PPO on two-player Gigantosaurus against the baselines, in about a minute.
env: gigantosaurus-v0
algorithm: ppo
steps: 3e6
num_envs: 1024
learning_rate: [2e-3, 0]
network: {kind: mlp, width: 128, depth: 2}
ppo:
  opponents: {greedy: 1, expert: 1}
  rollout_steps: 32
  batch_size: 1024
  epochs: 1
  gamma: 0.99
  gae_lambda: 0.5
  entropy: [0.1, 0.01]
  shaping: [0.3, 0.1]
