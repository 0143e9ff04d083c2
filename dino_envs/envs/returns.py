"""Returns and advantages for each seat, from the steps of a batch.

A player may move several times in a row, and there may be four of them, so flipping a sign at each
step is wrong. An action earns all that its seat receives until that seat's next action.
"""

from typing import Any, NamedTuple

import numpy as np

from dino_envs.common.errors import UserError, real_number
from dino_envs.engine.game import as_array
from dino_envs.engine.jit.compiling import kernel


class Credit(NamedTuple):
    """Arrays of shape (T, N), each for the seat that acted at that step."""

    advantages: np.ndarray
    returns: np.ndarray
    valid: np.ndarray  # False where the steps stop before it is known what the action led to


def _assign_credit(
    player: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    values: np.ndarray,
    last_values: np.ndarray,
    final_values: np.ndarray,
    has_values: bool,
    gamma: float,
    gae_lambda: float,
    ahead: np.ndarray,
    advantages: np.ndarray,
    returns: np.ndarray,
    valid: np.ndarray,
) -> None:
    """GAE (Schulman and others, 2016, equation 16), backwards in each row. An empty array was not given."""
    # For each seat, looking ahead: rewards until its next action, and that action's value and advantage.
    earned, next_value, next_advantage, known = ahead[0], ahead[1], ahead[2], ahead[3]
    steps, rows, players = rewards.shape
    for row in range(rows):
        for seat in range(players):
            earned[seat] = next_advantage[seat] = 0
            next_value[seat], known[seat] = (
                last_values[row, seat] if len(last_values) else 0,
                len(last_values) > 0,
            )
        for step in range(steps - 1, -1, -1):
            is_cut = truncated[step, row] and not terminated[step, row]
            for seat in range(players):
                if is_cut or terminated[step, row]:
                    earned[seat] = next_advantage[seat] = 0
                    next_value[seat] = final_values[step, row, seat] if is_cut and len(final_values) else 0
                    known[seat] = not (is_cut and has_values and len(final_values) == 0)
                earned[seat] += rewards[step, row, seat]
            mover, value = player[step, row], values[step, row]
            target = earned[mover] + gamma * (next_value[mover] + gae_lambda * next_advantage[mover])
            valid[step, row] = known[mover] != 0
            advantages[step, row] = target - value if known[mover] else 0
            returns[step, row] = advantages[step, row] + value
            earned[mover], next_value[mover], next_advantage[mover] = 0, value, advantages[step, row]
            known[mover] = has_values or known[mover] != 0


_credit_kernel = kernel(_assign_credit, "returns and advantages")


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
    valid only in episodes that ended. `gamma` is the discount and `gae_lambda` GAE's. Returns `advantages`,
    `returns` and `valid`, each (T, N). Arrays of other shapes are a `UserError`.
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

    credit = Credit(*(np.empty((steps, rows), dtype) for dtype in (np.float32, np.float32, bool)))
    inputs = (player.astype(np.int64), rewards, terminated, truncated, estimates)
    ends = (
        np.zeros((0,) * rank, np.float32) if given is None else given
        for given, rank in ((last_values, 2), (final_values, 3))
    )
    arrays = [np.require(array, requirements=["C", "W"]) for array in (*inputs, *ends)]
    ahead = np.empty((4, players), np.float32)
    _credit_kernel(*arrays, values is not None, np.float32(gamma), np.float32(gae_lambda), ahead, *credit)  # type: ignore[call-arg]
    return credit
