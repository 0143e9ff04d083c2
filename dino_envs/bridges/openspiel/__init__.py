"""The games for OpenSpiel. Importing this module lets `pyspiel.load_game` find them by their ids."""

import contextlib

from dino_envs.common.errors import UserError, require
from dino_envs.common.registry import GAMES

require("The OpenSpiel bridge", "pyspiel")

from dino_envs.bridges.openspiel.game import register  # noqa: E402


def _register_if_it_loads(env_id: str) -> None:
    with contextlib.suppress(UserError):  # a broken plug-in says so when it is asked for
        register(env_id)


GAMES.for_each(_register_if_it_loads)
