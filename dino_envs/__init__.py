"""Two dinosaur board games for reinforcement-learning research. docs/api.md is the reference."""

import importlib
from typing import TYPE_CHECKING, Any

from dino_envs import registration as _registration  # noqa: F401
from dino_envs.common.errors import UserError
from dino_envs.engine.registry import game_ids, register_game
from dino_envs.version import __version__

if TYPE_CHECKING:
    from dino_envs.agents.base import Agent, Context, Contexts, Memory
    from dino_envs.arena.dataset import export_games
    from dino_envs.arena.entrants import Method
    from dino_envs.arena.tournament import tournament
    from dino_envs.engine.chance import below
    from dino_envs.engine.contract import TERMINATED, GameSpec, Layout, Options, state_dtype
    from dino_envs.envs.returns import seat_advantages
    from dino_envs.leaderboard.evaluation import evaluate
    from dino_envs.leaderboard.verification import verify
    from dino_envs.makers import game, make, make_agent, make_batch, make_vec_env, train

# Imported on first use, so that the command line's help does not wait for Numba.
_LAZY = {
    "agents.base": ("Agent", "Context", "Contexts", "Memory"),
    "arena.dataset": ("export_games",),
    "arena.entrants": ("Method",),
    "leaderboard.evaluation": ("evaluate",),
    "arena.tournament": ("tournament",),
    "leaderboard.verification": ("verify",),
    "envs.returns": ("seat_advantages",),
    "engine.chance": ("below",),
    "engine.contract": ("TERMINATED", "GameSpec", "Layout", "Options", "state_dtype"),
    "makers": ("game", "make", "make_agent", "make_batch", "make_vec_env", "train"),
}

__all__ = [
    "TERMINATED", "Agent", "Context", "Contexts", "GameSpec", "Layout", "Memory", "Method", "Options",
    "UserError", "__version__", "below", "evaluate", "export_games", "game", "game_ids", "make",
    "make_agent", "make_batch", "make_vec_env", "register_game", "seat_advantages", "state_dtype",
    "tournament", "train", "verify",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for module, names in _LAZY.items():
        if name in names:
            globals()[name] = getattr(importlib.import_module(f"dino_envs.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module 'dino_envs' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
