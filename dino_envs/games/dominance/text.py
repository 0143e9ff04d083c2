"""Dominance in words."""

import string

import numpy as np

from dino_envs.engine.contract import RUNNING, State
from dino_envs.games.dominance.rules import FACTION_NAMES, FACTIONS, SIDES, seat_of

LETTERS = "PCTW"  # W for wings: P is taken
COLUMNS = string.ascii_lowercase


def factions_on(planes: np.ndarray, size: int) -> np.ndarray:
    """The faction on each cell, or -1."""
    tiles = (planes[:FACTIONS, :size, None] >> np.arange(size)) & 1
    return np.where(tiles.any(axis=0), tiles.argmax(axis=0), -1)


def games_played(state: State) -> int:
    return int(state.games - state.games_left - (state.status == RUNNING))


def action_name(state: State, action: int) -> str:
    row, column = divmod(action, int(state.width))
    return f"{COLUMNS[column]}{row + 1}"


def headline(state: State) -> str:
    if state.status == RUNNING:
        tiles = f"{state.tiles_left} tile{'s' if state.tiles_left > 1 else ''} left"
        return f"player_{state.player} places {FACTION_NAMES[state.faction]}, {tiles}"
    winners = [f"player_{seat}" for seat in range(state.players) if state.winners >> seat & 1]
    return f"{winners[0]} wins" if len(winners) == 1 else f"Tied: {', '.join(winners)}"


def board_lines(planes: np.ndarray, size: int) -> list[str]:
    rows = (" ".join((LETTERS + ".")[cell] for cell in cells) for cells in factions_on(planes, size))
    return [
        "   " + " ".join(COLUMNS[:size]),
        *(f"{number:>2} {row}" for number, row in enumerate(rows, start=1)),
    ]


def view(state: State) -> str:
    lines = [f"Game {state.games - state.games_left} of {state.games}: {headline(state)}"]
    lines += board_lines(state.board, int(state.width))
    for seat in range(state.players):
        held = [f"{FACTION_NAMES[f]} ({LETTERS[f]})" for f in range(FACTIONS) if seat_of(state, f) == seat]
        lines.append(f"player_{seat}: {state.points[seat]} points, {' and '.join(held)}")
    return "\n".join(lines)


def describe(state: State) -> str:
    results = (
        f"Game {game + 1} went to the {FACTION_NAMES[state.winning_factions[game]]}."
        for game in range(games_played(state))
    )
    return "\n".join([*results, view(state)])


def role_results(states: np.ndarray) -> np.ndarray:
    """How many games each seat won and lost with each faction, in matches that were played out."""
    players, games = int(states["players"][0]), int(states["games"][0])
    results = np.zeros((len(states), players, FACTIONS, 2), np.int64)
    for game in range(games):
        for faction in range(FACTIONS):
            won = states["winning_factions"][:, game] == faction
            results[:, (SIDES[players, faction] - game) % players, faction] += np.stack([won, ~won], axis=1)
    return results
