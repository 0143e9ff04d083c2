"""Render modes, for every kind of environment."""

import importlib
import os
import sys
import warnings
from typing import TYPE_CHECKING, Any

from dino_envs.common.errors import UserError, one_of, require
from dino_envs.engine.contract import State
from dino_envs.engine.game import Game

if TYPE_CHECKING:
    from dino_envs.render.canvas import Canvas
    from dino_envs.render.window import Window

RENDER_MODES = ("human", "rgb_array", "ansi")
FPS = 4


def render_metadata(game: Game | None = None) -> dict[str, Any]:
    drawable = game is None or game.spec.picture is not None
    return {"render_modes": list(RENDER_MODES) if drawable else ["ansi"], "render_fps": FPS}


def has_display() -> bool:
    return not sys.platform.startswith("linux") or any(
        os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY")
    )


def require_picture(game: Game, in_window: bool = False) -> None:
    if game.spec.picture is None:
        raise UserError(f"{game.id} has no picture: it can only be shown as text")
    require("Drawing", "PIL", *["pygame"] * in_window)


def draw(game: Game, state: State) -> "Canvas":
    if callable(game.spec.picture):
        return game.spec.picture(state)
    module, _, function = str(game.spec.picture).partition(":")
    return getattr(importlib.import_module(module), function)(state)


class Renderer:
    def __init__(self, game: Game, mode: str | None) -> None:
        self.game = game
        self.mode = None if mode is None else one_of("render_mode", mode, RENDER_MODES)
        if self.mode in ("human", "rgb_array"):
            require_picture(game, in_window=self.mode == "human")
        self._window: Window | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_window": None}

    def render(self, state: State) -> Any:
        if self.mode is None:
            warnings.warn("render() does nothing unless the environment has a render_mode.", stacklevel=3)
            return None
        if self.mode == "ansi":
            return self.game.describe(state)
        pixels = draw(self.game, state).pixels()
        if self.mode == "rgb_array":
            return pixels
        if self._window is None:
            from dino_envs.render.window import Window

            self._window = Window(self.game.id)
        self._window.show(pixels)
        self._window.pause(1 / FPS)
        return None

    def close(self) -> None:
        if self._window is not None:
            self._window.close()
            self._window = None
