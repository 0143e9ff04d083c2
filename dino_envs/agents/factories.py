"""Call what makes an agent, ours or a user's, with the arguments that its signature asks for."""

import copy
import inspect
from collections.abc import Mapping
from typing import Any

from dino_envs.agents.base import act_function
from dino_envs.common.errors import UserError, brief, described, suggestion
from dino_envs.engine.game import Game

SIMULATIONS = "simulations"
_OPEN_ENDED = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def call_factory(
    factory: Any, label: str, game: Game, seed: int | None, settings: Mapping[str, Any], simulations: int = 0
) -> Any:
    try:
        parameters = inspect.signature(factory).parameters
    except (TypeError, ValueError):
        raise UserError(f"{label} is not a class or function that makes an agent") from None
    named = {name: each for name, each in parameters.items() if each.kind not in _OPEN_ENDED}
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    # A game of its own, so that nothing it does can change the rules by which it is judged.
    offered = {"env_id": game.id, "game": copy.copy(game), "seed": seed, "options": game.options}
    known = [name for name in named if name not in offered]

    given = dict(settings)
    for key in () if takes_any else given.keys() - named.keys():
        offer = suggestion(key, known) if known else "It has none."
        raise UserError(f"{label} has no setting {brief(key)}. {offer}")
    if simulations and (SIMULATIONS not in named or SIMULATIONS in given):
        raise UserError(f"{label} takes no number of simulations here: write it without :{simulations}")
    given |= {SIMULATIONS: simulations} if simulations else {}

    offered |= game.options
    arguments = {name: offered[name] for name in named if name in offered}
    arguments |= game.options if takes_any else {}
    for name, each in named.items():
        if each.default is each.empty and name not in arguments | given:
            if name == SIMULATIONS:
                raise UserError(f"{label} needs a number of simulations, as in {label}:1000")
            if name != next(iter(parameters)):
                raise UserError(f"{label} needs the setting {name!r}, as in {label}:{name}=VALUE")
            arguments[name] = game.id
    try:
        agent = factory(**arguments | given)
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"{label} failed to make an agent: {described(error)}") from error
    act_function(agent)
    return agent
