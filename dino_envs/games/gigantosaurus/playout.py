"""Gigantosaurus's advice to tree search."""

import numpy as np

from dino_envs.engine.chance import below
from dino_envs.engine.contract import RUNNING, TERMINATED, State
from dino_envs.engine.jit.compiling import rule
from dino_envs.games.gigantosaurus.greedy import greedy_choice
from dino_envs.games.gigantosaurus.rules import ACTIONS, FACES, legal_actions, play, resolve

GREEDY_WEIGHT = 2  # added to the 1 of a legal action, for each side of the coin on which greedy takes it
MAX_STEPS = 300  # longer races are rare, and count as ties


@rule
def hints(state: State, weights: np.ndarray) -> None:
    actions = legal_actions(state)
    for action in range(ACTIONS):
        weights[action] = (actions >> action) & 1
    for coin in range(2):
        weights[greedy_choice(state, coin)] += GREEDY_WEIGHT


@rule
def playout(state: State, generator: np.ndarray, shares: np.ndarray) -> None:
    """Everyone plays as `greedy` does."""
    for _ in range(MAX_STEPS):
        if state.status != RUNNING:
            break
        play(state, greedy_choice(state, below(generator, 2)))
        if state.chance:
            resolve(state, below(generator, FACES))
    for seat in range(state.players):
        if state.status == TERMINATED:
            shares[seat] = (state.winners >> seat) & 1
        else:
            shares[seat] = 1 / state.players
