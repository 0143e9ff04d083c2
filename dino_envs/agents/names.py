"""Agents by name: NAME, then :SIMULATIONS if it searches, then :KEY=VALUE for each setting."""

import functools
import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from dino_envs.agents.base import BuiltInAgent, act_function
from dino_envs.agents.baselines import ScriptedAgent
from dino_envs.agents.champion import CHAMPIONS
from dino_envs.agents.factories import call_factory
from dino_envs.agents.policy import PolicyAgent, saved_policy
from dino_envs.common.errors import UserError, brief, keywords, suggestion, whole_number
from dino_envs.common.imports import imported, is_reference
from dino_envs.common.registry import AGENTS, short, versioned
from dino_envs.common.yaml_input import parse_assignments
from dino_envs.engine.game import Game
from dino_envs.policies.locating import POLICY_FILE, find_policy_file
from dino_envs.policies.model import Model
from dino_envs.search.mcts import MAX_SIMULATIONS

__all__ = ["CHAMPIONS", "POLICY_FILE", "AgentName", "as_agent", "build_agent", "parse_name", "register_agent"]

_SETTING = re.compile(r":\s*(?=[A-Za-z_]\w*\s*=)")
_SIMULATIONS = re.compile(r"(.*):\s*(-?[0-9][0-9_]{0,20})", re.DOTALL)


def register_agent(name: str, factory: Callable[..., Any]) -> None:
    """Make `name` work wherever an agent is named. `factory` is called as for module:factory."""
    if not callable(factory):
        raise UserError(
            f"register_agent takes a class or function that makes the agent, not {brief(factory)}"
        )
    AGENTS.register(name, factory)


@dataclass(frozen=True)
class AgentName:
    kind: Literal["registered", "policy", "factory"]
    target: str  # a versioned name, a policy's file, or module:factory
    simulations: int = 0
    settings: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        settings = (f"{key}={_as_typed(value)}" for key, value in sorted(self.settings.items()))
        return ":".join([self.target, *[str(self.simulations)] * bool(self.simulations), *settings])

    @property
    def is_built_in(self) -> bool:
        return self.kind == "registered" and AGENTS.is_built_in(self.target)


def _as_typed(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)


def _registered_names(game: Game) -> list[str]:
    return [*AGENTS, *game.spec.scripts]


def _read(stem: str, game: Game, is_text: bool) -> AgentName | None:
    if is_text and versioned(stem) in _registered_names(game):
        return AgentName("registered", versioned(stem))
    if file := find_policy_file(stem):
        return AgentName("policy", str(file))
    is_count = versioned(stem.partition(":")[0]) in _registered_names(game)  # as in mcts:many
    return AgentName("factory", stem) if is_reference(stem) and not is_count else None


def split_name(text: str) -> tuple[str, int, list[str]]:
    """The stem, the number of simulations or 0, and the KEY=VALUE pairs."""
    stem, *assignments = _SETTING.split(text)
    if counted := _SIMULATIONS.fullmatch(stem.strip()):
        what, count = f"the number of simulations in {brief(text)}", int(counted[2].replace("_", ""))
        return counted[1], whole_number(what, count, 1, MAX_SIMULATIONS), assignments
    return stem.strip(), 0, assignments


def parse_name(name: Any, game: Game) -> AgentName:
    """Work out what a name means, without importing or loading anything."""
    if not isinstance(name, str | os.PathLike) or not isinstance(os.fspath(name), str):
        raise UserError(f"an agent's name must be text or a path, not {brief(name)}")
    text, is_text = os.fspath(name).strip(), isinstance(name, str)
    if ":" in text and os.path.exists(os.path.expanduser(text)):  # noqa: PTH110, PTH111  (Path's can raise)
        stem, simulations, assignments = text, 0, list[str]()  # the colon is part of a path
    else:
        stem, simulations, assignments = split_name(text)
    if found := _read(stem, game, is_text):
        settings = parse_assignments(assignments, f"the agent {brief(text)}")
        return replace(found, simulations=simulations, settings=settings)
    if ":" in stem and versioned(stem.partition(":")[0]) in _registered_names(game):
        raise UserError(
            f"in {brief(text)}, a colon is followed by a whole number of simulations, as in mcts:1000, "
            "or by KEY=VALUE"
        )
    raise UserError(
        f"unknown agent {brief(text, 200)}. {suggestion(stem, map(short, _registered_names(game)))} "
        "Or give the path of a run folder or a saved policy, or package.module:factory."
    )


def _policy_agent(
    source: AgentName | Model,
    game: Game,
    seed: int | None,
    simulations: int = 0,
    temperature: float = 0.0,
    device: str = "cpu",
) -> PolicyAgent:
    if isinstance(source, Model):
        if device != "cpu":
            raise UserError("a live policy plays on the device that its network is on: leave out device")
        return PolicyAgent(source.for_game(game), seed, simulations, temperature)
    policy = saved_policy(Path(source.target), game, device)
    agent = PolicyAgent(policy, seed, simulations, temperature)
    agent.weight_files = [Path(source.target)]
    return agent


def _factory_of(name: AgentName, game: Game) -> Any:
    if name.kind == "policy":
        return functools.partial(_policy_agent, name)
    if name.kind == "factory":
        return imported(name.target)
    if name.target in game.spec.scripts:
        return lambda game, seed: ScriptedAgent(game, seed, name.target)
    return AGENTS[name.target]


def build_agent(
    name: Any,
    game: Game,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Any:
    """`name` is text, a path, an `AgentName` or a `Policy`."""
    settings = keywords("an agent's settings", settings)
    if isinstance(name, Model):
        return call_factory(functools.partial(_policy_agent, name), "a policy", game, seed, settings)
    parsed = name if isinstance(name, AgentName) else parse_name(name, game)
    for key in settings.keys() & parsed.settings.keys():
        raise UserError(f"{parsed} is given the setting {brief(key)} twice. Keep one.")
    parsed = replace(parsed, settings={**parsed.settings, **settings})
    label = "a policy" if parsed.kind == "policy" else short(parsed.target)
    agent = call_factory(_factory_of(parsed, game), label, game, seed, parsed.settings, parsed.simulations)
    if isinstance(agent, BuiltInAgent) and (parsed.is_built_in or parsed.kind == "policy"):
        agent.name, agent.made_as = str(replace(parsed, settings={})), str(parsed)
    return agent


def is_name(agent: Any) -> bool:
    return isinstance(agent, str | os.PathLike)


def as_agent(agent: Any, game: Game, settings: Mapping[str, Any] | None = None) -> Any:
    """A name or a `Policy` as an agent, and a live agent as it is, once it is known to fit."""
    if is_name(agent) or isinstance(agent, Model):
        return build_agent(agent, game, 0, settings)
    act_function(agent)
    own = getattr(agent, "game", None)
    if isinstance(own, Game) and (own.id, own.observation_shape) != (game.id, game.observation_shape):
        raise UserError(f"{agent!r} was made for {own.id} with {own.options}, and does not fit this game")
    return agent
