"""From episodes to their entries' scores and ratings on the Elo scale, with intervals.

A seat wins with probability proportional to its agent's strength. That is the Bradley-Terry model for two
seats, and Luce's rule for more. Strengths are kept as logarithms. Throughout, `tables` is (tables, seats) and
holds the agent in each seat. The other arrays of a fit start with a batch axis.
"""

import functools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from dino_envs.arena.stats.intervals import (
    PSEUDO_COUNT,
    Interval,
    log_odds_ends,
    mean_margin,
    seeds_margin,
    share_interval,
)

_EPISODES_AT_ONCE = 2**16  # which bounds the memory that sorting them takes


@dataclass
class Tallies:
    """A table is a set of agents that met, however they were seated."""

    tables: np.ndarray  # (tables, seats): each table's agents, in ascending order
    by_deal: np.ndarray  # (deals, tables, seats): the shares of the win that each of them took

    @classmethod
    def of(cls, lineups: np.ndarray, shares: np.ndarray, deals: np.ndarray) -> "Tallies":
        """Add up episodes, from their agents and shares, both (episodes, seats), and their deals."""
        seats = lineups.shape[1]
        code_shape = (int(lineups.max()) + 1,) * seats
        parts = [slice(first, first + _EPISODES_AT_ONCE) for first in range(0, len(deals), _EPISODES_AT_ONCE)]
        # One number for each episode's table, since NumPy finds distinct numbers far faster than rows.
        codes = [np.ravel_multi_index(tuple(np.sort(lineups[part], axis=1).T), code_shape) for part in parts]
        table_codes = np.unique(np.concatenate([np.unique(part_codes) for part_codes in codes]))
        deal_numbers = np.unique(deals)

        by_deal = np.zeros((len(deal_numbers), len(table_codes), seats))
        for part, part_codes in zip(parts, codes):
            deal_places = np.searchsorted(deal_numbers, deals[part])
            table_places = np.searchsorted(table_codes, part_codes)
            by_agent = np.argsort(lineups[part], axis=1, kind="stable")
            np.add.at(
                by_deal, (deal_places, table_places), np.take_along_axis(shares[part], by_agent, axis=1)
            )
        tables = np.stack(np.unravel_index(table_codes, code_shape), axis=1)
        return cls(tables, by_deal)

    def merged(self, new_number: np.ndarray) -> "Tallies":
        """Number the agents anew. Tables that become the same are averaged, and so count as one."""
        renumbered = new_number[self.tables]
        by_agent = np.argsort(renumbered, axis=1, kind="stable")
        tables, new_table = np.unique(np.sort(renumbered, axis=1), axis=0, return_inverse=True)
        by_deal = np.zeros((len(self.by_deal), *tables.shape))
        copies = np.zeros((len(self.by_deal), len(tables), 1))
        for old, new in enumerate(new_table.ravel()):
            by_deal[:, new] += self.by_deal[:, old, by_agent[old]]
            copies[:, new, 0] += self.was_played[:, old]
        return Tallies(tables, by_deal / np.maximum(copies, 1))

    @property
    def agents(self) -> int:
        return int(self.tables.max()) + 1

    @functools.cached_property
    def wins(self) -> np.ndarray:
        """Each seat's wins over all deals, (tables, seats)."""
        wins = self.by_deal.sum(axis=0)
        if (wins >= 0).all():
            return wins
        # With the luck taken out, a total can fall a little below zero.
        possible = wins.clip(min=0)
        return possible * (wins.sum(axis=1) / possible.sum(axis=1))[:, None]

    @functools.cached_property
    def episodes(self) -> np.ndarray:
        """The number of episodes at each table, (tables,), which is also the sum of its wins."""
        return self.wins.sum(axis=1)

    @functools.cached_property
    def was_played(self) -> np.ndarray:
        """Whether each table played each deal, (deals, tables)."""
        return self.by_deal.sum(axis=2) > 0

    def surprises(self, tables: np.ndarray) -> np.ndarray:
        """Return what each seat won on each deal beyond its usual share, (deals, tables, seats)."""
        won = self.by_deal[:, tables]
        usual_shares = self.wins[tables] / self.episodes[tables, None]
        return won - won.sum(axis=2, keepdims=True) * usual_shares

    @functools.cached_property
    def unmeasured_parts(self) -> np.ndarray:
        """Return the part of each table's variance that `surprises` cannot show, (tables,).

        They are measured from the table's own mean, which uses up one deal.
        """
        return 1 / self.was_played.sum(axis=0)

    def tables_of(self, agents: list[int]) -> np.ndarray:
        """The numbers of the tables at which any of `agents` sat."""
        return np.flatnonzero(np.isin(self.tables, agents).any(axis=1))

    def count_deals(self, tables: np.ndarray) -> int:
        return int(self.was_played[:, tables].any(axis=1).sum())


_NUMBERS_AT_ONCE = 2**19  # in each array of a fit, which bounds its memory
_MAX_ITERATIONS = 200
_RIDGE = 1e-7  # only differences of strength matter, so without it the curvature has no inverse


def chances(tables: np.ndarray, strengths: np.ndarray) -> np.ndarray:
    """Return each seat's chance of the win, (batch, tables, seats)."""
    seated = strengths[:, tables]
    odds = np.exp(seated - seated.max(axis=2, keepdims=True))
    return odds / odds.sum(axis=2, keepdims=True)


def by_agent(tables: np.ndarray, by_seat: np.ndarray, agents: int) -> np.ndarray:
    """Add up an array (batch, tables, seats) over each agent's seats, to (batch, agents)."""
    batch = len(by_seat)
    places = np.arange(batch)[:, None] * agents + tables.ravel()
    return np.bincount(places.ravel(), by_seat.ravel(), batch * agents).reshape(batch, agents)


def win_covariance(tables: np.ndarray, episodes: np.ndarray, chance: np.ndarray, agents: int) -> np.ndarray:
    """Return the covariance of wins, (batch, agents, agents), in independent `episodes` (batch, tables).

    It is also the curvature of the log likelihood.
    """
    batch = len(chance)
    expected = episodes[..., None] * chance
    pairs = (tables[:, :, None] * agents + tables[:, None, :]).ravel()
    places = np.arange(batch)[:, None] * agents**2 + pairs
    products = expected[..., None] * chance[:, :, None]
    shared = np.bincount(places.ravel(), products.ravel(), batch * agents**2).reshape(batch, agents, agents)
    return by_agent(tables, expected, agents)[:, :, None] * np.eye(agents) - shared


def _is_free(agents: int, fixed: Collection[int]) -> np.ndarray:
    return ~np.isin(np.arange(agents), list(fixed))


def fit_strengths(
    tables: np.ndarray,
    wins: np.ndarray,
    agents: int,
    start: np.ndarray | None = None,
    fixed: Collection[int] = (),
) -> np.ndarray:
    """Fit the likeliest strengths, (batch, agents), to `wins` (batch, tables, seats) by Newton's method.

    The agents in `fixed` keep the strengths that they `start` with.
    """
    at_once = max(_NUMBERS_AT_ONCE // (agents**2 + tables.size * tables.shape[1]), 1)
    if len(wins) > at_once:
        parts = [wins[first : first + at_once] for first in range(0, len(wins), at_once)]
        return np.concatenate([fit_strengths(tables, part, agents, start, fixed) for part in parts])

    episodes = wins.sum(axis=2)
    won = by_agent(tables, wins, agents)
    strengths = np.zeros((len(wins), agents))
    if start is not None:
        strengths += start
    is_free = _is_free(agents, fixed)
    for _ in range(_MAX_ITERATIONS):
        chance = chances(tables, strengths)
        expected = by_agent(tables, episodes[..., None] * chance, agents)
        curvature = win_covariance(tables, episodes, chance, agents) * np.outer(is_free, is_free)
        slope = (won - expected) * is_free
        step = np.linalg.solve(curvature + _RIDGE * np.eye(agents), slope[..., None])[..., 0]
        if not fixed:
            step -= step.mean(axis=1, keepdims=True)
        longest = np.abs(step).max(axis=1, keepdims=True)
        strengths += step / np.maximum(longest, 1)  # a full step overshoots on lopsided records
        if longest.max() < 1e-6:
            break
    return strengths


ELO = 400 / math.log(10)  # rating points for one unit of log odds
ANCHOR_RATING = 1000.0
_VANISHING = 1e-3  # stands for no pseudo-counts, with which a perfect record would have no finite fit
_TABLES_AT_ONCE = 64


def pseudo_counts_by_seat(tallies: Tallies) -> np.ndarray:
    """Spread each agent's pseudo-count evenly over all the seats that it holds, (tables, seats)."""
    seats_held = np.bincount(tallies.tables.ravel())
    return PSEUDO_COUNT / seats_held[tallies.tables]


def _covariance_of_strengths(tallies: Tallies, strengths: np.ndarray, fixed: Collection[int]) -> np.ndarray:
    """Return the sandwich estimate of the covariance, (agents, agents), with deals as the samples."""
    tables, agents = tallies.tables, tallies.agents
    pseudo_counts = pseudo_counts_by_seat(tallies)
    chance = chances(tables, strengths[None])

    surprises = np.zeros((len(tallies.by_deal), agents))
    for first in range(0, len(tables), _TABLES_AT_ONCE):
        some = np.arange(first, min(first + _TABLES_AT_ONCE, len(tables)))
        surprises += by_agent(tables[some], tallies.surprises(some), agents)
    measured = surprises.T @ surprises

    unmeasured_episodes = tallies.episodes * tallies.unmeasured_parts
    unmeasured = win_covariance(tables, unmeasured_episodes[None], chance, agents)[0]

    # Row a: how far one pseudo-count for agent a puts every agent above what is expected of it.
    pseudo_surprises = np.eye(agents)
    expected_of_pseudo = pseudo_counts[:, :, None] / PSEUDO_COUNT * chance[0][:, None, :]
    np.subtract.at(pseudo_surprises, (tables[:, :, None], tables[:, None, :]), expected_of_pseudo)
    from_pseudo_counts = PSEUDO_COUNT * pseudo_surprises.T @ pseudo_surprises

    episodes = tallies.episodes + pseudo_counts.sum(axis=1)
    curvature = win_covariance(tables, episodes[None], chance, agents)[0]
    if fixed:
        free = np.ix_(*[_is_free(agents, fixed)] * 2)
        inverse = np.zeros_like(curvature)
        inverse[free] = np.linalg.inv(curvature[free])
    else:  # adding a constant to every cell fixes the mean strength, which no gap depends on
        inverse = np.linalg.pinv(curvature + 1 / agents, hermitian=True)
    return inverse @ (measured + unmeasured + from_pseudo_counts) @ inverse


class Ratings:
    """The ratings of `entries`, each a list of agents. A method is rated as the mean of its seeds.

    `fixed` has the ratings of any agents that are known beforehand. Without such agents, the entry `anchor`
    is rated 1,000, or else the mean of the entries is.
    """

    def __init__(
        self, tallies: Tallies, entries: Sequence[list[int]], anchor: int | None, fixed: Mapping[int, float]
    ) -> None:
        tables, agents = tallies.tables, tallies.agents
        pseudo_counts = pseudo_counts_by_seat(tallies)
        start = np.array([fixed.get(agent, ANCHOR_RATING) - ANCHOR_RATING for agent in range(agents)]) / ELO
        strengths = fit_strengths(tables, (tallies.wins + pseudo_counts)[None], agents, start, fixed)[0]
        nearly_bare_wins = tallies.wins + _VANISHING * pseudo_counts
        unsmoothed = fit_strengths(tables, nearly_bare_wins[None], agents, strengths, fixed)[0]

        mean_of_seeds = np.zeros((len(entries), agents))
        for entry, seeds in enumerate(entries):
            mean_of_seeds[entry, seeds] = 1 / len(seeds)
        self._anchor, self._has_fixed = anchor, bool(fixed)
        self._strengths = mean_of_seeds @ strengths
        self._unsmoothed = mean_of_seeds @ unsmoothed
        self._covariance = (
            mean_of_seeds @ _covariance_of_strengths(tallies, strengths, fixed) @ mean_of_seeds.T
        )
        self._seed_margins = np.array([mean_margin(strengths[seeds]) for seeds in entries])
        self._deals = np.array([tallies.count_deals(tallies.tables_of(seeds)) for seeds in entries])

    def rating(self, entry: int) -> Interval:
        """The interval is that of the gap to the anchor, whose own rating is 1,000 by definition."""
        if self._has_fixed:
            gap = self._weighted_sum(np.array([entry]), np.ones(1), self._deals[entry])
        elif self._anchor is not None:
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

    def seed_margin(self, first: int, second: int) -> float:
        """Return the part of a gap's margin that comes from the spread between training seeds."""
        return ELO * math.hypot(*self._seed_margins[[first, second]])

    def _weighted_sum(self, entries: np.ndarray, weights: np.ndarray, deals: int) -> Interval:
        value = weights @ self._strengths[entries]
        variance = weights @ self._covariance[np.ix_(entries, entries)] @ weights
        low, high = log_odds_ends(value, weights @ self._unsmoothed[entries], variance, int(deals))
        seed_margin = float(np.linalg.norm(weights * self._seed_margins[entries]))
        return Interval(*(float(ELO * number) for number in Interval(value, low, high).widened(seed_margin)))


class Scores:
    """The scores of `entries`, each a list of agents. A method's score is the mean of its seeds'."""

    def __init__(self, tallies: Tallies, entries: Sequence[list[int]]) -> None:
        self._tallies, self._entries = tallies, entries
        self._entry_of_agent = np.arange(tallies.agents) + len(entries)  # for an agent that is in none
        for entry, seeds in enumerate(entries):
            self._entry_of_agent[seeds] = entry
        # Tables that differ only in which seeds of the same entries sat there are one meeting.
        entries_at_tables = np.sort(self._entry_of_agent[tallies.tables], axis=1)
        self._meetings = np.unique(entries_at_tables, axis=0, return_inverse=True)[1].ravel()

    def score(self, entry: int) -> Interval:
        tallies, seeds = self._tallies, self._entries[entry]
        tables = tallies.tables_of(seeds)
        is_own_seat = np.isin(tallies.tables[tables], seeds)
        episodes = tallies.episodes[tables]
        shares = (tallies.wins[tables] * is_own_seat).sum(axis=1) / episodes
        weights = self._weights(seeds, tables)

        own_surprises = (tallies.surprises(tables) * is_own_seat).sum(axis=2)
        pulls_of_deals = own_surprises @ (weights / episodes)
        # In units of one episode's variance, what each table would add if episodes were independent.
        variances = weights**2 / episodes
        return share_interval(
            float(np.clip(round(weights @ shares, 12), 0, 1)),
            episodes=1 / variances.sum(),
            deals=tallies.count_deals(tables),
            measured_variance=float(np.sum(pulls_of_deals**2)),
            unmeasured_part=float(np.average(tallies.unmeasured_parts[tables], weights=variances)),
            seed_margin=self._seed_margin(tables, weights, shares),
        )

    def _weights(self, seeds: list[int], tables: np.ndarray) -> np.ndarray:
        """Each table's part in the score. An opponent weighs the same, however many seeds it has."""
        weights = np.zeros(len(tables))
        for seed in seeds:
            is_seated = (self._tallies.tables[tables] == seed).any(axis=1)
            meetings = self._meetings[tables[is_seated]]
            own = self._tallies.episodes[tables[is_seated]] / np.bincount(meetings)[meetings]
            weights[is_seated] += own / own.sum() / len(seeds)
        return weights

    def _seed_margin(self, tables: np.ndarray, weights: np.ndarray, shares: np.ndarray) -> float:
        """Return the margin that the variation between seeds adds to a score.

        It counts the opponents' seeds too, since other ones would change the score.
        """
        meetings = np.unique(self._meetings[tables], return_inverse=True)[1]
        meeting_shares = np.bincount(meetings, weights * shares) / np.bincount(meetings, weights)
        pulls_of_tables = weights * (shares - meeting_shares[meetings])

        seated = self._tallies.tables[tables]
        is_first_seat_of_agent = np.diff(seated, axis=1, prepend=-1) != 0
        pulls_of_seats = pulls_of_tables[:, None] * is_first_seat_of_agent
        pulls_of_agents = np.bincount(seated.ravel(), pulls_of_seats.ravel(), self._tallies.agents)
        return math.hypot(*(seeds_margin(pulls_of_agents[seeds]) for seeds in self._entries))


INTERVAL_METHOD = "wilson-t"  # what a result's file calls the method of intervals.py


class Estimates(Protocol):
    """The figures of entries, which are given by their numbers."""

    def score(self, entry: int) -> Interval: ...

    def rating(self, entry: int) -> Interval: ...

    def gap(self, first: int, second: int) -> Interval: ...

    def seed_margin(self, first: int, second: int) -> float: ...


class _Estimates:
    def __init__(self, ratings: Ratings, scores: Scores) -> None:
        self.rating, self.gap, self.score = ratings.rating, ratings.gap, scores.score
        self.seed_margin = ratings.seed_margin


def estimate(
    tallies: Tallies,
    entries: Sequence[list[int]],
    anchor: int | None = None,
    copies: Mapping[int, int] | None = None,
    fixed: Mapping[int, float] | None = None,
) -> Estimates:
    """Rate `entries`, each a list of agents. `anchor` and `fixed` are those of `Ratings`.

    `copies` maps each seed that only repeats another seed of its method to that one. They count as one seed.
    """
    fixed = fixed or {}
    if copies:
        originals = [copies.get(agent, agent) for agent in range(tallies.agents)]
        new_number = np.unique(originals, return_inverse=True)[1]
        tallies = tallies.merged(new_number)
        entries = [np.unique(new_number[seeds]).tolist() for seeds in entries]
        fixed = {int(new_number[agent]): rating for agent, rating in fixed.items()}
    return _Estimates(Ratings(tallies, entries, anchor, fixed), Scores(tallies, entries))
