"""Each entry's mean share of the win, with its interval."""

import math
from collections.abc import Sequence

import numpy as np

from dino_envs.arena.intervals import Interval, seeds_margin, share_interval
from dino_envs.arena.tallies import Tallies


class Scores:
    """Of `entries`, each a list of agents. A method's score is the mean of its seeds' scores."""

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
        """For the entry's own seeds and for its opponents' too, since other ones would change its score."""
        meetings = np.unique(self._meetings[tables], return_inverse=True)[1]
        meeting_shares = np.bincount(meetings, weights * shares) / np.bincount(meetings, weights)
        pulls_of_tables = weights * (shares - meeting_shares[meetings])

        seated = self._tallies.tables[tables]
        is_first_seat_of_agent = np.diff(seated, axis=1, prepend=-1) != 0
        pulls_of_seats = pulls_of_tables[:, None] * is_first_seat_of_agent
        pulls_of_agents = np.bincount(seated.ravel(), pulls_of_seats.ravel(), self._tallies.agents)
        return math.hypot(*(seeds_margin(pulls_of_agents[seeds]) for seeds in self._entries))
