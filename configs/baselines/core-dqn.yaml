# Double DQN, as a baseline of the suite core-v0. Train it with --import training/dqn.py.
algorithm: dqn
num_envs: 256
dqn: {epsilon: [0.3, 0.1, 0.05]}
games:
  dominance-v0:
    learning_rate: [4e-3, 2e-3, 2e-4]
    network: {kind: lines-v1, width: 32, depth: 2}
    dqn: {opponents: {self: 2, greedy: 1, expert: 1}, mixed_tables: true, gamma: 0.9}
  gigantosaurus-v0:
    learning_rate: [2e-3, 1e-3, 1e-4]
    network: {kind: ring, width: 128, depth: 2}
    dqn: {opponents: {self: 1, expert: 1}, gamma: 0.98, updates: 4, batch_size: 512}
