# PPO on Gigantosaurus with any options: the first stage of champion-v1.
format: 2
env: gigantosaurus-v0
algorithm: ppo
variants:
  - {options: {players: 2}, weight: 3}
  - {options: {players: 2, die: any, bullies: any, lair: any, advanced: any}, weight: 11}
  - {options: {players: {any: [3, 4]}, die: any, bullies: any, lair: any, advanced: any}, weight: 2}
steps: 8e7
num_envs: 2048
threads: 1
learning_rate: [2.5e-3, 1e-3, 4e-4, 0]
network: {kind: ring, width: 128, depth: 3}
ppo:
  opponents: {self: 1, expert: 1}
  optimizer: muon
  rollout_steps: 32
  batch_size: 4096
  epochs: 1
  gamma: 0.998
  gae_lambda: 0.3
  entropy: [0.1, 0.06, 0.04, 0.02]
  shaping: [0.2, 0.05, 0, 0]
evaluation:
  opponents: expert
  variants: [{name: any options, options: {die: any, bullies: any, lair: any, advanced: any}}]
  episodes: 6000
  final_episodes: 0
checkpoint_seconds: 120
