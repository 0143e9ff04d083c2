# AlphaZero for two players on 7x7 and 8x8, where a step is cheapest: the first stage of champion-v2.
env: dominance-v0
algorithm: alphazero
options: {opening: 3}
variants:
  - {options: {size: 7, match: any}, weight: 4}
  - {options: {size: 8, match: any}, weight: 1}
steps: 3.4e6
num_envs: 640
threads: 2
learning_rate: [5e-3, 6e-3, 5e-3, 4.2e-3, 3.4e-3, 2.6e-3, 2e-3]
network: {kind: lines-v1, width: 48, depth: 4}
alphazero:
  simulations: 4
  candidates: 4
  guidance_until: 0.02
  rollout_steps: 12
  buffer_size: 50_000
  batch_size: 512
  reuse: 2
  weight_decay: 0.1
evaluation: {opponents: [champion-v1], variants: [], every: 4e5, episodes: 200, final_episodes: 0}
checkpoint_seconds: 120
