"""Step through a replay, or write it as a GIF or as an analysed page."""

import contextlib

import numpy as np

from dino_envs.arena.replay import Replay
from dino_envs.arena.replay_page.page import Commentary
from dino_envs.arena.story import captions_of, shown_states
from dino_envs.common.errors import UserError
from dino_envs.common.files import PathLike, check_writable
from dino_envs.common.output import output_file, write_output
from dino_envs.envs.rendering import draw, require_picture
from dino_envs.watch.analysis import Review, Verdict, review
from dino_envs.watch.screen import Quit
from dino_envs.watch.screens import open_screen

COSTLY_MOVES = 5  # that a page marks
MAX_FRAMES = 2000
PALETTE_SAMPLES = 6
MILLISECONDS_A_FRAME, MILLISECONDS_AT_THE_END = 600, 3000


def step_through(replay: Replay, window: bool | None) -> None:
    game, states = replay.game(), replay.states()
    shown, events = shown_states(game, states), captions_of(game, states, replay.actions, replay.forfeit)
    seats = ", ".join(f"player_{seat} is {name}" for seat, name in enumerate(replay.players))
    captions = [[f"Start: {seats}", *events[0][1:]]]
    for step, (move, *details) in enumerate(events[1:], start=1):
        captions.append([f"Step {step} of {len(replay.actions)}: {move}", *details])
    with contextlib.closing(open_screen(game, window)) as screen, contextlib.suppress(Quit):
        step = 0
        while step < len(states):
            news, *details = captions[step]
            direction = screen.browse(
                shown[step], news, [*details, f"Position: {game.position(states[step])}"]
            )
            step = max(step + direction, 0)


def _remark(found: Review, verdict: Verdict) -> str:
    played, better = found.names(verdict)
    return (
        f"player_{verdict.seat} gave away {verdict.cost:.0%} with “{played}”. "
        f"With “{better}”, the chances would have stayed at {verdict.chances:.0%}."
    )


def write_analysed_page(replay: Replay, path: PathLike, agent: str | None) -> None:
    found = review(replay, agent, progress=True)
    costly_moves = {verdict.step: _remark(found, verdict) for verdict in found.costliest(COSTLY_MOVES)}
    write_output(path, replay.page(Commentary(found.agent, found.chances, costly_moves)))


def write_gif(replay: Replay, path: PathLike) -> None:
    game = replay.game()
    states = shown_states(game, replay.states())
    require_picture(game)
    check_writable(path)
    if len(states) > MAX_FRAMES:
        raise UserError(
            f"the episode has {len(replay.actions):,} steps, and a GIF holds at most {MAX_FRAMES:,}"
        )
    from PIL import Image

    # One palette for all frames: nothing flickers, and only what changes is stored.
    sampled_steps = np.linspace(0, len(states) - 1, PALETTE_SAMPLES).astype(int)
    samples = [draw(game, state).pixels() for state in states[sampled_steps]]
    palette = Image.fromarray(np.vstack(samples)).quantize(255, Image.Quantize.MAXCOVERAGE)
    frames = []
    for state in states:
        picture = Image.fromarray(draw(game, state).pixels())
        frames.append(picture.quantize(palette=palette, dither=Image.Dither.NONE))

    first, *rest = frames
    durations = [MILLISECONDS_A_FRAME] * len(rest) + [MILLISECONDS_AT_THE_END]
    duration = durations if rest else durations[0]  # Pillow takes no list for a single frame
    with output_file(path) as file:
        first.save(file, "GIF", save_all=True, append_images=rest, duration=duration, loop=0)
