"""Dominance in words."""

import string

import numpy as np

from dino_envs.engine.contract import RUNNING, TERMINATED, State
from dino_envs.games.dominance.rules import EMPTY, FACTION_NAMES, FACTIONS, SIDES, seat_of

LETTERS = "PCTW"  # W for wings: P is taken
CELL_LETTERS = LETTERS + "."  # by plane; -1, for no faction, finds the dot too
COLUMNS = string.ascii_lowercase


def factions_on(planes: np.ndarray, size: int) -> np.ndarray:
    """The faction on each cell, or -1."""
    tiles = (planes[:FACTIONS, :size, None] >> np.arange(size)) & 1
    return np.where(tiles.any(axis=0), tiles.argmax(axis=0), -1)


def games_played(state: State) -> int:
    """How many games of the match are over."""
    games_begun = int(state.games - state.games_left)
    return games_begun - 1 if state.status == RUNNING else games_begun


def end_of_game(before: State, after: State) -> State | None:
    """Return the position that won a game of the match, if the move from `before` began the next game.

    It is a state to look at, which has ended and has no `winners`.
    """
    if after.games_left == before.games_left:
        return None
    ended = np.array([after]).view(np.recarray)[0]
    ended.status, ended.games_left, ended.rotation = TERMINATED, before.games_left, before.rotation
    ended.player, ended.last_bit = before.player, after.winning_bit
    ended.board[:FACTIONS] = after.won_board
    ended.board[EMPTY] = after.board.sum(axis=0) - after.won_board.sum(axis=0)
    return ended


def is_between_games(state: State) -> bool:
    """Whether the state came from `end_of_game`."""
    return bool(state.status != RUNNING and not state.winners)


def action_name(state: State, action: int) -> str:
    row, column = divmod(action, int(state.width))
    return f"{COLUMNS[column]}{row + 1}"


def headline(state: State) -> str:
    if state.status == RUNNING:
        tiles = "1 tile" if state.tiles_left == 1 else f"{state.tiles_left} tiles"
        return f"player_{state.player} places {FACTION_NAMES[state.faction]}, {tiles} left"
    if is_between_games(state):
        faction = state.winning_factions[games_played(state) - 1]
        return f"player_{state.player} wins the game with the {FACTION_NAMES[faction]}"
    winners = [f"player_{seat}" for seat in range(state.players) if (state.winners >> seat) & 1]
    return f"{winners[0]} wins" if len(winners) == 1 else f"Tied: {', '.join(winners)}"


def board_lines(planes: np.ndarray, size: int) -> list[str]:
    """The board as rows of letters, under the names of the columns."""
    lines = ["   " + " ".join(COLUMNS[:size])]
    for number, factions in enumerate(factions_on(planes, size), start=1):
        letters = " ".join(CELL_LETTERS[faction] for faction in factions)
        lines.append(f"{number:>2} {letters}")
    return lines


def factions_of(state: State, seat: int) -> list[int]:
    return [faction for faction in range(FACTIONS) if seat_of(state, faction) == seat]


def view(state: State) -> str:
    lines = [f"Game {state.games - state.games_left} of {state.games}: {headline(state)}"]
    lines += board_lines(state.board, int(state.width))
    for seat in range(state.players):
        held = [f"{FACTION_NAMES[faction]} ({LETTERS[faction]})" for faction in factions_of(state, seat)]
        lines.append(f"player_{seat}: {state.points[seat]} points, {' and '.join(held)}")
    return "\n".join(lines)


def describe(state: State) -> str:
    lines = []
    for game in range(games_played(state)):
        lines.append(f"Game {game + 1} went to the {FACTION_NAMES[state.winning_factions[game]]}.")
    return "\n".join([*lines, view(state)])


def role_results(states: np.ndarray) -> np.ndarray:
    """How many games each seat won and lost with each faction, in matches that were played out."""
    players, games = int(states["players"][0]), int(states["games"][0])
    results = np.zeros((len(states), players, FACTIONS, 2), np.int64)
    for game in range(games):
        for faction in range(FACTIONS):
            won = states["winning_factions"][:, game] == faction
            seat = (SIDES[players, faction] - game) % players
            results[:, seat, faction] += np.stack([won, ~won], axis=1)
    return results
