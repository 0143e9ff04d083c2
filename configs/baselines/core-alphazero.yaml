# Gumbel AlphaZero, as a baseline of the suite core-v0. Train it with dino-envs benchmark.
algorithm: alphazero
num_envs: 256
alphazero: {simulations: 4, candidates: 4, rollout_steps: 12, buffer_size: 30_000, reuse: 4, weight_decay: 0.1}
games:
  dominance-v0:
    learning_rate: [2e-3, 8e-3, 8e-3, 7e-3, 5e-3, 3.5e-3, 2e-3, 2e-4]
    network: {kind: lines-v1, width: 32, depth: 2}
    alphazero: {guidance_until: 0.2, batch_size: 512}
  gigantosaurus-v0:
    learning_rate: [1.5e-3, 7.5e-4, 0]
    network: {kind: ring, width: 128, depth: 2}
    alphazero: {guidance_until: 0.5, batch_size: 1024}
