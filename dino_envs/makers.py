"""The functions that make things by name."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dino_envs.common.errors import require_extra
from dino_envs.engine.game import Game
from dino_envs.envs.aec import DinoEnv
from dino_envs.envs.batch import Batch

if TYPE_CHECKING:
    from dino_envs.agents.base import Agent
    from dino_envs.solo.sb3 import SoloVecEnv


def make(
    env_id: str, *, render_mode: str | None = None, on_illegal: str = "forfeit", **options: Any
) -> DinoEnv:
    """A PettingZoo AEC environment. `options` are the game's."""
    return DinoEnv(env_id, render_mode, on_illegal, **options)


def make_batch(
    env_id: str,
    num_envs: int = 1024,
    *,
    autoreset: bool = True,
    on_illegal: str = "raise",
    threads: int | None = None,
    **options: Any,
) -> Batch:
    """Many games that step together. `threads` is an upper limit, by default the number of cores."""
    return Batch(
        Game(env_id, **options), num_envs, autoreset=autoreset, on_illegal=on_illegal, threads=threads
    )


def game(env_id: str, **options: Any) -> Game:
    """The rules alone, for a search of your own."""
    return Game(env_id, **options)


def make_agent(
    name: str | os.PathLike[str],
    env_id: str,
    seed: int | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    **options: Any,
) -> "Agent":
    """An agent for the game with these `options`. `settings` are the agent's own, such as temperature."""
    from dino_envs.agents.names import build_agent

    return build_agent(name, Game(env_id, **options), seed, settings)


def make_vec_env(env_id: str, num_envs: int = 256, **arguments: Any) -> "SoloVecEnv":
    """One seat against agents, as a Stable-Baselines3 `VecEnv`. It takes what `gymnasium.make_vec` does."""
    require_extra("train", "The Stable-Baselines3 view")
    from dino_envs.solo.sb3 import SoloVecEnv

    return SoloVecEnv(env_id, num_envs, **arguments)


def train(
    config: str | os.PathLike[str], out: str | os.PathLike[str] | None = None, **arguments: Any
) -> Path:
    """What `dino-envs train` does. Returns the run folder, which is also an agent's name."""
    from dino_envs.runs.launch import launch

    return launch(config, out, **arguments)
