"""Egg race: take one to three eggs in turn. Whoever takes the last one wins."""

import numpy as np

from dino_envs import TERMINATED, GameSpec, Layout, below, register_game, state_dtype

EGGS = 13


def layout(options):
    """There are 3 actions. The observation has 14 entries, each of which is at most 1."""
    return Layout(actions=3, observation_high=np.ones(EGGS + 1, np.int8))


def start(state, generator):
    state.eggs = EGGS - below(generator, 4)  # below draws 0, 1, 2 or 3


def legal(state, mask):
    mask[: min(state.eggs, 3)] = 1


def play(state, action):
    state.eggs -= action + 1
    if state.eggs == 0:
        state.status = TERMINATED
        state.winners = 1 << state.player  # one bit for each winning seat
    state.player = (state.player + 1) % state.players


def observe(state, seat, observation):
    observation[state.eggs] = 1


def restore(state, seat, observation):
    state.eggs = observation.argmax()
    state.player = seat


register_game(
    GameSpec("egg-race-v0", state_dtype(("eggs", np.int16)), layout, start, legal, play, observe, restore)
)
