"""What an entry cost: read from our own agents and run folders, and declared for others."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from dino_envs.agents.names import build_agent
from dino_envs.agents.policy import PolicyAgent
from dino_envs.arena.entrants import Entrant
from dino_envs.common.errors import UserError, keywords
from dino_envs.common.schema import Flag, Schema, Weight, Whole, parse
from dino_envs.engine.game import Game
from dino_envs.engine.variants import choices
from dino_envs.leaderboard.tracks import Track
from dino_envs.policies.effort import effort_of

Amount = Annotated[Whole, Field(ge=0, le=10**18)]


class Budget(Schema):
    """None stands for what is not stated."""

    steps: Amount | None = None  # of training
    cpu_minutes: Weight | None = None
    parameters: Amount | None = None
    features: Flag | None = None  # whether its network is given our hand-made ones
    simulations: Amount | None = None  # a move
    held_out: Flag | None = None  # whether it trained on options that a transfer track holds out


def _any_order(value: Any) -> Any:
    return sorted(value) if isinstance(value, list | tuple) else value


def _trained_on_held_out(trained_on: list[dict[str, Any]], track: Track) -> bool:
    spec = track.game().spec
    for key, allowed in (track.training_options or {}).items():
        inside = [_any_order(value) for value in choices(spec, key, allowed)]
        for options in (Game(spec.id).options | each for each in trained_on):
            if any(_any_order(value) not in inside for value in choices(spec, key, options[key])):
                return True
    return False


def _of_policy(agent: PolicyAgent, track: Track) -> dict[str, Any]:
    effort = effort_of(agent.policy.facts)
    return {
        "steps": effort.total_steps,
        "cpu_minutes": None if effort.cpu_seconds is None else round(effort.cpu_seconds / 60, 2),
        "parameters": agent.policy.num_parameters,
        "features": agent.policy.feature_set is not None,
        "simulations": agent.simulations,
        "held_out": None if effort.trained_on is None else _trained_on_held_out(effort.trained_on, track),
        **agent.budget,
    }


def known_budget(entrant: Entrant, track: Track) -> Budget:
    agent = entrant.live if entrant.name is None else build_agent(entrant.name, track.game(), 0)
    known: dict[str, Any] = {}
    if isinstance(agent, PolicyAgent):
        known = _of_policy(agent, track)
    elif vars(type(agent)).get("is_untrained"):
        known = {"steps": 0, "cpu_minutes": 0, "parameters": 0, "features": False, "held_out": False}
        known["simulations"] = getattr(agent, "simulations", 0)
    return Budget(**known | ({"held_out": None} if track.training_options is None else {}))


def budget_of(entrant: Entrant, track: Track, declared: Mapping[str, Any] | None) -> Budget:
    """What is known, with what is `declared`. That may add to a known cost, but not take from it."""
    stated = parse(Budget, keywords("budget", declared), "the budget", typed=True).model_dump(
        exclude_none=True
    )
    if "held_out" in stated and track.training_options is None:
        raise UserError(f"the budget's held_out has no effect on {track.id}, which holds no options out")
    known = known_budget(entrant, track)
    for key, value in known:
        if value is not None and stated.get(key, value) < value:
            raise UserError(f"the budget says {key}={stated[key]}, but {entrant.label} has {key}={value}")
    return known.model_copy(update=stated)
