# PPO on the memory task, with the ring network and no memory. Three seeds.
format: 2
env: gigantosaurus-v0
options: {advanced: true, recall: false}
algorithm: ppo
seeds: [0, 1, 2]
steps: 3e6
num_envs: 512
learning_rate: [3e-3, 1.5e-3, 0]
network: {kind: ring, width: 128, depth: 2, memory: 0}
ppo:
  opponents: expert
  optimizer: muon
  rollout_steps: 64
  batch_size: 2048
  epochs: 1
  gamma: 0.995
  gae_lambda: 0.95  # bootstrapping misleads when the observation forgets: at 0.5 this scores only 0.2
  entropy: [0.1, 0.05, 0.02]
  shaping: [0.2, 0.1, 0.05]
evaluation: {opponents: expert, episodes: 1000, final_episodes: 0}
