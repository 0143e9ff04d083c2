"""Read opponents: one agent, a list, a list of (agent, weight) pairs, or a dict of weights."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dino_envs.common.errors import UserError, brief, real_number

MAX_OPPONENTS = 1000
WHOLE_WEIGHT = 2**40  # what weights add up to, as the whole numbers that a kernel draws from


def parse_opponents(opponents: Any) -> list[tuple[Any, float]]:
    """Return each agent, as it was given, with its weight. At least one weight is above 0."""
    pairs: list[Any]
    if isinstance(opponents, Mapping) and not hasattr(opponents, "act"):
        pairs = list(opponents.items())
    elif isinstance(opponents, list | tuple):
        pairs = [
            each if isinstance(each, list | tuple) and len(each) == 2 else (each, 1) for each in opponents
        ]
    else:
        pairs = [(opponents, 1)]
    if len(pairs) > MAX_OPPONENTS:
        raise UserError(f"a mixture has at most {MAX_OPPONENTS:,} agents, not {len(pairs):,}")
    weighted = [(agent, real_number(f"the weight of {brief(agent)}", weight, 0)) for agent, weight in pairs]
    if any(agent is None for agent, _ in weighted):
        raise UserError("an opponent should be a name, an agent or a policy, not None")
    if not any(weight for _, weight in weighted):
        raise UserError(f"at least one agent should have a weight above 0, not {brief(opponents)}")
    return weighted


def cumulative_weights(weights: Sequence[float] | np.ndarray) -> np.ndarray:
    """Return the running totals of `weights` along their last axis, as whole numbers for `draw_seats`."""
    odds = np.asarray(weights, float)
    odds = odds / odds.max(axis=-1, keepdims=True)  # so that their sum cannot overflow
    return np.ceil(WHOLE_WEIGHT * odds / odds.sum(axis=-1, keepdims=True)).astype(np.int64).cumsum(axis=-1)
