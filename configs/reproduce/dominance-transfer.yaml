# PPO on Dominance's boards up to 8x8, for the track that plays the larger ones.
format: 2
env: dominance-v0
options: {players: 2, opening: 3}
algorithm: ppo
variants:
  - {options: {size: {any: 6..7}}}
  - {options: {size: 8}, weight: 2}
steps: 1.5e6
num_envs: 256
threads: 1
learning_rate: [2.5e-3, 1.5e-3, 0]
network: {kind: lines, width: 32, depth: 2}
ppo:
  opponents: {self: 6, greedy: 1}
  optimizer: muon
  rollout_steps: 32
  batch_size: 512
  epochs: 1
  gae_lambda: 0.7
  entropy: [0.04, 0.03, 0.015]
  shaping: [0.2, 0.1]
evaluation: {opponents: [expert], options: {size: 8}, variants: [], episodes: 100, final_episodes: 0}
