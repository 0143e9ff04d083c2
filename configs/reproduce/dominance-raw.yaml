# AlphaZero on two-player Dominance. The network sees raw observations, without our features.
# In training, its search leans on the hints and playouts of mcts, less and less.
format: 2
env: dominance-v0
options: {players: 2, opening: 3}
algorithm: alphazero
steps: 200_000
num_envs: 128
threads: 1
learning_rate: [4e-3, 3e-3, 2e-4]
symmetries: true
network: {kind: conv, width: 32, depth: 2, features: false}
alphazero:
  simulations: 8
  guidance_until: 1
  candidates: 4
  rollout_steps: 8
  buffer_size: 30_000
  reuse: 3
evaluation: {opponents: [random, greedy, expert], every: 50_000, episodes: 100, final_episodes: 0}
