"""Fossil hunt, for three or four: dig at one of four sites. The first to find three fossils wins."""

from typing import Literal

import numpy as np

from dino_envs import TERMINATED, GameSpec, Layout, Options, Symmetries, Track, below, rule, state_dtype

SITES, NEEDED = 4, 3


class HuntOptions(Options):
    players: Literal[3, 4] = 3


def layout(options):
    turns = np.array([np.roll(np.arange(SITES), turn) for turn in range(SITES)])
    return Layout(
        actions=SITES, observation_high=np.ones(SITES, np.int8), symmetries=Symmetries(turns, turns)
    )


@rule
def next_site(site):
    return (site + 1) % SITES


def start(state, generator):
    state.fossil = below(generator, SITES)


def legal(state, mask):
    mask[:] = 1


def play(state, action):
    if action == state.fossil:
        state.points[state.player] += 1
        state.fossil = next_site(state.fossil)
    state.digs += 1
    if state.points[state.player] == NEEDED or state.digs == 100:
        state.status, state.winners = TERMINATED, 1 << state.player
    state.player = (state.player + 1) % state.players


def observe(state, seat, observation):
    observation[state.fossil] = 1


def restore(state, seat, observation):
    state.fossil, state.player = observation.argmax(), seat


def half_blind(state, memory, generator):
    return state.fossil if below(generator, 2) else 0


def picture(state):
    from dino_envs import Canvas

    canvas = Canvas(40 * SITES, 40)
    canvas.disc((20 + 40 * state.fossil, 20), 15, "#e9b21c")
    return canvas


SPEC = GameSpec(
    "fossil-hunt-v0",
    state_dtype(("fossil", np.int16), ("digs", np.int16)),
    layout,
    start,
    legal,
    play,
    observe,
    restore,
    options=HuntOptions,
    scripts={"half-blind-v0": half_blind},
    picture=picture,
)
TRACK = Track("fossil-hunt-3p-v0", "fossil-hunt-v0", {}, ["random", "half-blind"], episodes=50, seed=1)
