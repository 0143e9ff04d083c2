"""Agents by name."""

import hashlib
import importlib
import inspect
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dino_envs.agents.base import act_function
from dino_envs.agents.baselines import RandomAgent, ScriptedAgent
from dino_envs.agents.mcts import MAX_SIMULATIONS, MctsAgent
from dino_envs.common.errors import UserError, brief, require_extra, suggestion, whole_number
from dino_envs.engine.game import Game

BASELINES = ("random", "greedy", "expert", "mcts")
BUILT_IN = (*BASELINES, "champion")
POLICY_FILE = "policy.safetensors"
CHAMPIONS = Path(__file__).parent / "champions"
# Named, not imported, so that nothing imports torch until a saved policy is asked for.
POLICY_LOADER = "dino_envs.agents.policy"
_SETTINGS = {"mcts": ("threads",), "policy": ("temperature", "device"), "champion": ("temperature", "device")}


@dataclass(frozen=True)
class AgentName:
    kind: str  # one of BUILT_IN, "policy" or "factory"
    target: str = ""  # a policy's file, or module:factory
    simulations: int = 0

    @property
    def is_baseline(self) -> bool:
        return self.kind in BASELINES

    def __str__(self) -> str:
        stem = f"{self.kind}-v0" if self.kind in BUILT_IN else self.target
        return f"{stem}:{self.simulations}" if self.simulations else stem

    def policy_file(self, game: Game) -> Path | None:
        if self.kind != "champion":
            return Path(self.target) if self.kind == "policy" else None
        path = CHAMPIONS / f"{game.id}.safetensors"
        if not path.exists():
            raise UserError(f"{game.id} has no champion")
        return path

    def digest(self, game: Game) -> str | None:
        """The SHA-256 of a policy's file, or of the source of a factory's module."""
        path = self.policy_file(game)
        if self.kind == "factory":
            source = getattr(_import(self.target.partition(":")[0]), "__file__", None)
            path = Path(source) if source else None
        return hashlib.sha256(path.read_bytes()).hexdigest() if path else None


def parse_name(name: str | os.PathLike[str]) -> AgentName:
    """Work out what a name means, without importing or loading anything."""
    text = os.fspath(name).strip()
    stem, count = re.fullmatch(r"(.*?)(?::\s*(-?\d[\d_]{0,20}))?", text, re.DOTALL).groups()  # type: ignore[union-attr]
    simulations = 0
    if count:
        what = f"the number of simulations in {brief(text)}"
        simulations = whole_number(what, int(count.replace("_", "")), 1, MAX_SIMULATIONS)
    kind = stem.lower().removesuffix("-v0")
    if kind in BUILT_IN and isinstance(name, str):
        if kind == "mcts" and not simulations:
            raise UserError("mcts needs a number of simulations, as in mcts:1000")
        if simulations and kind not in ("mcts", "champion"):
            raise UserError(f"{kind} takes no number of simulations: write just {kind}")
        return AgentName(kind, simulations=simulations)
    for candidate, search in ((text, 0), (stem, simulations)):
        path = Path(os.path.expanduser(candidate))  # noqa: PTH111  (Path's raises for an unknown user)
        if candidate and os.path.exists(path):  # noqa: PTH110  (Path's raises for an overlong name)
            if path.is_dir() and not (path / POLICY_FILE).exists():
                raise UserError(f"{path} holds no {POLICY_FILE}: give a run folder or a saved policy")
            return AgentName("policy", str(path / POLICY_FILE if path.is_dir() else path), search)
    module, colon, factory = text.partition(":")
    if colon and module.lower().removesuffix("-v0") in BUILT_IN:
        raise UserError(
            f"in {brief(text)}, the number of simulations must be a whole number, as in mcts:1000"
        )
    if all(part.isidentifier() for part in (*module.split("."), *factory.split("."))):
        return AgentName("factory", text)
    raise UserError(
        f"unknown agent {brief(text, 200)}. {suggestion(stem, BUILT_IN)} "
        "Or give the path of a run folder or a saved policy, or package.module:factory."
    )


def build_agent(
    name: str | os.PathLike[str] | AgentName,
    game: Game,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Any:
    if not isinstance(name, str | os.PathLike | AgentName):
        raise UserError(f"an agent's name must be text or a path, not {brief(name)}")
    parsed = name if isinstance(name, AgentName) else parse_name(name)
    settings = dict(settings or {})
    if parsed.kind == "factory":
        return _call_factory(parsed.target, game, seed, settings)
    known = _SETTINGS.get(parsed.kind, ())
    for key in settings.keys() - set(known):
        offer = suggestion(key, known) if known else "It has none."
        raise UserError(f"{parsed.kind} has no setting {brief(key)}. {offer}")
    if parsed.kind == "random":
        return RandomAgent(game, seed)
    if parsed.kind == "mcts":
        return MctsAgent(game, seed, parsed.simulations, **settings)
    if parsed.is_baseline:
        return ScriptedAgent(game, seed, parsed.kind)
    require_extra("train", "A trained policy")
    agent = importlib.import_module(POLICY_LOADER).load_agent(
        parsed.policy_file(game), game, seed, parsed.simulations, **settings
    )
    agent.name = str(parsed)
    return agent


def _import(module: str) -> Any:
    if "" not in sys.path and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # a console script does not look there by itself
    try:
        return importlib.import_module(module)
    except Exception as error:
        raise UserError(f"cannot import {module}: {type(error).__name__}: {error}") from error


def _call_factory(target: str, game: Game, seed: int | None, settings: dict[str, Any]) -> Any:
    """Call a user's factory with those of `env_id`, `game`, `seed` and `options` that it asks for."""
    module, _, attribute = target.partition(":")
    factory = _import(module)
    for part in attribute.split("."):
        if not hasattr(factory, part):
            raise UserError(f"{module} has no {attribute}")
        factory = getattr(factory, part)
    offered = {"env_id": game.id, "game": game, "seed": seed, "options": game.options, **game.options}
    try:
        arguments: dict[str, Any] = {}
        for position, parameter in enumerate(inspect.signature(factory).parameters.values()):
            if parameter.kind is parameter.VAR_KEYWORD:
                arguments |= game.options
            elif parameter.name in offered and parameter.kind is not parameter.VAR_POSITIONAL:
                arguments[parameter.name] = offered[parameter.name]
            elif position == 0 and parameter.default is parameter.empty and parameter.name not in settings:
                arguments |= {} if parameter.kind is parameter.VAR_POSITIONAL else {parameter.name: game.id}
        agent = factory(**arguments | settings)
    except Exception as error:
        raise UserError(f"{target} failed to make an agent: {type(error).__name__}: {error}") from error
    act_function(agent)
    return agent
