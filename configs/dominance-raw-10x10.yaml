# PPO on 10x10 Dominance from raw observations, without our hand-made features.
env: dominance-v0
options: {players: 2, opening: 3, size: 10}
algorithm: ppo
steps: 6e5
num_envs: 256
threads: 1
learning_rate: [2.5e-3, 1.5e-3, 0]
network: {kind: conv, width: 32, depth: 2, features: false}
ppo:
  opponents: {self: 3, random: 1}
  optimizer: muon
  rollout_steps: 32
  batch_size: 512
  epochs: 1
  gae_lambda: 0.8
  entropy: [0.02, 0.01]
  shaping: [0.2, 0.1]
evaluation: {opponents: [random, greedy, expert], final_episodes: 0}
