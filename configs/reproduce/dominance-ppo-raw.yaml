# A reference for two-player Dominance without our features, hints or scripts: self-play PPO on raw observations.
# Its only aid is shaping. The network learns its own patterns along the lines of the board.
format: 2
env: dominance-v0
options: {players: 2, opening: 3}
algorithm: ppo
seeds: [0, 1, 2]
steps: 2.5e6
num_envs: 256
threads: 1
learning_rate: [4e-3, 3e-3, 0]
network: {kind: lines, width: 32, depth: 1, features: false, patterns: 16}
ppo:
  opponents: self
  optimizer: muon
  rollout_steps: 32
  batch_size: 512
  epochs: 1
  gae_lambda: 0.7
  entropy: [0.04, 0.03, 0.015]
  shaping: [0.2, 0.1]
evaluation: {opponents: [greedy], every: 250_000, episodes: 200, final_episodes: 0}
