"""Environments in chosen positions."""

from support import DOMINANCE, GIGANTOSAURUS

import dino_envs
from dino_envs.games.dominance.text import LETTERS

END, ROLL, CLOCKWISE, ANTICLOCKWISE, CLIMB_ON, CLIMB_OFF, FLIP_0, FLIP_1, HIDE_0, HIDE_1 = range(10)
MINE, THEIRS, SPARE, BULLY = 0, 6, 12, -1  # with books 0 and 1; adding 1 gives another of the kind


def position(picture, mover, tiles_left=1, **options):
    """An environment with the rows of `picture` at the top left, and `mover` (P, C, T or W) to place."""
    env = dino_envs.make(DOMINANCE, **{"players": 4, "match": False, "reward": "points"} | options)
    env.reset(seed=0)
    state = env.live.states[0]
    for row, cells in enumerate(picture.split()):
        for column, letter in enumerate(cells):
            if letter != ".":
                state.board[LETTERS.index(letter), row] |= 1 << column
                state.board[4, row] ^= 1 << column
    state.faction = state.player = LETTERS.index(mover)
    state.tiles_left = tiles_left
    env._show()
    env.agent_selection = env._mover = f"player_{state.player}"
    return env


def table(rolls, *actions, tokens=None, **options):
    """An environment after `actions`. `tokens` gives the pairs on some spaces; the rest follow in order."""
    lair, fixed = options.get("lair", 8), tokens or {}
    rest = [*range(23, -1, -1), *[BULLY] * 4]
    for pair in fixed.values():
        for token in pair:
            rest.remove(token)
    laid = [
        token
        for space in range(1, 16)
        if space != lair
        for token in fixed.get(space) or (rest.pop(0), rest.pop(0))
    ]
    env = dino_envs.make(GIGANTOSAURUS, on_illegal="raise", **options)
    env.reset(seed=0, options={"setup": {"tokens": laid, "books": [0, 1], "rolls": rolls}})
    for action in actions:
        env.step(action)
    return env
