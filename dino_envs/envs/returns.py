"""Returns and advantages for each seat, from the steps of a batch.

A player may move several times in a row, and there may be four of them, so flipping a sign at each
step is wrong. An action earns all that its seat receives until that seat's next action.
"""

from typing import Any, NamedTuple

import numpy as np

from dino_envs.common.errors import UserError, real_number
from dino_envs.engine.game import as_array
from dino_envs.engine.jit.compiling import inline_rule
from dino_envs.engine.jit.launcher import RowKernel


class Credit(NamedTuple):
    """Arrays of shape (T, N), each for the seat that acted at that step."""

    advantages: Any
    returns: Any
    valid: Any  # False where the steps stop before it is known what the action led to


class Steps(NamedTuple):
    """The arguments of `seat_advantages`. One of the last two that was not given is empty."""

    player: Any
    rewards: Any
    terminated: Any
    truncated: Any
    values: Any
    last_values: Any
    final_values: Any


class Discounts(NamedTuple):
    gamma: np.float32
    gae_lambda: np.float32
    has_values: bool


@inline_rule
def _credit_seat(row: int, seat: int, steps: Steps, discounts: Discounts, credit: Credit) -> None:
    """GAE (Schulman and others, 2016, equation 16), backwards along one seat's actions."""
    gamma, gae_lambda, has_values = discounts
    has_final_values = len(steps.final_values) > 0
    # Looking ahead: the seat's rewards until its next action, and that action's value and advantage.
    earned = next_value = next_advantage = np.float32(0)
    is_known = len(steps.last_values) > 0
    if is_known:
        next_value = steps.last_values[row, seat]

    for step in range(len(steps.player) - 1, -1, -1):
        is_cut = steps.truncated[step, row] and not steps.terminated[step, row]
        if is_cut or steps.terminated[step, row]:
            earned = next_value = next_advantage = np.float32(0)
            if is_cut and has_final_values:
                next_value = steps.final_values[step, row, seat]
            is_known = not (is_cut and has_values and not has_final_values)
        earned += steps.rewards[step, row, seat]
        if steps.player[step, row] != seat:
            continue
        value = steps.values[step, row]
        target = earned + gamma * (next_value + gae_lambda * next_advantage)
        advantage = target - value if is_known else np.float32(0)
        credit.advantages[step, row] = advantage
        credit.returns[step, row] = advantage + value
        credit.valid[step, row] = is_known
        earned, next_value, next_advantage = np.float32(0), value, advantage
        is_known = is_known or has_values


@inline_rule
def _credit_row(row: int, steps: Steps, discounts: Discounts, credit: Credit) -> None:
    for seat in range(steps.rewards.shape[2]):
        _credit_seat(row, seat, steps, discounts, credit)


credit_kernel = RowKernel("returns and advantages", _credit_row)


def finite_numbers(
    what: str, given: Any, shape: tuple[int, ...] | None = None, used: Any = ...
) -> np.ndarray:
    array = as_array(what, given)
    if array.dtype.kind not in "biuf" or (shape is not None and array.ndim and array.shape != shape):
        raise UserError(
            f"{what} must be numbers{f' of shape {shape}' if shape else ''}, not {array.dtype} {array.shape}"
        )
    with np.errstate(over="ignore"):
        array = np.broadcast_to(array.astype(np.float32, copy=False), shape or array.shape)
    if not np.isfinite(array[used]).all():
        raise UserError(f"{what} must be finite, and holds NaN or an infinity")
    return array


def _flags(what: str, given: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = finite_numbers(what, given, shape)
    if ((array != 0) & (array != 1)).any():
        raise UserError(f"{what} must hold True or False")
    return array != 0


def seat_advantages(
    player: Any,
    rewards: Any,
    terminated: Any,
    truncated: Any,
    values: Any = None,
    *,
    gamma: float = 1.0,
    gae_lambda: float = 1.0,
    last_values: Any = None,
    final_values: Any = None,
) -> Credit:
    """Compute returns and generalised advantage estimates (GAE) along each seat's own actions.

    An action earns every reward that its seat receives until that seat acts again, including an ending on
    another seat's move. The discount is applied once for each of the seat's actions. The arrays cover T steps
    of N games.

    Train only where `valid` is true. A seat's last action before the steps stop, or before its episode is
    truncated, is valid only if `last_values` or `final_values` gives a value to bootstrap from. The seat's
    earlier actions still bootstrap from that last action's value.

    Args:
        player: The seat that acted at each step, integers `(T, N)`.
        rewards: What each step paid each seat, `(T, N, players)`.
        terminated: Whether each step terminated its episode, `(T, N)`.
        truncated: Whether each step truncated its episode, `(T, N)`.
        values: The acting seat's value estimate before each step, `(T, N)`. Without values, the returns are
            sums of rewards, and are valid only in episodes that ended.
        gamma: The discount factor, from 0 to 1.
        gae_lambda: GAE's trade-off between bias and variance, from 0 to 1.
        last_values: Each seat's value of the position after the last step, `(N, players)`.
        final_values: Each seat's value of the position in which an episode was truncated, `(T, N, players)`.
            The entries of other steps are not read.

    Returns:
        A named tuple of `advantages` (float32), `returns` (float32) and `valid` (bool), each `(T, N)` and for
        the seat that acted.

    Raises:
        UserError: If an array has the wrong shape, or holds a number that is not finite.
    """
    player, gamma = as_array("player", player), real_number("gamma", gamma, 0, 1)
    gae_lambda, rewards = real_number("gae_lambda", gae_lambda, 0, 1), finite_numbers("rewards", rewards)
    if player.ndim != 2 or rewards.shape[:-1] != player.shape:
        raise UserError("rewards must have shape (T, N, players), and the other arrays (T, N)")
    steps, rows, players = rewards.shape
    if player.dtype.kind not in "iu" or ((player < 0) | (player >= players)).any():
        raise UserError(f"player must hold seats from 0 to {players - 1}")
    terminated = _flags("terminated", terminated, player.shape)
    truncated = _flags("truncated", truncated, player.shape)
    discounts = Discounts(np.float32(gamma), np.float32(gae_lambda), values is not None)
    values = finite_numbers("values", 0 if values is None else values, player.shape)
    if last_values is None:
        last_values = np.zeros((0, 0), np.float32)
    else:
        last_values = finite_numbers("last_values", last_values, (rows, players))
    if final_values is None:
        final_values = np.zeros((0, 0, 0), np.float32)
    else:  # only those of truncated steps are read, so the others may hold anything
        final_values = finite_numbers(
            "final_values", final_values, rewards.shape, used=truncated & ~terminated
        )

    arrays = (player.astype(np.int64), rewards, terminated, truncated, values, last_values, final_values)
    plain_arrays = (np.require(array, requirements=["C", "W"]) for array in arrays)
    credit = Credit(*(np.empty((steps, rows), dtype) for dtype in (np.float32, np.float32, bool)))
    credit_kernel(rows, Steps(*plain_arrays), discounts, credit)
    return credit
