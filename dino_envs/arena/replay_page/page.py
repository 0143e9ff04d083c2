"""Fill the page's template with an episode's pictures and its moves in words."""

from collections.abc import Sequence
from typing import NamedTuple

import jinja2
import numpy as np

from dino_envs.agents.words import words_of
from dino_envs.common.errors import UserError, is_installed
from dino_envs.common.terminal import printable
from dino_envs.engine.contract import TRUNCATED
from dino_envs.engine.game import Game
from dino_envs.envs.rendering import draw

MAX_STEPS = 10_000


class Commentary(NamedTuple):
    """What an analysis adds to the page."""

    agent: str
    chances: list[tuple[list[int], list[float]]]  # for each seat, steps counted from 1 and its chances there
    remarks: list[str]  # one for each move


def _ending(game: Game, last: np.ndarray) -> str:
    if not game.done(last)[0]:
        return "The record stops here, before the end of the episode."
    if last["status"][0] == TRUNCATED:
        return "The episode ran out of turns, which counts as a tie."
    winners = [f"player_{seat}" for seat in np.flatnonzero(game.shares(last)[0])]
    return f"{winners[0]} wins." if len(winners) == 1 else f"{' and '.join(winners)} share the win."


def _captions(game: Game, states: np.ndarray, actions: Sequence[int], forfeit: str | None) -> list[list[str]]:
    """Return, for each state, the sentences that tell how it came about."""
    captions = [["The episode starts."]]
    for before, action, after in zip(states, actions, states[1:]):
        move, *consequences = words_of(game).narrate(before, action, after)
        captions.append([f"player_{before.player}: {move}", *consequences])
    captions[-1].append(forfeit or _ending(game, states[-1:]))
    return captions


def page_of(
    game: Game,
    states: np.ndarray,
    actions: Sequence[int],
    players: Sequence[str],
    commentary: Commentary | None = None,
    forfeit: str | None = None,
) -> str:
    """Return an episode as one HTML page.

    Without Pillow, or for a game without a picture, the positions are shown as text.
    """
    if len(actions) > MAX_STEPS:
        raise UserError(f"the episode has {len(actions):,} steps, and a page holds at most {MAX_STEPS:,}")
    episode: dict[str, object] = {"captions": _captions(game, states, actions, forfeit)}
    if game.spec.picture is not None and is_installed("PIL"):
        from dino_envs.arena.replay_page.tiles import packed

        episode["pictures"] = packed(draw(game, state).pixels() for state in states)
    else:
        episode["positions"] = [game.describe(state) for state in states]
    if commentary is not None:
        episode["remarks"] = commentary.remarks

    loader = jinja2.PackageLoader("dino_envs.arena.replay_page", ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters["printable"] = printable
    return environment.get_template("page.html").render(
        env_id=game.id, players=players, steps=len(actions), episode=episode, commentary=commentary
    )
