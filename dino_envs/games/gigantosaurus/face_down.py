"""The tokens that nobody has seen yet, as chance. A place is `2 * space + slot`."""

import numpy as np

from dino_envs.engine.contract import MAX_PLAYERS, FaceDown
from dino_envs.games.gigantosaurus.rules import FLIP, SLOTS, SPACES

PLACES = np.arange(SPACES * SLOTS)
# A seat's item has that seat's number as its face.
NOBODYS_ITEM, BULLY = MAX_PLAYERS, MAX_PLAYERS + 1
FACE_NAMES = (*(f"an item of player_{seat}" for seat in range(MAX_PLAYERS)), "nobody's item", "a bully")


def _marked(tokens: np.ndarray) -> np.ndarray:
    """From a set of tokens for each state to Booleans, (N, places)."""
    return (tokens[:, None] >> PLACES) & 1 == 1


def dealt(states: np.ndarray) -> np.ndarray:
    return _marked(states["face_down"])


def turned(states: np.ndarray, actions: np.ndarray) -> np.ndarray:
    slots = actions - FLIP
    spaces = states["spaces"][np.arange(len(states)), states["player"]].astype(np.int64)
    return np.where((slots >= 0) & (slots < SLOTS), SLOTS * spaces + slots, -1)


def faces(states: np.ndarray) -> np.ndarray:
    shown = np.where(_marked(states["bullies"]), BULLY, NOBODYS_ITEM)
    for seat in range(MAX_PLAYERS):
        items = states["items"][np.arange(len(states)), states["books"][:, seat]]
        shown[_marked(items * (seat < states["players"]))] = seat
    return shown


def _with_bits_swapped(tokens: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    they_differ = ((tokens >> first) ^ (tokens >> second)) & 1
    return tokens ^ (they_differ << first) ^ (they_differ << second)


def swapped(states: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    after = states.copy()
    after["bullies"] = _with_bits_swapped(states["bullies"], first, second)
    after["items"] = _with_bits_swapped(states["items"], first[:, None], second[:, None])
    return after


FACE_DOWN = FaceDown(FACE_NAMES, dealt, turned, faces, swapped)
