"""Find and make the agent that a name stands for."""

import copy
import functools
import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from dino_envs.agents.base import BuiltInAgent, act_function, is_ours, label_of
from dino_envs.agents.baselines import ScriptedAgent
from dino_envs.agents.mixtures import CompositeAgent, EpsilonAgent, MixtureAgent
from dino_envs.agents.name_syntax import (
    AgentName,
    is_bare_champion,
    is_champion_with_search_v1,
    is_mixture_name,
    members_of,
    mixture_name,
    newest_champion,
    split_name,
)
from dino_envs.agents.opponents import parse_opponents
from dino_envs.agents.policy import PolicyAgent, saved_policy
from dino_envs.common.errors import UserError, brief, described, keywords, suggestion
from dino_envs.common.imports import check_may_import, imported, is_reference
from dino_envs.common.registry import AGENTS, short, versioned
from dino_envs.common.yaml_input import parse_assignments
from dino_envs.engine.chance import seed_key
from dino_envs.engine.game import Game
from dino_envs.policies.model import Model
from dino_envs.policies.run_files import find_policy_file

SIMULATIONS = "simulations"
EPSILON = "epsilon"  # the setting that every agent takes
_OPEN_ENDED = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def call_factory(
    factory: Any, label: str, game: Game, seed: int | None, settings: Mapping[str, Any], simulations: int = 0
) -> Any:
    """Call what makes an agent, with the arguments that its signature asks for.

    `settings` and `simulations` come from the agent's name. Errors call the agent `label`.
    """
    try:
        parameters = inspect.signature(factory).parameters
    except (TypeError, ValueError):
        raise UserError(f"{label} is not a class or function that makes an agent") from None
    arguments = _arguments(parameters, label, game, seed, settings, simulations)
    try:
        agent = factory(**arguments)
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"{label} failed to make an agent: {described(error)}") from error
    act_function(agent)
    return agent


def takes_setting(factory: Any, key: str) -> bool:
    """Whether a setting of that name would be passed to the factory."""
    try:
        parameters = inspect.signature(factory).parameters
    except (TypeError, ValueError):
        return False
    return key in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())


def _arguments(
    parameters: Mapping[str, inspect.Parameter],
    label: str,
    game: Game,
    seed: int | None,
    settings: Mapping[str, Any],
    simulations: int,
) -> dict[str, Any]:
    named = {name: each for name, each in parameters.items() if each.kind not in _OPEN_ENDED}
    takes_any_key = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    # It gets a game of its own, so that nothing it does can change the rules by which it is judged.
    supplied = {"env_id": game.id, "game": copy.copy(game), "seed": seed, "options": game.options}

    for key in settings:
        if key not in named and not takes_any_key:
            own_settings = [name for name in named if name not in supplied]
            hint = suggestion(key, dict.fromkeys([*own_settings, EPSILON]))
            raise UserError(f"{label} has no setting {brief(key)}. {hint}")
    if simulations and (SIMULATIONS not in named or SIMULATIONS in settings):
        raise UserError(f"{label} takes no number of simulations here: write it without :{simulations}")

    arguments = {name: value for name, value in (supplied | game.options).items() if name in named}
    if takes_any_key:
        arguments |= game.options
    arguments |= settings
    if simulations:
        arguments[SIMULATIONS] = simulations

    for name, parameter in named.items():
        if name in arguments or parameter.default is not parameter.empty:
            continue
        if name == SIMULATIONS:
            raise UserError(f"{label} needs a number of simulations, as in {label}:1000")
        raise UserError(
            f"{label} needs the setting {name!r}, as in {label}:{name}=VALUE. "
            f"Unasked, it is given only {', '.join(supplied)} and the game's options, by those names."
        )
    return arguments


def register_agent(name: str, factory: Callable[..., Any]) -> None:
    """Register an agent of your own, so that its name works wherever an agent is named.

    Args:
        name: A lower-case name, such as `"my-agent-v0"`. A name without a version means `-v0`.
        factory: A class or function that returns the agent. It is called with the agent's settings, and with
            whichever of `env_id`, `game`, `seed`, `options` and the game's single options its signature
            names.

    Raises:
        UserError: If the name is malformed or built in, or if `factory` is not callable.
    """
    if not callable(factory):
        raise UserError(
            f"register_agent takes a class or function that makes the agent, not {brief(factory)}"
        )
    AGENTS.register(name, factory)


def _registered_names(game: Game) -> list[str]:
    return [*AGENTS, *game.spec.scripts]


def _is_registered(name: str, game: Game) -> bool:
    return versioned(name) in _registered_names(game)


def _meaning_of(stem: str, game: Game, is_path: bool) -> AgentName | None:
    """Return what a name stands for, or None if it is unknown.

    A registered name comes before a file, unless the caller gave a path object.
    """
    if not is_path and _is_registered(stem, game):
        return AgentName(
            "registered", newest_champion(game.id) if is_bare_champion(stem) else versioned(stem)
        )
    if file := find_policy_file(stem):
        return AgentName("policy", str(file))
    if is_reference(stem) and not _has_bad_count(stem, game):
        return AgentName("factory", stem)
    return None


def _has_bad_count(stem: str, game: Game) -> bool:
    """Tell whether a name is like mcts:many, which only looks like module:factory."""
    return ":" in stem and _is_registered(stem.partition(":")[0], game)


def parse_name(name: Any, game: Game, more_settings: Mapping[str, Any] | None = None) -> AgentName:
    """Work out what a name means with any further settings, without importing or loading anything."""
    if not is_name(name) or not isinstance(os.fspath(name), str):
        raise UserError(f"an agent's name must be text or a path, not {brief(name)}")
    text = os.fspath(name).strip()
    if is_mixture_name(text):
        return AgentName("mixture", text, settings=more_settings or {})
    if ":" in text and os.path.exists(os.path.expanduser(text)):  # noqa: PTH110, PTH111  (Path's can raise)
        stem, simulations, assignments = text, 0, list[str]()  # the colon is part of a path
    else:
        stem, simulations, assignments = split_name(text)
    if found := _meaning_of(stem, game, is_path=not isinstance(name, str)):
        settings = parse_assignments(assignments, f"the agent {brief(text)}")
        if twice := sorted(settings.keys() & (more_settings or {}).keys()):
            raise UserError(f"{text} is given the setting {brief(twice[0])} twice. Keep one.")
        settings |= more_settings or {}
        if simulations and (found.kind == "policy" or is_champion_with_search_v1(stem)):
            settings.setdefault("search", "v1")
        return replace(found, simulations=simulations, settings=settings)
    if _has_bad_count(stem, game):
        raise UserError(
            f"in {brief(text)}, a colon must be followed by a whole number of simulations, as in mcts:1000, "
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
    temperature: float | None = None,
    device: str = "cpu",
    search: str | None = None,
) -> PolicyAgent:
    if isinstance(source, Model) and device != "cpu":
        raise UserError("a live policy plays on the device that its network is on: leave out device")
    files = [] if isinstance(source, Model) else [Path(source.target)]
    policy = source.for_game(game) if isinstance(source, Model) else saved_policy(files[0], game, device)
    if temperature is None:
        temperature = policy.facts.get("temperature", 0.0)
    agent = PolicyAgent(policy, seed, simulations, temperature, search=search)
    agent.weight_files = files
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
    """Make an agent from text, a path, an `AgentName`, a `Policy`, or a dict of weights by agent."""
    settings = keywords("an agent's settings", settings)
    if isinstance(name, Mapping):
        return _mixture(name, game, seed, settings)
    if isinstance(name, Model):
        epsilon = settings.pop(EPSILON, None)
        agent = call_factory(functools.partial(_policy_agent, name), "a policy", game, seed, settings)
        return agent if epsilon is None else EpsilonAgent(agent, epsilon, game, seed)
    if isinstance(name, AgentName):
        parsed = replace(name, settings={**name.settings, **settings})
    else:
        parsed = parse_name(name, game, settings)
    if parsed.kind == "mixture":
        return _mixture(members_of(parsed.target), game, seed, parsed.settings)
    factory = _factory_of(parsed, game)
    if EPSILON in parsed.settings and not takes_setting(factory, EPSILON):
        return _with_epsilon(parsed, game, seed)
    label = "a policy" if parsed.kind == "policy" else short(parsed.target)
    agent = call_factory(factory, label, game, seed, parsed.settings, parsed.simulations)
    if isinstance(agent, BuiltInAgent) and (parsed.is_built_in or parsed.kind == "policy"):
        agent.name = str(replace(parsed, settings={}))
        agent.made_as = str(parsed)
    return agent


def _with_epsilon(name: AgentName, game: Game, seed: int | None) -> EpsilonAgent:
    settings = dict(name.settings)
    epsilon = settings.pop(EPSILON)
    agent = EpsilonAgent(build_agent(replace(name, settings=settings), game, seed), epsilon, game, seed)
    if name.is_built_in or name.kind == "policy":
        agent.made_as = str(name)
    return agent


def _mixture(
    weights: Mapping[Any, Any], game: Game, seed: int | None, settings: Mapping[str, Any]
) -> MixtureAgent:
    """Make a mixture of agents. `settings` go to each member that is made here."""
    pairs = parse_opponents(weights)
    members, labels = [], []
    for index, (member, weight) in enumerate(pairs):
        if is_made_here(member):
            own_seed = None if seed is None else seed_key(seed) + index
            members.append(build_agent(member, game, own_seed, settings))
        elif settings:
            raise UserError(f"settings are for agents that are given by name, not for {brief(member)}")
        else:
            members.append(as_agent(member, game))
        labels.append(f"{os.fspath(member) if is_name(member) else label_of(members[-1])}: {weight:g}")
    return MixtureAgent(members, [weight for _, weight in pairs], f"{{{', '.join(labels)}}}", game, seed)


def is_name(agent: Any) -> bool:
    return isinstance(agent, str | os.PathLike)


def is_made_here(agent: Any) -> bool:
    """Whether it is a name, a `Policy` or a mixture's weights, and not yet an agent."""
    is_mixture = isinstance(agent, Mapping) and not hasattr(agent, "act")
    return is_mixture or is_name(agent) or isinstance(agent, Model)


def as_agent(agent: Any, game: Game, settings: Mapping[str, Any] | None = None) -> Any:
    """A name, a `Policy` or a dict of weights as an agent. A live agent is only checked to fit the game."""
    if is_made_here(agent):
        return build_agent(agent, game, 0, settings)
    act_function(agent)
    own = getattr(agent, "game", None)
    if isinstance(own, Game) and (own.id, own.observation_shape) != (game.id, game.observation_shape):
        raise UserError(f"{agent!r} was made for {own.id} with {own.options}, and does not fit this game")
    return _with_enough_memory(agent, game)


def _with_enough_memory(agent: Any, game: Game) -> Any:
    """Make one of our agents again if it was made for options under which it had nothing to remember."""
    if not is_ours(agent) or agent.game.layout.memory >= game.layout.memory:
        return agent
    if isinstance(agent, CompositeAgent):
        return agent.with_members([_with_enough_memory(member, game) for member in agent.members], game)
    if agent.made_as and agent.plays_as_named(agent.game):
        return build_agent(agent.made_as, game, 0)
    return agent


def as_name(agent: Any) -> Any:
    """Return a dict of weights as a name if all its agents are named, and anything else as it is."""
    if isinstance(agent, Mapping) and not hasattr(agent, "act") and all(map(is_name, agent)):
        return mixture_name({os.fspath(member): weight for member, weight in parse_opponents(agent)})
    return agent


def fitted_to_board(agent: Any, game: Game) -> Any:
    """One of our live agents is made again for another board. Any other has to read every board itself."""
    if not isinstance(agent, BuiltInAgent) or agent.game.observation_shape == game.observation_shape:
        return agent
    if isinstance(agent, CompositeAgent):
        fitted_members = [fitted_to_board(member, game) for member in agent.members]
        return agent.with_members(fitted_members, game)
    if is_ours(agent) and (fitted := agent.for_game(game)) is not None:
        return fitted
    if agent.made_as and agent.plays_as_named(agent.game):
        return build_agent(agent.made_as, game, 0)
    return as_agent(agent, game)  # which says that it does not fit


def check_may_make(name: str, game: Game) -> None:
    """Refuse a module:factory that a file names, unless imports are allowed."""
    parsed = parse_name(name, game)
    if parsed.kind == "factory":
        check_may_import(parsed.target)
    if parsed.kind == "mixture":
        for member in members_of(parsed.target):
            check_may_make(member, game)
