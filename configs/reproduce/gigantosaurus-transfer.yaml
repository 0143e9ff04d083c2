# PPO on the part of Gigantosaurus's options that its transfer track allows.
format: 2
env: gigantosaurus-v0
options:
  die: {any: without-3}
  bullies: {any: [0, 4]}
  lair: {any: 1..8}
algorithm: ppo
steps: 5e6
num_envs: 1024
threads: 1
learning_rate: [3e-3, 1.5e-3, 0]
network: {kind: ring, width: 128, depth: 2}
ppo:
  opponents: {self: 1, expert: 1}
  optimizer: muon
  rollout_steps: 32
  batch_size: 2048
  epochs: 1
  gamma: 0.998
  gae_lambda: 0.3
  entropy: [0.1, 0.05, 0.03]
  shaping: [0.2, 0.05, 0]
evaluation: {opponents: expert, episodes: 1000, final_episodes: 0}
