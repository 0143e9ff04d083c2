"""Ratings on the Elo scale, and the gaps between them, with their intervals."""

import math
from collections.abc import Sequence

import numpy as np

from dino_envs.arena.intervals import LENT_WINS, Interval, log_odds_ends, mean_margin
from dino_envs.arena.strengths import by_agent, chances, fit_strengths, win_covariance
from dino_envs.arena.tallies import Tallies

ELO = 400 / math.log(10)  # rating points for one unit of log odds
ANCHOR_RATING = 1000.0
_HARDLY_LENT = 1e-3  # stands for no lent wins, with which a perfect record would have no finite fit
_TABLES_AT_ONCE = 64


def lent_to_seats(tallies: Tallies) -> np.ndarray:
    """(tables, seats): each agent's lent wins, spread evenly over all the seats that it holds."""
    seats_held = np.bincount(tallies.tables.ravel())
    return LENT_WINS / seats_held[tallies.tables]


def _covariance_of_strengths(tallies: Tallies, strengths: np.ndarray) -> np.ndarray:
    """(agents, agents), by the sandwich estimator with a deal as the unit of sampling."""
    tables, agents = tallies.tables, tallies.agents
    lent = lent_to_seats(tallies)
    chance = chances(tables, strengths[None])

    surprises = np.zeros((len(tallies.by_deal), agents))
    for first in range(0, len(tables), _TABLES_AT_ONCE):
        some = np.arange(first, min(first + _TABLES_AT_ONCE, len(tables)))
        surprises += by_agent(tables[some], tallies.surprises(some), agents)
    measured = surprises.T @ surprises

    unmeasured_episodes = tallies.episodes * tallies.unmeasured_parts
    unmeasured = win_covariance(tables, unmeasured_episodes[None], chance, agents)[0]

    # Row a: how far one win that is lent to agent a puts every agent above what is expected of it.
    lent_surprises = np.eye(agents)
    expected_of_lent = lent[:, :, None] / LENT_WINS * chance[0][:, None, :]
    np.subtract.at(lent_surprises, (tables[:, :, None], tables[:, None, :]), expected_of_lent)
    from_lent_wins = LENT_WINS * lent_surprises.T @ lent_surprises

    curvature = win_covariance(tables, (tallies.episodes + lent.sum(axis=1))[None], chance, agents)[0]
    # Adding a constant to every cell fixes the mean strength, which no gap depends on.
    inverse = np.linalg.pinv(curvature + 1 / agents, hermitian=True)
    return inverse @ (measured + unmeasured + from_lent_wins) @ inverse


class Ratings:
    """Of `entries`, each a list of agents: a method is rated as the mean of its seeds.

    `anchor` is the entry that is rated 1,000. Without one, the mean of the entries is.
    """

    def __init__(self, tallies: Tallies, entries: Sequence[list[int]], anchor: int | None) -> None:
        tables, agents = tallies.tables, tallies.agents
        lent = lent_to_seats(tallies)
        strengths = fit_strengths(tables, (tallies.wins + lent)[None], agents)[0]
        without_lent = fit_strengths(tables, (tallies.wins + _HARDLY_LENT * lent)[None], agents, strengths)[0]

        mean_of_seeds = np.zeros((len(entries), agents))
        for entry, seeds in enumerate(entries):
            mean_of_seeds[entry, seeds] = 1 / len(seeds)
        self._anchor = anchor
        self._strengths = mean_of_seeds @ strengths
        self._without_lent = mean_of_seeds @ without_lent
        self._covariance = mean_of_seeds @ _covariance_of_strengths(tallies, strengths) @ mean_of_seeds.T
        self._seed_margins = np.array([mean_margin(strengths[seeds]) for seeds in entries])
        self._deals = np.array([tallies.count_deals(tallies.tables_of(seeds)) for seeds in entries])

    def rating(self, entry: int) -> Interval:
        """The interval is that of the gap to the anchor, whose own rating is 1,000 by definition."""
        if self._anchor is not None:
            gap = self.gap(entry, self._anchor)
        else:
            everyone = np.arange(len(self._strengths))
            gap = self._weighted_sum(everyone, (everyone == entry) - 1 / len(everyone), self._deals[entry])
        return Interval(*(ANCHOR_RATING + number for number in gap))

    def gap(self, first: int, second: int) -> Interval:
        """How far `first` is rated above `second`."""
        if first == second:
            return Interval(0.0, 0.0, 0.0)
        pair = np.array([first, second])
        return self._weighted_sum(pair, np.array([1.0, -1.0]), self._deals[pair].min())

    def _weighted_sum(self, entries: np.ndarray, weights: np.ndarray, deals: int) -> Interval:
        value = weights @ self._strengths[entries]
        variance = weights @ self._covariance[np.ix_(entries, entries)] @ weights
        low, high = log_odds_ends(value, weights @ self._without_lent[entries], variance, int(deals))
        seed_margin = float(np.linalg.norm(weights * self._seed_margins[entries]))
        return Interval(*(float(ELO * number) for number in Interval(value, low, high).widened(seed_margin)))
