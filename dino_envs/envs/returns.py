"""Returns and advantages for each seat, from the steps of a batch.

A player may move several times in a row, and there may be four of them, so flipping a sign at each
step is wrong. An action earns all that its seat receives until that seat's next action.
"""

from typing import Any, NamedTuple

import numpy as np

from dino_envs.common.errors import UserError, real_number
from dino_envs.engine.game import as_array


class Credit(NamedTuple):
    """Arrays of shape (T, N), each for the seat that acted at that step."""

    advantages: np.ndarray
    returns: np.ndarray
    valid: np.ndarray  # False where the steps stop before it is known what the action led to


def _numbers(what: str, given: Any, shape: tuple[int, ...] | None = None, used: Any = ...) -> np.ndarray:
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
    array = _numbers(what, given, shape)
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
    """Generalised advantage estimation along each seat's own actions, discounting once an action.

    `player` (T, N) is who acted, and `values` (T, N) that seat's estimate before it did. `rewards`
    (T, N, players), `terminated` and `truncated` (T, N) are what the step returned. `last_values`
    (N, players) estimates the positions after the last step, and `final_values` (T, N, players) those
    at which episodes were truncated. Without them, a seat's last action before such a cut only lends
    its value to earlier ones, and is not `valid`. Without `values`, returns are plain sums of rewards,
    valid only in episodes that ended.
    """
    player, gamma = as_array("player", player), real_number("gamma", gamma, 0, 1)
    gae_lambda, rewards = real_number("gae_lambda", gae_lambda, 0, 1), _numbers("rewards", rewards)
    if player.ndim != 2 or rewards.shape[:-1] != player.shape:
        raise UserError("rewards must have shape (T, N, players), and the other arrays (T, N)")
    steps, rows, players = rewards.shape
    if player.dtype.kind not in "iu" or ((player < 0) | (player >= players)).any():
        raise UserError(f"player must hold seats from 0 to {players - 1}")
    terminated, truncated = (
        _flags("terminated", terminated, player.shape),
        _flags("truncated", truncated, player.shape),
    )
    estimates = (
        np.zeros(player.shape, np.float32) if values is None else _numbers("values", values, player.shape)
    )
    if last_values is not None:
        last_values = _numbers("last_values", last_values, (rows, players))
    if final_values is not None:  # only those of truncated steps are read, so the others may hold anything
        final_values = _numbers("final_values", final_values, rewards.shape, used=truncated & ~terminated)

    # For each seat, looking ahead: rewards until its next action, and that action's value and advantage.
    earned, next_value, next_advantage = np.zeros((3, rows, players), np.float32)
    known = np.full((rows, players), last_values is not None)
    if last_values is not None:
        next_value[:] = last_values
    credit = Credit(np.zeros_like(estimates), np.zeros_like(estimates), np.zeros(player.shape, bool))
    every_row = np.arange(rows)
    for step in reversed(range(steps)):
        ended, cut = terminated[step] | truncated[step], truncated[step] & ~terminated[step]
        earned[ended] = next_value[ended] = next_advantage[ended] = 0
        known[ended] = True
        if final_values is not None:
            next_value[cut] = final_values[step, cut]
        elif values is not None:
            known[cut] = False
        earned += rewards[step]
        mover = every_row, player[step]
        target = earned[mover] + gamma * (next_value[mover] + gae_lambda * next_advantage[mover])
        credit.valid[step] = known[mover]
        credit.advantages[step] = np.where(known[mover], target - estimates[step], 0)
        earned[mover], next_value[mover], next_advantage[mover] = 0, estimates[step], credit.advantages[step]
        known[mover] |= values is not None
    credit.returns[:] = credit.advantages + estimates
    return credit
