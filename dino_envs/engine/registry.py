"""Games by id."""

import importlib
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from dino_envs.common.errors import UserError, brief, suggestion

if TYPE_CHECKING:
    from dino_envs.engine.contract import GameSpec

# A module's name stands for its `SPEC`, so that listing the games does not import Numba.
_games: dict[str, "GameSpec | str"] = {
    "dominance-v0": "dino_envs.games.dominance",
    "gigantosaurus-v0": "dino_envs.games.gigantosaurus",
}
_BUILT_IN = frozenset(_games)
_listeners: list[Callable[[str], None]] = []


def game_ids() -> list[str]:
    return list(_games)


def for_each_game(listener: Callable[[str], None]) -> None:
    """Call `listener` with the id of every game, now and when one is added."""
    _listeners.append(listener)
    for env_id in _games:
        listener(env_id)


def register_game(spec: "GameSpec") -> None:
    """Add a game of your own. Registering its id again replaces it, as a notebook needs."""
    from dino_envs.engine.contract import GameSpec

    if not isinstance(spec, GameSpec):
        raise UserError(f"register_game takes a dino_envs.GameSpec, not {brief(spec)}")
    if not re.fullmatch(r"[a-z][a-z0-9_-]*-v\d+", spec.id):
        raise UserError(f"a game's id is in lower case with a version, like 'nim-v0', not {brief(spec.id)}")
    if spec.id in _BUILT_IN:
        raise UserError(f"{spec.id} is built in. Choose another id.")
    is_new = spec.id not in _games
    _games[spec.id] = spec
    for listener in _listeners if is_new else ():
        listener(spec.id)


def canonical_id(env_id: Any) -> str:
    name = str(env_id).strip().lower().removeprefix("dino/")
    if name not in _games:
        raise UserError(f"unknown environment {brief(env_id)}. {suggestion(name, _games)}")
    return name


def find_spec(env_id: str) -> "GameSpec":
    entry = _games[canonical_id(env_id)]
    return importlib.import_module(entry).SPEC if isinstance(entry, str) else entry


def own_spec(env_id: str) -> "GameSpec | None":
    """A user's game, which a worker process has to be told about. None for a built-in one."""
    return None if env_id in _BUILT_IN else find_spec(env_id)
