"""Intervals for two agents that hold however often one looks, so that a tournament may stop at any time.

They are confidence sequences by betting (Waudby-Smith and Ramdas, 2024). Against each score that might be the
true one, a gambler bets on every round. At the true score the bets are fair, so by Ville's inequality his
wealth ever grows fortyfold with a probability of at most 1 in 40. One bets on more, and another on less.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dino_envs.arena import seating
from dino_envs.arena.stats.intervals import CONFIDENCE, Interval
from dino_envs.arena.stats.ratings import ANCHOR_RATING, ELO, Estimates, Tallies, estimate

SEQUENTIAL_METHOD = "betting"  # what a result's file calls these intervals
STAKES = np.array([0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9])  # he splits his wealth evenly between these
# A round's score with the luck taken out can lie beyond 0 and 1. The bets need a bound, so it is cut here.
CORRECTED_OVERSHOOT = 0.25
_LOG_ODDS = np.linspace(-12, 12, 4801)
_BISECTIONS = 30


def _is_too_low(rounds: np.ndarray, mean: float) -> bool:
    """Whether betting on more than `mean` has won enough to rule it out. `rounds` are from 0 to 1."""
    log_wealth = np.log1p(STAKES[:, None] * (rounds / mean - 1)).sum(axis=1)
    return bool(np.logaddexp.reduce(log_wealth) >= np.log(len(STAKES) * 2 / (1 - CONFIDENCE)))


def _lower_end(rounds: np.ndarray) -> float:
    ruled_out, possible = 0.0, 1.0
    for _ in range(_BISECTIONS):
        middle = (ruled_out + possible) / 2
        if _is_too_low(rounds, middle):
            ruled_out = middle
        else:
            possible = middle
    return ruled_out


def confidence_sequence(rounds: np.ndarray, overshoot: float = 0.0) -> tuple[float, float]:
    """The ends for the mean of `rounds`, each of which is at most `overshoot` outside 0 to 1."""
    width = 1 + 2 * overshoot
    scaled = np.clip((rounds + overshoot) / width, 0, 1)
    ends = np.array([_lower_end(scaled), 1 - _lower_end(1 - scaled)]) * width - overshoot
    low, high = ends.clip(0, 1).tolist()
    return low, high


@dataclass(frozen=True)
class Duel:
    """Agents 0 and 1 at one table. A round is as many deals as it takes to seat them in every order."""

    seats: int
    is_corrected: bool = False  # for luck

    @property
    def orders(self) -> list[seating.Order]:
        return seating.orders([0, 1], self.seats)

    @property
    def episodes_a_round(self) -> int:
        return len(self.orders) * self.seats

    def ends(self, tallies: Tallies) -> tuple[float, float]:
        """Return the ends of the interval of agent 0's score."""
        won_by_deal = (tallies.by_deal * (tallies.tables == 0)).sum(axis=(1, 2))
        rounds = won_by_deal.reshape(-1, len(self.orders)).sum(axis=1) / self.episodes_a_round
        return confidence_sequence(rounds, CORRECTED_OVERSHOOT if self.is_corrected else 0.0)

    def gap_at(self, score: float) -> float:
        """How far agent 0 is rated above agent 1 if it has this score, by Luce's rule."""
        own_seats = np.array([order.count(0) for order in self.orders])
        own_strength = np.exp(_LOG_ODDS)[:, None] * own_seats
        scores = (own_strength / (own_strength + self.seats - own_seats)).mean(axis=1)
        return ELO * float(np.interp(score, scores, _LOG_ODDS))


class DuelEstimates:
    """The usual scores and ratings, with the ends of their intervals from the confidence sequence."""

    def __init__(
        self,
        duel: Duel,
        tallies: Tallies,
        entries: Sequence[list[int]],
        anchor: int | None,
        copies: Mapping[int, int],
    ) -> None:
        self._duel, self._anchor = duel, anchor
        self._usual: Estimates = estimate(tallies, entries, anchor, copies)
        self.seed_margin = self._usual.seed_margin
        low, high = duel.ends(tallies)
        self._ends = [(low, high), (1 - high, 1 - low)]

    def score(self, entry: int) -> Interval:
        return _around(self._usual.score(entry).value, *self._ends[entry])

    def gap(self, first: int, second: int) -> Interval:
        if first == second:
            return Interval(0.0, 0.0, 0.0)
        return _around(self._usual.gap(first, second).value, *map(self._duel.gap_at, self._ends[first]))

    def rating(self, entry: int) -> Interval:
        if self._anchor is not None:
            return Interval(*(ANCHOR_RATING + number for number in self.gap(entry, self._anchor)))
        return Interval(*(ANCHOR_RATING + number / 2 for number in self.gap(entry, 1 - entry)))


def _around(value: float, low: float, high: float) -> Interval:
    return Interval(value, min(low, value), max(high, value))
