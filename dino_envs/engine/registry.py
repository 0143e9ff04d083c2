"""Games by id."""

import re
from typing import Any

from dino_envs.common.errors import UserError, brief
from dino_envs.common.registry import GAMES
from dino_envs.engine.contract import GameSpec


def register_game(spec: GameSpec) -> None:
    """Register a game of your own, so that its id works wherever a game is named.

    Registering an id again replaces the earlier game, so a notebook cell can be run twice.

    Args:
        spec: The game's definition. It is registered under `spec.id`.

    Raises:
        UserError: If the id is built in, or if the id or a script's name is not of the form `"nim-v0"`.
    """
    if not isinstance(spec, GameSpec):
        raise UserError(f"register_game takes a dino_envs.GameSpec, not {brief(spec)}")
    for name in (spec.id, *spec.scripts):
        if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_-]*-v\d+", name):
            raise UserError(
                "a game's id and its scripts' names must be in lower case and end in a version, "
                f"like 'nim-v0', not {brief(name)}"
            )
    GAMES.register(spec.id, spec)


def canonical_id(env_id: Any) -> str:
    return GAMES.canonical(
        env_id.strip().lower().removeprefix("dino/") if isinstance(env_id, str) else env_id
    )


def find_spec(env_id: Any) -> GameSpec:
    name = canonical_id(env_id)
    spec = GAMES[name]
    if not isinstance(spec, GameSpec) or spec.id != name:
        raise UserError(f"the entry point {name} should be a dino_envs.GameSpec with that id")
    return spec
