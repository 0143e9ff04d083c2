"""Games by id."""

import re
from typing import Any

from dino_envs.common.errors import UserError, brief
from dino_envs.common.registry import GAMES
from dino_envs.engine.contract import GameSpec


def register_game(spec: GameSpec) -> None:
    """Add a game of your own under `spec.id`. Registering an id again replaces it, as a notebook needs."""
    if not isinstance(spec, GameSpec):
        raise UserError(f"register_game takes a dino_envs.GameSpec, not {brief(spec)}")
    for name in (spec.id, *spec.scripts):
        if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_-]*-v\d+", name):
            raise UserError(f"a game's id and its scripts' names are like 'nim-v0', not {brief(name)}")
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
