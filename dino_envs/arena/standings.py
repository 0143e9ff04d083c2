"""What a set of episodes says about its entries."""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from dino_envs.arena.episodes import Played
from dino_envs.arena.ratings import Estimates, estimate, interval

ANCHOR = "greedy-v0"
FEW_DISTINCT = 0.5  # as a share of the episodes
FEW_DEALS = 20


class Row(dict[str, Any]):
    """A dict whose keys also read as attributes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


def anchor_of(identities: Sequence[list[str]]) -> int | None:
    """Which entry, given as the versioned names of its agents, is rated 1,000."""
    return max((index for index, names in enumerate(identities) if names == [ANCHOR]), default=None)


def distinct_names(labels: Sequence[str]) -> list[str]:
    names: list[str] = []
    for label in labels:
        numbered = (f"{label} #{number}" for number in itertools.count(2))
        names.append(next(name for name in itertools.chain([label], numbered) if name not in names))
    return names


def _tally(shares: np.ndarray) -> dict[str, int]:
    wins, losses = int((shares > 1 - 1e-9).sum()), int((shares == 0).sum())
    return {"wins": wins, "ties": len(shares) - wins - losses, "losses": losses}


def best_first(ratings: np.ndarray) -> np.ndarray:
    return np.argsort(-ratings[0].round(6), kind="stable")


def rating_row(samples: np.ndarray) -> dict[str, float]:
    return {key: round(value, 1) for key, value in zip(("rating", "low", "high"), interval(samples))}


class Standings:
    """Entries are (label, agents). Everything that it gives out is ordered best first."""

    def __init__(
        self,
        lineups: np.ndarray,
        shares: np.ndarray,
        deals: np.ndarray,
        entries: Sequence[tuple[str, list[int]]],
        anchor: int | None,
    ) -> None:
        fitted = estimate(lineups, shares, deals, [agents for _, agents in entries], anchor)
        order = best_first(fitted.ratings)
        self.estimates = Estimates(fitted.ratings[:, order], fitted.scores[:, order])
        self.entries = [entries[index] for index in order]
        names = distinct_names([label for label, _ in entries])
        self.names = [names[index] for index in order]
        self.shares, self.deals = shares, deals
        self.seats = [np.isin(lineups, agents) for _, agents in self.entries]  # (E, players) each

    def rows(self) -> list[Row]:
        rows = []
        for index, ((label, agents), seats) in enumerate(zip(self.entries, self.seats)):
            score, score_low, score_high = (
                round(value, 6) for value in interval(self.estimates.scores[:, index])
            )
            present = seats.any(axis=1)
            rows.append(
                Row(
                    agent=label, name=self.names[index], episodes=int(present.sum()), score=score,
                    **rating_row(self.estimates.ratings[:, index]),
                    score_low=score_low, score_high=score_high,
                    seeds=len(agents), **_tally((self.shares * seats).sum(axis=1)[present]),
                    by_seat=[_tally(column[held]) for column, held in zip(self.shares.T, seats.T)],
                )
            )  # fmt: skip
        return rows

    def head_to_head(self) -> list[list[float | None]]:
        """The row's part of what it and the column won between them, seat for seat, where they met."""
        size = len(self.seats)
        matrix: list[list[float | None]] = [[None] * size for _ in range(size)]
        held = [seats.sum(axis=1) for seats in self.seats]
        each = [
            (self.shares * seats).sum(axis=1) / np.maximum(count, 1) for seats, count in zip(self.seats, held)
        ]
        for row, column in itertools.permutations(range(size), 2):
            met = (held[row] > 0) & (held[column] > 0)
            own, other = each[row][met].sum(), each[column][met].sum()
            if own + other:
                matrix[row][column] = round(float(own / (own + other)), 4)
        return matrix

    def comparisons(self) -> list[Row]:
        """The difference in rating of every pair, from replicates that they share."""
        rows = []
        for first, second in itertools.combinations(range(len(self.names)), 2):
            gap = self.estimates.ratings[:, first] - self.estimates.ratings[:, second]
            difference, low, high = (round(value, 1) for value in interval(gap))
            pair = {"first": self.names[first], "second": self.names[second]}
            rows.append(Row(**pair, difference=difference, low=low, high=high, told_apart=low > 0))
        return rows

    def cycles(self) -> list[list[str]]:
        """Triples in which each beats the next, and the last the first, by two standard errors."""
        size = len(self.seats)
        deal_of = np.unique(self.deals, return_inverse=True)[1]
        beats = np.zeros((size, size), bool)
        for row, column in itertools.combinations(range(size), 2):
            own, other = self.seats[row], self.seats[column]
            met = own.any(axis=1) & other.any(axis=1)
            lead = (self.shares * (own * other.sum(axis=1)[:, None] - other * own.sum(axis=1)[:, None])).sum(
                axis=1
            )
            by_deal = np.bincount(deal_of[met], lead[met])
            if len(by_deal) > 1:
                margin = 2 * by_deal.std(ddof=1) / np.sqrt(len(by_deal))
                beats[row, column], beats[column, row] = by_deal.mean() > margin, by_deal.mean() < -margin
        return [
            [self.names[index] for index in (a, b, c)]
            for a, b, c in itertools.permutations(range(size), 3)
            if a < min(b, c) and beats[a, b] and beats[b, c] and beats[c, a]
        ]


def summarise(
    played: Played, entries: Sequence[tuple[str, list[int]]], anchor: int | None, roles: Sequence[str]
) -> dict[str, Any]:
    episodes = played.episodes
    lineups, shares = np.array([e.lineup for e in episodes]), np.array([e.shares for e in episodes])
    deals = np.array([episode.deal for episode in episodes])
    standings = Standings(lineups, shares, deals, entries, anchor)
    rows = standings.rows()
    forfeits = []
    for row, (_, agents) in zip(rows, standings.entries):
        seconds, moves = np.sum([played.clocks.get(str(agent), [0, 0]) for agent in agents], axis=0)
        row["seconds_per_move"] = float(seconds / moves) if moves else None
        by_role = sum(
            (np.array(played.roles.get(str(agent), 0)) for agent in agents), np.zeros((len(roles), 2), int)
        )
        row["by_role"] = {
            role: {"wins": won, "losses": lost} for role, (won, lost) in zip(roles, by_role.tolist())
        }
        causes = Counter(
            e.forfeit_cause
            for e in episodes
            if e.forfeit_seat is not None and e.lineup[e.forfeit_seat] in agents
        )
        row["forfeits"] = causes.total()
        if random_moves := sum(played.random_moves.get(str(agent), 0) for agent in agents):
            row["random_moves"], row["moves"] = random_moves, int(moves)
        forfeits += [
            Row(agent=row["name"], cause=cause, episodes=count) for cause, count in causes.most_common()
        ]
    distinct = len({(episode.trace, *episode.lineup) for episode in episodes})
    return {
        "anchor": None if anchor is None else ANCHOR,
        "standings": rows,
        "episodes": len(episodes),
        "distinct_episodes": distinct,
        "truncated_episodes": sum(episode.truncated for episode in episodes),
        "head_to_head": standings.head_to_head(),
        "comparisons": standings.comparisons(),
        "cycles": standings.cycles(),
        "forfeits": forfeits,
        "warnings": _warnings(distinct, len(episodes), len(np.unique(deals))),
    }


def _warnings(distinct: int, episodes: int, deals: int) -> list[str]:
    # Stored results hold these very words, and `verify` compares them.
    warnings = []
    if distinct < FEW_DISTINCT * episodes:
        warnings.append(
            f"Only {distinct:,} of {episodes:,} episodes were distinct, so the result says little about "
            "other positions. Deterministic agents need a longer opening."
        )
    if deals < FEW_DEALS:
        warnings.append(f"With only {deals} deals the intervals are rough. Play more episodes.")
    return warnings
