# Self-play DQN on two-player Dominance, for training/dqn.py. It never meets a baseline in training.
env: dominance-v0
options: {players: 2, opening: 3}
algorithm: dqn
steps: 1_000_000
num_envs: 256
learning_rate: [2e-3, 1e-3, 1e-4]
network: {kind: lines, width: 32, depth: 1}
dqn:
  epsilon: [0.3, 0.1, 0.05]
  gamma: 0.9
evaluation: {opponents: [random, greedy]}
