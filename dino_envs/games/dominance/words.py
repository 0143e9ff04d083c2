"""Dominance's rules, and what happens in it, in words."""

import numpy as np

from dino_envs.engine.contract import State, Words
from dino_envs.games.dominance.rules import FACTION_NAMES, POINTS
from dino_envs.games.dominance.text import action_name, board_lines, factions_on, games_played, view

_RULES = """\
Dominance is played on a board of {size} by {size}. Four factions place tiles in this order, round
after round:
- Plants (P) place 3 tiles, on empty cells. 5 in a line win, for 2 points.
- Ceratops (C) place 2, on empty cells or on plants, which they eat. 4 in a line win, for 2 points.
- Tyrannosaurs (T) place 1, on an empty cell or on a ceratops, which they eat. 3 in a line win, for
  3 points.
- Pterodactyls (W) place 1, on an empty cell next to any tile. Any 5 on the board win, for 4 points.
A line runs across, down or diagonally, without a gap. A cell has eight neighbours. Whenever a plant
is placed, each tyrannosaur with five or more plants next to it is removed. Nobody may pass.
A move places one tile, and is named by its cell: b3 is column b, row 3.
{match}"""
_MATCH = "A match has {} games, and the factions change hands after each. The most points win the match."


def rules(state: State) -> str:
    match = _MATCH.format(state.games) if state.games > 1 else "Whoever holds the winning faction wins."
    return _RULES.format(size=state.width, match=match)


def _cells(state: State, planes: np.ndarray) -> np.ndarray:
    return factions_on(planes, int(state.width)).ravel()


def changes(before: State, after: State) -> list[str]:
    if after.games_left != before.games_left:
        gains = enumerate(after.points[: after.players] - before.points[: after.players])
        scored = " and ".join(f"player_{seat} scored {gain}" for seat, gain in gains if gain)
        return [f"The game ended: {scored}. The next began on a fresh board."]
    was, now, news = _cells(before, before.board), _cells(after, after.board), []
    for faction, name in [*enumerate(FACTION_NAMES), (-1, "")]:
        cells = ", ".join(
            action_name(after, cell) for cell in np.flatnonzero((now == faction) & (was != now)).tolist()
        )
        if cells:
            news.append(f"The {name} placed on {cells}." if name else f"The plants cleared {cells}.")
    return news


def narrate(before: State, action: int, after: State) -> list[str]:
    is_won, faction = games_played(after) > games_played(before), FACTION_NAMES[before.faction]
    was, now = _cells(before, before.board), _cells(after, after.won_board if is_won else after.board)
    meal = f", eating a tile of the {FACTION_NAMES[was[action]]}" if was[action] >= 0 else ""
    news = [f"{faction} on {action_name(before, action)}{meal}"]
    news += [
        f"The tyrannosaur on {action_name(before, cell)} is removed."
        for cell in np.flatnonzero(now < 0).tolist()
        if was[cell] >= 0
    ]
    if is_won:
        points = f"player_{before.player} scores {POINTS[before.faction]}"
        news.append(f"The {faction} win game {games_played(after)}, and {points}:")
        news += board_lines(after.won_board, int(after.width))
    return news


WORDS = Words(rules, view, changes, narrate)
