"""Two dinosaur board games for reinforcement-learning research. docs/api.md is the reference."""

import importlib
from typing import TYPE_CHECKING, Any

from dino_envs import moved as _moved  # noqa: F401
from dino_envs.common.errors import UserError
from dino_envs.common.errors import is_installed as _is_installed
from dino_envs.common.errors import require as _require
from dino_envs.registration import game_ids
from dino_envs.version import __version__

if TYPE_CHECKING:
    from dino_envs.agents.base import Agent, Analysis, Context, Contexts, Memory
    from dino_envs.agents.names import register_agent
    from dino_envs.agents.policy import PolicyAgent
    from dino_envs.agents.replies import read_move
    from dino_envs.agents.text import TextAgent
    from dino_envs.algorithms.alphazero import AlphaZero as AlphaZero
    from dino_envs.algorithms.base import Algorithm as Algorithm
    from dino_envs.algorithms.base import register_algorithm as register_algorithm
    from dino_envs.algorithms.metrics import Metrics as Metrics
    from dino_envs.algorithms.metrics import averaged as averaged
    from dino_envs.algorithms.ppo import PPO as PPO
    from dino_envs.algorithms.setup import Opponents as Opponents
    from dino_envs.algorithms.setup import Schedule as Schedule
    from dino_envs.algorithms.setup import Setup as Setup
    from dino_envs.arena.cross_play import cross_play
    from dino_envs.arena.dataset import export_games
    from dino_envs.arena.entrants import Method
    from dino_envs.arena.loading import load_result
    from dino_envs.arena.result import Result
    from dino_envs.arena.tournament import tournament
    from dino_envs.bridges.jax.env import JaxState as JaxState
    from dino_envs.bridges.openspiel.agent import OpenSpielAgent as OpenSpielAgent
    from dino_envs.engine.chance import below
    from dino_envs.engine.checking import check_game
    from dino_envs.engine.contract import (
        RUNNING,
        TERMINATED,
        TRUNCATED,
        FaceDown,
        FeatureSet,
        GameSpec,
        Layout,
        Notation,
        Options,
        Symmetries,
        Words,
        state_dtype,
    )
    from dino_envs.engine.features import features_of
    from dino_envs.engine.jit.compiling import inline_rule, rule
    from dino_envs.engine.registry import register_game
    from dino_envs.envs.returns import seat_advantages
    from dino_envs.experience.games import TrainingGames as TrainingGames
    from dino_envs.experience.kernels import TrainingStep as TrainingStep
    from dino_envs.experience.replay import ReplayBuffer as ReplayBuffer
    from dino_envs.experience.transitions import Transitions as Transitions
    from dino_envs.leaderboard.evaluation import evaluate
    from dino_envs.leaderboard.tracks import Track, register_track
    from dino_envs.leaderboard.verification import verify
    from dino_envs.makers import (
        game,
        make,
        make_agent,
        make_batch,
        make_jax,
        make_openspiel,
        make_text,
        make_vec_env,
    )
    from dino_envs.policies.architecture import register_network as register_network
    from dino_envs.policies.policy import Policy as Policy
    from dino_envs.policies.values import ValueMeaning as ValueMeaning
    from dino_envs.render.canvas import Canvas as Canvas
    from dino_envs.runs.callbacks import Callback, RunView
    from dino_envs.runs.exploit import exploit
    from dino_envs.runs.launch import train
    from dino_envs.runs.report import report

# Imported on first use, so that the command line's help does not wait for Numba.
_LAZY = {
    "agents.base": ("Agent", "Analysis", "Context", "Contexts", "Memory"),
    "agents.names": ("register_agent",),
    "agents.policy": ("PolicyAgent",),
    "agents.replies": ("read_move",),
    "agents.text": ("TextAgent",),
    "algorithms.alphazero": ("AlphaZero",),
    "algorithms.base": ("Algorithm", "register_algorithm"),
    "algorithms.metrics": ("Metrics", "averaged"),
    "algorithms.ppo": ("PPO",),
    "algorithms.setup": ("Opponents", "Schedule", "Setup"),
    "arena.cross_play": ("cross_play",),
    "arena.dataset": ("export_games",),
    "arena.entrants": ("Method",),
    "arena.loading": ("load_result",),
    "arena.result": ("Result",),
    "arena.tournament": ("tournament",),
    "bridges.jax.env": ("JaxState",),
    "bridges.openspiel.agent": ("OpenSpielAgent",),
    "engine.chance": ("below",),
    "engine.checking": ("check_game",),
    "engine.contract": (
        "RUNNING", "TERMINATED", "TRUNCATED", "FaceDown", "FeatureSet", "GameSpec", "Layout", "Notation",
        "Options", "Symmetries", "Words", "state_dtype",
    ),
    "engine.features": ("features_of",),
    "engine.jit.compiling": ("inline_rule", "rule"),
    "engine.registry": ("register_game",),
    "envs.returns": ("seat_advantages",),
    "experience.games": ("TrainingGames",),
    "experience.kernels": ("TrainingStep",),
    "experience.replay": ("ReplayBuffer",),
    "experience.transitions": ("Transitions",),
    "leaderboard.evaluation": ("evaluate",),
    "leaderboard.tracks": ("Track", "register_track"),
    "leaderboard.verification": ("verify",),
    "makers": (
        "game", "make",  "make_agent", "make_batch", "make_jax", "make_openspiel", "make_text",
        "make_vec_env",
    ),
    "policies.architecture": ("register_network",),
    "policies.policy": ("Policy",),
    "policies.values": ("ValueMeaning",),
    "render.canvas": ("Canvas",),
    "runs.callbacks": ("Callback", "RunView"),
    "runs.exploit": ("exploit",),
    "runs.launch": ("train",),
    "runs.report": ("report",),
}  # fmt: skip
_TORCH = ("torch", "safetensors")
_NEEDS = {
    "algorithms": _TORCH,
    "experience": _TORCH,
    "policies": _TORCH,
    "render": ("PIL",),
    "bridges.jax": ("jax",),
    "bridges.openspiel": ("pyspiel",),
}

# Names that need an extra are left out, so that `import *` works without it.
__all__ = [
    "RUNNING",
    "TERMINATED",
    "TRUNCATED",
    "Agent",
    "Analysis",
    "Callback",
    "Context",
    "Contexts",
    "FaceDown",
    "FeatureSet",
    "GameSpec",
    "Layout",
    "Memory",
    "Method",
    "Notation",
    "Options",
    "PolicyAgent",
    "Result",
    "RunView",
    "Symmetries",
    "TextAgent",
    "Track",
    "UserError",
    "Words",
    "__version__",
    "below",
    "check_game",
    "cross_play",
    "evaluate",
    "exploit",
    "export_games",
    "features_of",
    "game",
    "game_ids",
    "inline_rule",
    "load_result",
    "make",
    "make_agent",
    "make_batch",
    "make_jax",
    "make_openspiel",
    "make_text",
    "make_vec_env",
    "read_move",
    "register_agent",
    "register_game",
    "register_track",
    "report",
    "rule",
    "seat_advantages",
    "state_dtype",
    "tournament",
    "train",
    "verify",
]  # fmt: skip


def _needs_of(module: str) -> tuple[str, ...]:
    return next((needs for package, needs in _NEEDS.items() if module.startswith(f"{package}.")), ())


def __getattr__(name: str) -> Any:
    for module, names in _LAZY.items():
        if name in names:
            _require(f"dino_envs.{name}", *_needs_of(module))
            globals()[name] = getattr(importlib.import_module(f"dino_envs.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module 'dino_envs' has no attribute {name!r}")


def __dir__() -> list[str]:
    usable = (names for module, names in _LAZY.items() if all(map(_is_installed, _needs_of(module))))
    return sorted({*__all__, *(name for names in usable for name in names)})
