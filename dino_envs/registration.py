"""Fill the registry, and enter every game in PettingZoo's and Gymnasium's as dino/ID.

Parts are named, not imported, so that listing them loads neither Numba nor torch.
"""

import gymnasium
import pettingzoo

from dino_envs.common.registry import AGENTS, ALGORITHMS, GAMES, NETWORKS, TRACKS, add_entry_points

GAMES.add_built_in(
    {
        "dominance-v0": "dino_envs.games.dominance:SPEC",
        "gigantosaurus-v0": "dino_envs.games.gigantosaurus:SPEC",
    }
)
AGENTS.add_built_in(
    {
        "random-v0": "dino_envs.agents.baselines:RandomAgent",
        "greedy-v0": "dino_envs.agents.baselines:greedy",
        "expert-v0": "dino_envs.agents.baselines:expert",
        "mcts-v0": "dino_envs.agents.baselines:MctsAgent",
        "champion-v0": "dino_envs.agents.champion:V0",
        "champion-v1": "dino_envs.agents.champion:V1",
        "champion-v2": "dino_envs.agents.champion:V2",
    }
)
NETWORKS.add_built_in(
    {
        "mlp-v0": "dino_envs.policies.networks.mlp:Mlp",
        "conv-v0": "dino_envs.policies.networks.conv:Conv",
        "lines-v0": "dino_envs.policies.networks.lines:Lines",
        "lines-v1": "dino_envs.policies.networks.lines:ScaledLines",
        "ring-v0": "dino_envs.policies.networks.ring:Ring",
        "sb3-mlp-v0": "dino_envs.policies.networks.sb3_mlp:Sb3Mlp",
    }
)
ALGORITHMS.add_built_in(
    {
        "ppo-v0": "dino_envs.algorithms.ppo:PPO",
        "alphazero-v0": "dino_envs.algorithms.alphazero:AlphaZero",
        "sb3-v0": "dino_envs.algorithms.sb3:SB3",
    }
)
TRACKS.add_built_in(
    {
        name: f"dino_envs.leaderboard.built_in:{constant}"
        for name, constant in {
            "core-self-play-v0": "CORE_SELF_PLAY",
            "core-three-players-v0": "CORE_THREE_PLAYERS",
            "core-unseen-sizes-v0": "CORE_UNSEEN_SIZES",
            "core-memory-v0": "CORE_MEMORY",
            "core-unseen-dice-v0": "CORE_UNSEEN_DICE",
            "core-self-play-tuning-v0": "CORE_SELF_PLAY_TUNING",
            "core-three-players-tuning-v0": "CORE_THREE_PLAYERS_TUNING",
            "core-unseen-sizes-tuning-v0": "CORE_UNSEEN_SIZES_TUNING",
            "core-memory-tuning-v0": "CORE_MEMORY_TUNING",
            "core-unseen-dice-tuning-v0": "CORE_UNSEEN_DICE_TUNING",
            "dominance-2p-v0": "DOMINANCE_2P",
            "dominance-10x10-v0": "DOMINANCE_10X10",
            "dominance-3p-v1": "DOMINANCE_3P_V1",
            "dominance-4p-v1": "DOMINANCE_4P_V1",
            "dominance-transfer-v0": "DOMINANCE_TRANSFER",
            "dominance-transfer-training-v0": "DOMINANCE_TRANSFER_TRAINING",
            "gigantosaurus-transfer-v0": "GIGANTOSAURUS_TRANSFER",
            "gigantosaurus-transfer-training-v0": "GIGANTOSAURUS_TRANSFER_TRAINING",
            "gigantosaurus-memory-v0": "GIGANTOSAURUS_MEMORY",
            "dominance-3p-v0": "DOMINANCE_3P",
            "dominance-4p-v0": "DOMINANCE_4P",
            "gigantosaurus-2p-v0": "GIGANTOSAURUS_2P",
            "gigantosaurus-3p-v0": "GIGANTOSAURUS_3P",
            "gigantosaurus-4p-v0": "GIGANTOSAURUS_4P",
        }.items()
    }
)
add_entry_points()


def _enter_in_libraries(env_id: str) -> None:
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


GAMES.for_each(_enter_in_libraries)


def game_ids() -> list[str]:
    """Return the ids of all games: built in, offered by installed packages, or registered so far."""
    return list(GAMES)
