"""Plain sb3-contrib: MaskablePPO on the native VecEnv, then a tournament."""

from sb3_contrib import MaskablePPO

import dino_envs

ENV = "dominance-v0"

envs = dino_envs.make_vec_env(ENV, 256, opponent=["random", "greedy"], opening=3, seed=0)
model = MaskablePPO(
    "MlpPolicy", envs, n_steps=32, batch_size=512, n_epochs=3, learning_rate=2e-3, gamma=1.0, seed=0
)
model.learn(300_000)
model.save("sb3_policy.zip")

# The path of a .zip is an agent's name. Its weights are read without unpickling.
print(dino_envs.tournament(ENV, ["sb3_policy.zip", "random"], episodes=1000, out="sb3_tournament.json"))
