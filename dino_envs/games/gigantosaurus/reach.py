"""How soon each die can land on a space, on foot or riding: tables for the features `v1`.

A reach is a discount to the power of the turns that the best play takes, with no bullies in the way. Slow
dice get a milder discount, so that all dice look alike. Arrays are by number of players, then by die.
"""

import numpy as np

from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.games.gigantosaurus.rules import DICE, FACES, SPACES, STRIDE

FULL = 128  # what stands for 1.0
DISCOUNT = 0.8  # for each roll that moves a player, counting his face as half of one
SWEEPS = 14  # of value iteration
STEPS = (1, 2, 3)
OWN_SPACE, HIS_SPACE = 2, 3  # the last two axes of a reach, during the iteration

_COUNTS = np.array([[die.count(face) for face in range(4)] for die in DICE])  # of each face, by die
_SPACES = np.arange(SPACES)


def _moved(reach: np.ndarray, steps: int, axis: int) -> np.ndarray:
    """The reach after the player, or he, has gone `steps` clockwise."""
    return np.roll(reach, -steps, axis)


def _with_him(reach: np.ndarray) -> np.ndarray:
    """The reach where the player starts from his space, shaped like the reach of a rider."""
    return reach[:, :, None, _SPACES, _SPACES]


def _after_rivals(reach: np.ndarray, his_odds: np.ndarray) -> np.ndarray:
    """Each rival's roll may move him on. Row 0 has one rival, and each later row one more."""
    for row in range(MAX_PLAYERS - 1):
        reach[row:] += his_odds * (_moved(reach[row:], STRIDE, HIS_SPACE) - reach[row:])
    return reach


def _to_space_zero() -> tuple[np.ndarray, np.ndarray]:
    """The reach of space 0 at the end of a turn: on foot, by own space and his, and riding, by his."""
    his_odds, *footprint_odds = (_COUNTS / FACES).T.astype(np.float32)[:, :, None, None]
    discount = 1 - (1 - DISCOUNT) * (1 - his_odds / 2)  # for one turn
    on_foot = np.zeros((MAX_PLAYERS - 1, len(DICE), SPACES, SPACES), np.float32)
    riding = on_foot[:, :, :1].copy()
    he_is_past = (_SPACES - _SPACES[:, None]) % SPACES  # the player, by so many spaces
    for _ in range(SWEEPS):
        # The best that can be made of each situation within a turn.
        may_climb_on = np.maximum(on_foot, riding * (he_is_past == 0))
        landed = np.where(_SPACES[:, None] == 0, np.float32(1), may_climb_on)
        he_has_moved = np.maximum(on_foot, riding * (he_is_past < STRIDE))
        may_climb_off = np.maximum(riding, _with_him(landed))

        # Their mean over the faces of the die, first his and then the footprints.
        rolling_on_foot = his_odds * _moved(he_has_moved, STRIDE, HIS_SPACE)
        rolling_as_rider = his_odds * _moved(may_climb_off, STRIDE, HIS_SPACE)
        for steps, odds in zip(STEPS, footprint_odds):
            walked = np.maximum(_moved(landed, steps, OWN_SPACE), _moved(landed, -steps, OWN_SPACE))
            rolling_on_foot += odds * np.maximum(may_climb_on, walked)
            rolling_as_rider += odds * np.maximum(may_climb_off, _with_him(walked))

        on_foot = discount * _after_rivals(rolling_on_foot, his_odds)
        riding = discount * _after_rivals(np.maximum(riding, rolling_as_rider), his_odds)
    return on_foot, riding[:, :, 0]


def _as_int8(table: np.ndarray) -> np.ndarray:
    return np.minimum(np.floor(FULL * table + 0.5), FULL - 1).astype(np.int8, order="C")


_on_foot, _riding = _to_space_zero()
# Turned from the target's point of view to the player's. ON_FOOT is by how far clockwise he stands, and
# both are then by how far clockwise the target lies.
ON_FOOT = _as_int8(_on_foot[:, :, -_SPACES, (_SPACES[:, None] - _SPACES) % SPACES])
RIDING = _as_int8(_riding[:, :, -_SPACES])
# What is left of a reach past one face-up bully, which only a roll of two or three can clear.
_share_that_clears = _COUNTS[:, 2:].sum(axis=1) / _COUNTS[:, 1:].sum(axis=1)
PAST_A_BULLY = _as_int8(0.25 + 0.65 * np.sqrt(_share_that_clears))
# What is left of a reach by the steps taken, once they are more than half of the ring.
THE_LONG_WAY = _as_int8(0.75 ** np.maximum(_SPACES - SPACES // 2, 0))
# A die's row in these tables, by how many ones, twos and threes it has.
DIE_ROWS = np.zeros((FACES + 1,) * 3, np.int16)
DIE_ROWS[tuple(_COUNTS[:, 1:].T)] = range(len(DICE))
