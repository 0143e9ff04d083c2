"""Call what makes an agent, ours or a user's, with the arguments that its signature asks for."""

import copy
import inspect
from collections.abc import Mapping
from typing import Any

from dino_envs.agents.base import act_function
from dino_envs.common.errors import UserError, brief, described, suggestion
from dino_envs.engine.game import Game

SIMULATIONS = "simulations"
EPSILON = "epsilon"  # the setting that every agent takes
_OPEN_ENDED = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def call_factory(
    factory: Any, label: str, game: Game, seed: int | None, settings: Mapping[str, Any], simulations: int = 0
) -> Any:
    """`settings` and `simulations` come from the agent's name. Errors call the agent `label`."""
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
