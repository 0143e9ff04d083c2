"""Choose where a person sees a game and answers: the terminal or a window."""

from dino_envs.common.errors import UserError, is_installed
from dino_envs.engine.game import Game
from dino_envs.envs.rendering import has_display, require_picture
from dino_envs.watch.screen import Screen, TerminalScreen


def open_screen(game: Game, window: bool | None) -> Screen:
    """A window or the terminal, as `window` says. If that is None, a window wherever one can be opened."""
    if window is None:
        can_draw = game.spec.picture is not None and is_installed("pygame") and is_installed("PIL")
        window = can_draw and has_display()
    if not window:
        return TerminalScreen(game)
    require_picture(game, in_window=True)
    if not has_display():
        raise UserError("there is no display to open a window on. Use --terminal.")
    from dino_envs.watch.window_screen import WindowScreen

    return WindowScreen(game)
