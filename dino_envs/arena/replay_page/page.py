"""Fill the page's template with an episode's pictures and its moves in words."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jinja2
import numpy as np

from dino_envs.agents.words import words_of
from dino_envs.arena.story import captions_of, shown_states
from dino_envs.common.errors import UserError, is_installed
from dino_envs.common.terminal import printable
from dino_envs.engine.game import Game
from dino_envs.envs.rendering import draw

MAX_STEPS = 10_000


class Commentary(NamedTuple):
    """What an analysis adds to the page. Step 0 is the start, and step `n` follows move `n`."""

    agent: str
    chances: np.ndarray  # (steps, seats), and NaN where a seat's chances are unknown
    costly_moves: dict[int, str]  # by step, the costliest first: a remark on the move that led to it


def _curves(chances: np.ndarray) -> list[list[tuple[int, float]]]:
    """Return each seat's points on the chart."""
    return [
        [(step, share) for step, share in enumerate(seat) if not math.isnan(share)]
        for seat in chances.T.tolist()
    ]


def _with_commentary(captions: list[list[str]], commentary: Commentary) -> None:
    for step, (caption, chances) in enumerate(zip(captions, commentary.chances.tolist())):
        if step in commentary.costly_moves:
            caption.append(commentary.costly_moves[step])
        known = [f"player_{seat} {share:.0%}" for seat, share in enumerate(chances) if not math.isnan(share)]
        caption.append(f"Winning chances: {', '.join(known)}.")


def page_of(
    game: Game,
    states: np.ndarray,
    actions: Sequence[int],
    players: Sequence[str],
    commentary: Commentary | None = None,
    forfeit: str | None = None,
    links: Mapping[str, str] | None = None,
) -> str:
    """Return an episode as one HTML page, with `links` to other pages by their text.

    Without Pillow, or for a game without a picture, the positions are shown as text.
    """
    if len(actions) > MAX_STEPS:
        raise UserError(f"the episode has {len(actions):,} steps, and a page holds at most {MAX_STEPS:,}")
    captions, shown = captions_of(game, states, actions, forfeit), shown_states(game, states)
    if commentary is not None:
        _with_commentary(captions, commentary)
    episode: dict[str, object] = {"captions": captions}
    if game.spec.picture is not None and is_installed("PIL"):
        from dino_envs.arena.replay_page.tiles import packed

        pictures = packed(draw(game, state).pixels() for state in shown)
        episode["pictures"] = pictures | {"panel": draw(game, shown[0]).panel}
    else:
        episode["positions"] = [game.describe(state) for state in shown]

    loader = jinja2.PackageLoader("dino_envs.arena.replay_page", ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {"printable": printable, "curves": _curves}
    return environment.get_template("page.html").render(
        env_id=game.id,
        players=players,
        movers=states["player"].tolist(),
        steps=len(actions),
        episode=episode,
        commentary=commentary,
        rules=words_of(game).rules(states[0]),
        links=links or {},
    )
