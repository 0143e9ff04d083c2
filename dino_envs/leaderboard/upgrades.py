"""The intervals of releases 0.1.0 and 0.2.0, which `verify` still needs for the results that they stored.

Nothing new is estimated with them: on few deals they are too narrow. Any change here, even to the order of
the random draws, would make those results fail.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from dino_envs.arena.stats.intervals import PSEUDO_COUNT, Interval
from dino_envs.arena.stats.ratings import (
    ANCHOR_RATING,
    ELO,
    Tallies,
    by_agent,
    fit_strengths,
    pseudo_counts_by_seat,
)

REPLICATES = 2000
_DRAWN_TOGETHER = 100


def _interval(samples: np.ndarray) -> Interval:
    """Return the interval of samples of which the first is the estimate, and the rest its replicates."""
    low, high = np.percentile(samples[1:], [2.5, 97.5])
    return Interval(float(samples[0]), float(min(low, samples[0])), float(max(high, samples[0])))


def _scores(tallies: Tallies, wins: np.ndarray) -> np.ndarray:
    """Return the scores, (batch, agents), from `wins` (batch, tables, seats)."""
    is_at_table = np.eye(tallies.agents)[tallies.tables].max(axis=1)
    return by_agent(tallies.tables, wins, tallies.agents) / (wins.sum(axis=2) @ is_at_table)


class BootstrapEstimates:
    """Estimates from resampling whole deals and redrawing the pseudo-counts.

    In an evaluation, entry i is agent i.
    """

    def __init__(
        self, tallies: Tallies, entries: Sequence[list[int]], anchor: int | None, copies: Mapping[int, int]
    ) -> None:
        tables, agents, deals = tallies.tables, tallies.agents, len(tallies.by_deal)
        pseudo_counts = pseudo_counts_by_seat(tallies)
        strengths = [fit_strengths(tables, (tallies.wins + pseudo_counts)[None], agents)]
        scores = [_scores(tallies, tallies.wins[None])]

        generator = np.random.default_rng(0)
        # The agents take their draws in the order of their strength, so the order of entry changes nothing.
        rank = np.argsort(np.argsort(strengths[0][0].round(6), kind="stable"))
        for _ in range(REPLICATES // _DRAWN_TOGETHER):
            times_drawn = generator.multinomial(deals, np.full(deals, 1 / deals), _DRAWN_TOGETHER)
            redrawn = generator.gamma(PSEUDO_COUNT, 1 / PSEUDO_COUNT, (_DRAWN_TOGETHER, agents))
            pseudo_factors = np.maximum(redrawn[:, rank], 1e-4)
            wins = (
                np.tensordot(times_drawn, tallies.by_deal, axes=1) + pseudo_factors[:, tables] * pseudo_counts
            )
            strengths.append(fit_strengths(tables, wins, agents, strengths[0]))
            scores.append(_scores(tallies, wins))

        ratings = ELO * np.concatenate(strengths)
        origin = ratings.mean(axis=1) if anchor is None else ratings[:, anchor]
        self._ratings = ratings + (ANCHOR_RATING - origin)[:, None]
        self._scores = np.concatenate(scores).clip(0, 1)

    def score(self, entry: int) -> Interval:
        return _interval(self._scores[:, entry])

    def rating(self, entry: int) -> Interval:
        return _interval(self._ratings[:, entry])

    def gap(self, first: int, second: int) -> Interval:
        return _interval(self._ratings[:, first] - self._ratings[:, second])

    def seed_margin(self, first: int, second: int) -> float:
        return 0.0  # an evaluation has one seed of each agent
