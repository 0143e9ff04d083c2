"""The matrix of head-to-head scores: its intervals, and its Nash equilibrium."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dino_envs.arena.stats.intervals import Interval, seeds_margin, share_interval

_FINAL_SHARPNESS = 1e6
_NEWTON_STEPS = 50


class _LabelledScores(NamedTuple):
    """The part of `Payoffs` that unpacks as a tuple."""

    scores: np.ndarray
    rows: list[str]
    columns: list[str]


class Payoffs(_LabelledScores):
    """The head-to-head scores of n entries, as `Result.payoffs` returns them.

    It unpacks to `scores, rows, columns`, so `pandas.DataFrame(*payoffs)` gives a labelled table.

    Attributes:
        scores: The score of the row's entry against the column's, `(n, n)`. It is 0.5 on the diagonal, and
            NaN where two entries never met.
        rows: The name of each row's entry.
        columns: The name of each column's entry.
        low: The lower end of each score's 95% confidence interval, `(n, n)`.
        high: The upper end of each score's 95% confidence interval, `(n, n)`.
    """

    low: np.ndarray
    high: np.ndarray


def _share_a_seat(shares: np.ndarray, is_own: np.ndarray) -> np.ndarray:
    return (shares * is_own).sum(axis=1) / is_own.sum(axis=1)


def _payoff(
    lineups: np.ndarray, shares: np.ndarray, deals: np.ndarray, pair: Sequence[Sequence[int]]
) -> Interval | None:
    """Estimate one entry's score against another. Returns None if neither won anything where they met."""
    own, others = (_share_a_seat(shares, np.isin(lineups, seeds)) for seeds in pair)
    total = float((own + others).sum())
    if total <= 1e-9:
        return None
    payoff = float(np.clip(own.sum() / total, 0, 1))
    pulls = (own - payoff * (own + others)) / total
    pulls_of_deals = np.bincount(np.unique(deals, return_inverse=True)[1], pulls)
    margins = []
    for seeds in pair:
        pulls_of_seeds = [pulls[(lineups == seed).any(axis=1)].sum() for seed in seeds]
        margins.append(seeds_margin(np.array(pulls_of_seeds)))
    return share_interval(
        payoff,
        episodes=total,
        deals=len(pulls_of_deals),
        measured_variance=float(np.sum(pulls_of_deals**2)),
        unmeasured_part=1 / len(pulls_of_deals),
        seed_margin=math.hypot(*margins),
    )


def payoff_intervals(
    lineups: np.ndarray,
    shares: np.ndarray,
    deals: np.ndarray,
    entries: Sequence[list[int]],
    copies: Mapping[int, int],
) -> np.ndarray:
    """Return the ends of each head-to-head score's interval, (2, n, n).

    Each of `entries` is a list of agents. The ends are NaN where two never met.

    `copies` maps each seed that only repeats another seed of its method to that one.
    """
    originals = np.array([copies.get(agent, agent) for agent in range(lineups.max() + 1)])
    lineups = originals[lineups]
    seeds = [sorted(set(originals[agents].tolist())) for agents in entries]
    ends = np.full((2, len(entries), len(entries)), np.nan)
    for entry in range(len(entries)):
        own_episodes = np.flatnonzero(np.isin(lineups, seeds[entry]).any(axis=1))
        own_lineups = lineups[own_episodes]
        for other in range(entry + 1, len(entries)):
            met = own_episodes[np.isin(own_lineups, seeds[other]).any(axis=1)]
            if payoff := _payoff(lineups[met], shares[met], deals[met], (seeds[entry], seeds[other])):
                ends[:, entry, other] = payoff.low, payoff.high
                ends[:, other, entry] = 1 - payoff.high, 1 - payoff.low
    return ends


def _softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max())
    return odds / odds.sum()


def nash_weights(scores: np.ndarray) -> np.ndarray:
    """The mixture that no row of `scores` beats, and among such the most even (Balduzzi and others, 2018).

    It is the limit of the logit equilibrium p = softmax(sharpness * advantages @ p) as the sharpness grows.
    Newton's method follows that equilibrium from the uniform mixture.
    """
    advantages = (scores - scores.T) / 2
    logits = np.zeros(len(scores))
    for sharpness in np.geomspace(1, _FINAL_SHARPNESS, 80):
        for _ in range(_NEWTON_STEPS):
            weights = _softmax(logits)
            error = logits - sharpness * advantages @ weights
            if np.abs(error).max() < 1e-7:
                break
            softmax_slope = np.diag(weights) - np.outer(weights, weights)
            logits -= np.linalg.solve(np.eye(len(scores)) - sharpness * advantages @ softmax_slope, error)
    return _softmax(logits)
