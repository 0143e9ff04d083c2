"""Enter every game in PettingZoo's and Gymnasium's registries, as dino/ID."""

import gymnasium
import pettingzoo

from dino_envs.engine.registry import for_each_game


def _register(env_id: str) -> None:
    name, arguments = f"dino/{env_id}", {"env_id": env_id}
    pettingzoo.register("aec", name, entry_point="dino_envs.envs.aec:DinoEnv", kwargs=arguments)
    gymnasium.register(
        name,
        entry_point="dino_envs.solo.gym_env:SoloEnv",
        vector_entry_point="dino_envs.solo.gym_vector:SoloVectorEnv",
        kwargs=arguments,
        # The environment makes these checks itself, and a wrapper would hide `action_masks`.
        order_enforce=False,
        disable_env_checker=True,
    )


for_each_game(_register)
