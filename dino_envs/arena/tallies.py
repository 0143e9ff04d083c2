"""Episodes added up by table and by deal, which is all that scores and ratings are made from."""

import functools
from dataclasses import dataclass

import numpy as np

_EPISODES_AT_ONCE = 2**16  # which bounds the memory that sorting them takes


@dataclass
class Tallies:
    """A table is a set of agents that met, however they were seated."""

    tables: np.ndarray  # (tables, seats): each table's agents, in ascending order
    by_deal: np.ndarray  # (deals, tables, seats): the shares of the win that each of them took

    @classmethod
    def of(cls, lineups: np.ndarray, shares: np.ndarray, deals: np.ndarray) -> "Tallies":
        """From each episode's agents and shares, both (episodes, seats), and its deal."""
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
        """With the agents numbered anew. Tables that become the same are averaged, and so count as one."""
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
        """(tables, seats), over all deals."""
        wins = self.by_deal.sum(axis=0)
        if (wins >= 0).all():
            return wins
        # With the luck taken out, a total can fall a little below zero.
        possible = wins.clip(min=0)
        return possible * (wins.sum(axis=1) / possible.sum(axis=1))[:, None]

    @functools.cached_property
    def episodes(self) -> np.ndarray:
        """(tables,): each episode hands out one win in all."""
        return self.wins.sum(axis=1)

    @functools.cached_property
    def was_played(self) -> np.ndarray:
        """(deals, tables)."""
        return self.by_deal.sum(axis=2) > 0

    def surprises(self, tables: np.ndarray) -> np.ndarray:
        """(deals, tables, seats): what each seat of these tables won on each deal, beyond its usual share."""
        won = self.by_deal[:, tables]
        usual_shares = self.wins[tables] / self.episodes[tables, None]
        return won - won.sum(axis=2, keepdims=True) * usual_shares

    @functools.cached_property
    def unmeasured_parts(self) -> np.ndarray:
        """(tables,): the part of a table's variance that `surprises` cannot show.

        They are measured from the table's own mean, which uses up one deal.
        """
        return 1 / self.was_played.sum(axis=0)

    def tables_of(self, agents: list[int]) -> np.ndarray:
        """The numbers of the tables at which any of `agents` sat."""
        return np.flatnonzero(np.isin(self.tables, agents).any(axis=1))

    def count_deals(self, tables: np.ndarray) -> int:
        return int(self.was_played[:, tables].any(axis=1).sum())
