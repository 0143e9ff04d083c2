# PPO on the memory task, with a plain MLP that has no memory.
format: 2
env: gigantosaurus-v0
options: {advanced: true, recall: false}
algorithm: ppo
steps: 4e6
num_envs: 512
threads: 1
learning_rate: [2e-3, 0]
network: {kind: mlp, width: 128, depth: 2, memory: 0}
ppo:
  opponents: expert
  rollout_steps: 64
  batch_size: 2048
  epochs: 1
  gamma: 0.99
  gae_lambda: 0.95  # bootstrapping misleads when the observation forgets
  entropy: [0.05, 0.01]
  shaping: [0.3, 0.1]
evaluation: {opponents: [greedy, expert], episodes: 1000, final_episodes: 10_000}
