"""Dominance's rules, and what happens in it, in words."""

import numpy as np

from dino_envs.engine.contract import State, Words
from dino_envs.games.dominance.rules import FACTION_NAMES, POINTS
from dino_envs.games.dominance.text import action_name, factions_on, games_played, view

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


def _factions_by_action(state: State, planes: np.ndarray) -> np.ndarray:
    return factions_on(planes, int(state.width)).ravel()


def _cell_names(state: State, chosen: np.ndarray) -> list[str]:
    """The names of the cells that are True in `chosen`."""
    return [action_name(state, cell) for cell in np.flatnonzero(chosen).tolist()]


def changes(before: State, after: State) -> list[str]:
    if after.games_left != before.games_left:
        gains = after.points[: after.players] - before.points[: after.players]
        scored = " and ".join(f"player_{seat} scored {gain}" for seat, gain in enumerate(gains) if gain)
        return [f"The game ended: {scored}. The next began on a fresh board."]
    was = _factions_by_action(before, before.board)
    now = _factions_by_action(after, after.board)
    news = []
    for faction, name in enumerate(FACTION_NAMES):
        placed = _cell_names(after, (now == faction) & (was != faction))
        if placed:
            news.append(f"The {name} placed on {', '.join(placed)}.")
    cleared = _cell_names(after, (now < 0) & (was >= 0))
    if cleared:
        news.append(f"The plants cleared {', '.join(cleared)}.")
    return news


def narrate(before: State, action: int, after: State) -> list[str]:
    faction = FACTION_NAMES[before.faction]
    has_won = games_played(after) > games_played(before)
    was = _factions_by_action(before, before.board)
    now = _factions_by_action(after, after.won_board if has_won else after.board)
    move = f"{faction} on {action_name(before, action)}"
    if was[action] >= 0:
        move += f", eating a tile of the {FACTION_NAMES[was[action]]}"
    news = [move]
    for cell in _cell_names(before, (now < 0) & (was >= 0)):
        news.append(f"The tyrannosaur on {cell} is removed.")
    if has_won:
        points = f"player_{before.player} scores {POINTS[before.faction]}"
        news.append(f"The {faction} win game {games_played(after)}, and {points}.")
    return news


WORDS = Words(rules, view, changes, narrate)
