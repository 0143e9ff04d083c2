# PPO, as a baseline of the suite core-v0. Train it with dino-envs benchmark.
algorithm: ppo
ppo: {optimizer: muon, epochs: 1, weight_decay: 0.1}
games:
  dominance-v0:
    num_envs: 256
    learning_rate: [5e-4, 3e-3, 3e-3, 2.5e-3, 2e-3, 1.5e-3, 7.5e-4, 0]
    network: {kind: lines-v1, width: 32, depth: 2}
    ppo:
      # By self-play alone, three players settle on habits that strangers do not share.
      opponents: {self: 2, greedy: 1, expert: 1}
      mixed_tables: true
      rollout_steps: 32
      batch_size: 512
      gae_lambda: 0.7
      value_weight: 0.25
      entropy: [0.01, 0.04, 0.03, 0.01]
      shaping: [0.2, 0]
  gigantosaurus-v0:
    num_envs: 512
    learning_rate: [6e-3, 3e-3, 0]
    network: {kind: ring, width: 128, depth: 2, memory: 4}
    ppo:
      opponents: {self: 1, expert: 1}
      rollout_steps: 64
      batch_size: 2048
      gamma: 0.995
      gae_lambda: 0.5
      entropy: [0.1, 0.05, 0.02]
      shaping: [0.2, 0.1, 0.05]
