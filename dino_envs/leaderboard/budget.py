"""What an entry cost: read from our own agents and run folders, and declared for others."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field

from dino_envs.agents.base import provenance_of
from dino_envs.agents.names import build_agent
from dino_envs.arena.entrants import Entrant
from dino_envs.common.errors import UserError, keywords
from dino_envs.common.schema import Flag, Schema, Weight, Whole, parse
from dino_envs.engine.game import Game
from dino_envs.engine.variants import choices
from dino_envs.leaderboard.tracks import Track

Amount = Annotated[Whole, Field(ge=0, le=10**18)]
AIDS = ("features", "hints", "shaping", "scripted_opponents")


class Budget(Schema):
    """An entry's `Provenance`, as a result stores it and a user declares it. None stands for unstated."""

    steps: Amount | None = None  # of training
    training_simulations: Amount | None = None  # of its searches in training, in all
    cpu_minutes: Weight | None = None
    parameters: Amount | None = None
    features: Flag | None = None  # whether its network is given our hand-made ones
    hints: Flag | None = None  # whether a search of its used the game's hand-made hints and playouts
    shaping: Flag | None = None  # whether it was paid for more than the outcome
    scripted_opponents: Flag | None = None  # whether it trained against ready-made agents other than `random`
    simulations: Amount | None = None  # a move
    held_out: Flag | None = None  # whether it trained on options that a transfer track holds out


def _any_order(value: Any) -> Any:
    """Sort a list, since a die is the same whatever the order of its faces."""
    return sorted(value) if isinstance(value, list | tuple) else value


def _trained_on_held_out(trained_on: Sequence[dict[str, Any]], track: Track) -> bool:
    spec = track.game().spec
    defaults = Game(spec.id).options
    for key, allowed in (track.training_options or {}).items():
        allowed_values = [_any_order(value) for value in choices(spec, key, allowed)]
        for options in trained_on:
            for value in choices(spec, key, options.get(key, defaults[key])):
                if _any_order(value) not in allowed_values:
                    return True
    return False


def known_budget(entrant: Entrant, track: Track) -> Budget:
    """What the agent itself says that it cost."""
    agent = entrant.live if entrant.name is None else build_agent(entrant.name, track.game(), 0)
    cost = provenance_of(agent)
    held_out = None
    if track.training_options is not None and cost.trained_on is not None:
        held_out = _trained_on_held_out(cost.trained_on, track)
    as_stated = {key: getattr(cost, key) for key in ("cpu_minutes", "parameters", "simulations", *AIDS)}
    return Budget(
        steps=cost.total_steps, training_simulations=cost.total_simulations, held_out=held_out, **as_stated
    )


def budget_of(entrant: Entrant, track: Track, declared: Mapping[str, Any] | None) -> Budget:
    """What is known, with what is `declared`. That may add to a known cost, but not take from it."""
    declared_budget = parse(Budget, keywords("budget", declared), "the budget", typed=True)
    stated = declared_budget.model_dump(exclude_none=True)
    if "held_out" in stated and track.training_options is None:
        raise UserError(
            f"the budget's held_out has no effect on {track.id}, which holds no options out of training. "
            "Give held_out only on a transfer track."
        )
    known = known_budget(entrant, track)
    for key, value in known:
        if value is not None and key in stated and stated[key] < value:
            raise UserError(
                f"the budget says {key}={stated[key]}, but {entrant.label} has {key}={value}. "
                "A declared budget cannot be lower than the known cost."
            )
    return known.model_copy(update=stated)
