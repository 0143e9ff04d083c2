"""The commands with a person in front of them."""

from pathlib import Path
from typing import Annotated

import typer

from dino_envs.cli.arguments import Env, InWindow, Options, count_option, game_options
from dino_envs.common.errors import is_installed, require, whole_number
from dino_envs.common.terminal import printable, say

Record = Annotated[
    Path, typer.Argument(metavar="FILE", help="A replay, or a tournament's or evaluation's JSON.")
]
WhichEpisode = Annotated[int | None, count_option("Which episode of a result file, from 0.")]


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
    position: Annotated[str | None, typer.Option(metavar="LINE", help="Start from this position.")] = None,
) -> None:
    """Play against agents, with the mouse or in the terminal."""
    from dino_envs.engine.game import Game
    from dino_envs.watch.play import play as sit_down

    seats = {"players": len(against) + 1} if against and len(against) > 1 else {}
    sit_down(
        Game(env, **seats | game_options(option)),
        against or [],
        seat,
        seed,
        window,
        save,
        position,
    )


def replay(
    file: Record,
    episode: WhichEpisode = None,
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


def analyse(
    file: Record,
    episode: WhichEpisode = None,
    agent: Annotated[
        str | None,
        typer.Option("--agent", metavar="AGENT", help="One that searches. By default champion-v1:200."),
    ] = None,
    top: Annotated[int, count_option("How many moves to list.")] = 5,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE.png", help="The figure, or a .pdf. By default named after FILE."),
    ] = None,
) -> None:
    """List the moves of a recorded episode that cost most, and draw the winning chances and the policy."""
    from dino_envs.arena.replay import load_replay
    from dino_envs.render.figures import check_figure_path
    from dino_envs.watch.analysis import print_review, review
    from dino_envs.watch.analysis_figure import draw_review

    record, top = load_replay(file, episode), whole_number("--top", top, 1)
    figure = out or Path(f"{file.stem}{'' if episode is None else f'-{episode}'}-analysis.png")
    if out is not None:
        require("Drawing a figure", "matplotlib")
    check_figure_path(figure)
    found = review(record, agent, progress=True)
    print_review(found, top)
    if is_installed("matplotlib"):
        draw_review(found, top, figure)
        say(printable(f"Wrote {figure}"))
    else:
        say(
            "There is no figure, since matplotlib is not installed: it comes with the render extra.",
            stderr=True,
        )
