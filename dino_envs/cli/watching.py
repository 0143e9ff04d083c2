"""The commands with a person in front of them."""

from pathlib import Path
from typing import Annotated

import typer

from dino_envs.cli.arguments import Env, InWindow, Options, count_option, game_options
from dino_envs.common.terminal import printable, say


def play(
    env: Env,
    against: Annotated[
        list[str] | None,
        typer.Option(metavar="AGENT", help="One for all other seats, or one each. By default expert."),
    ] = None,
    seat: Annotated[int, count_option("Your seat.")] = 0,
    seed: Annotated[
        int | None, count_option("The seed of the deal and dice. By default a fresh one.", "S")
    ] = None,
    option: Options = None,
    save: Annotated[Path | None, typer.Option(metavar="FILE.json", help="Keep a replay.")] = None,
    window: InWindow = None,
    allow_imports: bool = False,
) -> None:
    """Play against agents, with the mouse or in the terminal."""
    from dino_envs.engine.game import Game
    from dino_envs.watch.play import play as sit_down

    seats = {"players": len(against) + 1} if against and len(against) > 1 else {}
    sit_down(
        Game(env, **seats | game_options(option)), against or [], seat, seed, window, save, allow_imports
    )


def replay(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A replay, or a tournament's or evaluation's JSON.")
    ],
    episode: Annotated[int | None, count_option("Which episode of a result file, from 0.")] = None,
    gif: Annotated[Path | None, typer.Option(metavar="FILE.gif", help="Write an animation.")] = None,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE.json", help="Write the episode as a replay.")
    ] = None,
    window: InWindow = None,
) -> None:
    """Step through a recorded episode, or write it as a GIF."""
    from dino_envs.arena.replay import load_replay
    from dino_envs.watch.replays import step_through, write_gif

    record = load_replay(file, episode)
    if gif is None and save is None:
        step_through(record, window)
    if gif is not None:
        write_gif(record, gif)
        say(printable(f"Wrote {gif}"))
    if save is not None:
        record.save(save)
        say(printable(f"Wrote {save}"))
