"""A game with secrets: each of two players has a number, and scores by guessing the other's."""

import numpy as np

from dino_envs import TERMINATED, GameSpec, Layout, below, register_game, state_dtype

NUMBERS = 3


def layout(options):
    return Layout(actions=NUMBERS, observation_high=np.array([NUMBERS - 1, 1, 1], np.int8))


def start(state, generator):
    for seat in range(2):
        state.numbers[seat] = below(generator, NUMBERS)


def legal(state, mask):
    mask[:] = 1


def play(state, action):
    state.winners |= int(action == state.numbers[1 - state.player]) << state.player
    if state.guesses == 1:
        state.status = TERMINATED
    state.guesses += 1
    state.player = 1 - state.player


def observe(state, seat, observation):
    observation[0] = state.numbers[seat]
    observation[1] = state.guesses > 0
    observation[2] = state.player == seat


def restore(state, seat, observation):
    state.numbers[seat], state.guesses = observation[0], observation[1]
    state.player = seat if observation[2] else 1 - seat


def guess(state, seat, generator):
    state.numbers[1 - seat] = below(generator, NUMBERS)


DTYPE = state_dtype(("numbers", np.int16, 2), ("guesses", np.int16))
SPEC = GameSpec("secret-number-v0", DTYPE, layout, start, legal, play, observe, restore, guess=guess)
register_game(SPEC)
