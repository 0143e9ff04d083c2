"""The contract that a game fulfils, and the games. Nothing here imports an RL library."""
