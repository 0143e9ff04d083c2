"""How soon each die can land on a space, on foot or riding: tables for the features `v1`.

A reach is a discount to the power of the turns that the best play takes, with no bullies in the way. Slow
dice get a milder discount, so that all dice look alike. Arrays are by number of players, then by die.
"""

import numpy as np

from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.games.gigantosaurus.rules import DICE, FACES, SPACES, STRIDE

FULL = 128  # what stands for 1.0
DISCOUNT = 0.8  # for each roll that moves a player, counting his face as half of one
SWEEPS = 14
STEPS = (1, 2, 3)

_COUNTS = np.array([[die.count(face) for face in range(4)] for die in DICE])
_SPACES = np.arange(SPACES)


def _moved(reach: np.ndarray, steps: int, axis: int) -> np.ndarray:
    return np.roll(reach, -steps, axis)


def _after_rivals(reach: np.ndarray, his: np.ndarray, axis: int) -> np.ndarray:
    """Each rival's roll may move him on. Row 0 has one rival, and each later row one more."""
    for row in range(MAX_PLAYERS - 1):
        reach[row:] += his * (_moved(reach[row:], STRIDE, axis) - reach[row:])
    return reach


def _to_space_zero() -> tuple[np.ndarray, np.ndarray]:
    """Value iteration, at the end of a turn: on foot by own space and his, and riding by his."""
    his, *footprints = (_COUNTS / FACES).T.astype(np.float32)[:, :, None, None]
    a_turn = 1 - (1 - DISCOUNT) * (1 - his / 2)
    on_foot = np.zeros((MAX_PLAYERS - 1, len(DICE), SPACES, SPACES), np.float32)
    riding = on_foot[:, :, :1].copy()
    behind = (_SPACES - _SPACES[:, None]) % SPACES  # how far he is past a player
    for _ in range(SWEEPS):
        may_climb = np.maximum(on_foot, riding * (behind == 0))
        landing = np.where(_SPACES[:, None] == 0, np.float32(1), may_climb)
        standing = his * _moved(np.maximum(on_foot, riding * (behind < STRIDE)), STRIDE, 3)
        on_or_off = np.maximum(riding, landing[:, :, None, _SPACES, _SPACES])
        rolling = his * _moved(on_or_off, STRIDE, 3)
        for steps, odds in zip(STEPS, footprints):
            walked = np.maximum(_moved(landing, steps, 2), _moved(landing, -steps, 2))
            standing += odds * np.maximum(may_climb, walked)
            rolling += odds * np.maximum(on_or_off, walked[:, :, None, _SPACES, _SPACES])
        on_foot = a_turn * _after_rivals(standing, his, 3)
        riding = a_turn * _after_rivals(np.maximum(riding, rolling), his, 3)
    return on_foot, riding[:, :, 0]


def _whole(table: np.ndarray) -> np.ndarray:
    return np.minimum(np.floor(FULL * table + 0.5), FULL - 1).astype(np.int8, order="C")


_on_foot, _riding = _to_space_zero()
# By how far clockwise he stands, and then the space lies.
ON_FOOT = _whole(_on_foot[:, :, -_SPACES, (_SPACES[:, None] - _SPACES) % SPACES])
RIDING = _whole(_riding[:, :, -_SPACES])
# What is left of a reach past one face-up bully, which only a roll of two or three can clear.
PAST_A_BULLY = _whole(0.25 + 0.65 * np.sqrt(_COUNTS[:, 2:].sum(axis=1) / _COUNTS[:, 1:].sum(axis=1)))
THE_LONG_WAY = _whole(0.75 ** np.maximum(_SPACES - SPACES // 2, 0))  # the same, by the steps round the ring
# A die's row in these tables, by how many ones, twos and threes it has.
DIE_ROWS = np.zeros((FACES + 1,) * 3, np.int16)
DIE_ROWS[tuple(_COUNTS[:, 1:].T)] = range(len(DICE))
