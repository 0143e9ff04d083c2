"""Who sits where in an episode with a learner. The single-seat views and training both draw seats here."""

import numpy as np

from dino_envs.engine.chance import first_above, mix
from dino_envs.engine.jit.compiling import inline_rule
from dino_envs.engine.jit.launcher import RowKernel

LEARNER = -1  # in place of an agent's index: whoever steps the games moves there


@inline_rule
def draw_seats(
    seats: np.ndarray, key: int, learner_seat: int, weights: np.ndarray, is_mixed: bool | np.bool_
) -> None:
    """Fill `seats` with opponents' indexes, by their cumulative whole-number `weights`.

    If the table `is_mixed`, each seat draws its own. Otherwise one opponent holds them all.
    """
    for seat in range(len(seats)):
        ticket = mix(key, seat if is_mixed else 0) % weights[len(weights) - 1]
        seats[seat] = first_above(weights, ticket)
    seats[learner_seat] = LEARNER


@inline_rule
def _draw_row(
    row: int,
    seats: np.ndarray,
    keys: np.ndarray,
    learner_seats: np.ndarray,
    weights: np.ndarray,
    is_mixed: bool,
) -> None:
    draw_seats(seats[row], keys[row], learner_seats[row], weights, is_mixed)


seats_kernel = RowKernel("the drawing of seats", _draw_row)
