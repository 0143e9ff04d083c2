"""The commands with a person in front of them."""

from pathlib import Path
from typing import Annotated

import typer

from dino_envs.cli.arguments import Env, InWindow, Options, count_option, game_options
from dino_envs.common.errors import UserError, is_installed, require, whole_number
from dino_envs.common.files import as_path, check_writable
from dino_envs.common.output import move_aside, write_output
from dino_envs.common.terminal import printable, say

Record = Annotated[
    Path, typer.Argument(metavar="FILE", help="A replay, or a tournament's or evaluation's JSON.")
]
WhichEpisode = Annotated[int | None, count_option("Which episode of a result file, from 0.")]
Analyst = Annotated[
    str | None,
    typer.Option(
        "--agent", metavar="AGENT", help="The search that judges the moves. By default champion:200."
    ),
]


def play(
    env: Env,
    against: Annotated[
        list[str] | None,
        typer.Option(
            metavar="AGENT",
            help="The opponent in all other seats, or repeat it for each seat. By default expert.",
        ),
    ] = None,
    seat: Annotated[int, count_option("Your seat, counted from 0.")] = 0,
    seed: Annotated[
        int | None, count_option("The seed of the deal and dice. By default a fresh one.", "S")
    ] = None,
    option: Options = None,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE.json", help="Write a replay after every move.")
    ] = None,
    window: InWindow = None,
    position: Annotated[str | None, typer.Option(metavar="LINE", help="Start from this position.")] = None,
) -> None:
    """Play against agents, with the mouse or in the terminal."""
    from dino_envs.engine.game import Game
    from dino_envs.watch.play import play as sit_down

    against = against or []
    options = game_options(option)
    if len(against) > 1:
        options.setdefault("players", len(against) + 1)
    sit_down(Game(env, **options), against, seat, seed, window, save, position)


def replay(
    file: Record,
    episode: WhichEpisode = None,
    gif: Annotated[Path | None, typer.Option(metavar="FILE.gif", help="Write an animation.")] = None,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE.json", help="Write the episode as a replay.")
    ] = None,
    html: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="Write a web page that steps through the episode."),
    ] = None,
    analyse: Annotated[
        bool, typer.Option("--analyse", help="Add the winning chances to the web page.")
    ] = False,
    agent: Analyst = None,
    window: InWindow = None,
) -> None:
    """Step through a recorded episode, or write it as a web page, a GIF or a replay file."""
    from dino_envs.arena.replay import load_replay
    from dino_envs.watch.replays import step_through, write_analysed_page, write_gif

    if analyse and html is None:
        raise UserError("--analyse adds the winning chances to a web page: give --html FILE.html too")
    if agent is not None and not analyse:
        raise UserError("--agent judges the winning chances, and has no effect without --analyse")
    outputs = [as_path(out).resolve() for out in (gif, save, html) if out is not None]
    if len(set(outputs)) < len(outputs):
        raise UserError("--gif, --save and --html each need a file of their own")
    record = load_replay(file, episode)
    for out in outputs:
        check_writable(out)

    if not outputs:
        step_through(record, window)
    if html is not None:
        if analyse:
            write_analysed_page(record, html, agent)
        else:
            write_output(html, record.page())
        say(printable(f"Wrote {html}"))
    if gif is not None:
        write_gif(record, gif)
        say(printable(f"Wrote {gif}"))
    if save is not None:
        write_output(save, record.as_json())
        say(printable(f"Wrote {save}"))


def analyse(
    file: Record,
    episode: WhichEpisode = None,
    agent: Analyst = None,
    top: Annotated[int, count_option("How many moves to list.")] = 5,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE.png", help="The figure, as .png or .pdf. By default named after FILE."),
    ] = None,
) -> None:
    """List the moves of a recorded episode that cost most, and draw the winning chances and the policy."""
    from dino_envs.arena.replay import load_replay
    from dino_envs.render.figures import check_figure_path
    from dino_envs.watch.analysis import print_review, review
    from dino_envs.watch.analysis_figure import draw_review

    record = load_replay(file, episode)
    top = whole_number("--top", top, 1)
    if out is None:
        episode_suffix = "" if episode is None else f"-{episode}"
        figure = Path(f"{as_path(file).stem}{episode_suffix}-analysis.png")
    else:
        require("Drawing a figure", "matplotlib")
        figure = out
    check_figure_path(figure)
    found = review(record, agent, progress=True)
    print_review(found, top)
    if is_installed("matplotlib"):
        move_aside([figure])
        draw_review(found, top, figure)
        say(printable(f"Wrote {figure}"))
    else:
        say(
            "There is no figure, since matplotlib is not installed: it comes with the render extra.",
            stderr=True,
        )
