"""What a set of episodes says about its entries."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from dino_envs.arena.episodes import Episode, Played
from dino_envs.arena.luck import corrected_shares
from dino_envs.arena.seeds import Review
from dino_envs.arena.stats.ratings import ANCHOR_RATING, Estimates, Tallies, estimate

ANCHOR = "greedy-v0"
FEW_DISTINCT = 0.5  # as a share of the episodes
FEW_DEALS = 20

Entry = tuple[str, list[int]]  # a label, and an agent for each seed
Estimator = Callable[[Tallies, Sequence[list[int]], int | None, Mapping[int, int]], Estimates]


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


def with_fixed_ratings(identities: Sequence[str], ratings: Mapping[str, float]) -> Estimator:
    """Return an estimator for agents with these versioned names, of which some have `ratings` already."""
    fixed = {agent: ratings[name] for agent, name in enumerate(identities) if name in ratings}
    return functools.partial(estimate, fixed=fixed)


def scale_fields(ratings: Mapping[str, float]) -> dict[str, Any]:
    """Return the keys of a result's file that say which ratings were fixed."""
    anchor = next((name for name, rating in ratings.items() if rating == ANCHOR_RATING), None)
    return {"anchor": anchor, "fixed_ratings": dict(ratings)}


def distinct_names(labels: Sequence[str]) -> list[str]:
    """A label that comes again is numbered: greedy, greedy #2."""
    names: list[str] = []
    for label in labels:
        name, number = label, 1
        while name in names:
            number += 1
            name = f"{label} #{number}"
        names.append(name)
    return names


def best_first(estimates: Estimates, entries: int) -> list[int]:
    """Equal ratings keep the order of entry."""
    return sorted(range(entries), key=lambda entry: -round(estimates.rating(entry).value, 6))


def rating_fields(estimates: Estimates, entry: int) -> dict[str, float]:
    rating = estimates.rating(entry).rounded(1)
    return {"rating": rating.value, "low": rating.low, "high": rating.high}


def outcome_arrays(played: Played) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The lineups and the shares, both (episodes, seats), and the deals."""
    lineups = np.array([episode.lineup for episode in played.episodes])
    shares = np.array([episode.shares for episode in played.episodes])
    return lineups, shares, np.array([episode.deal for episode in played.episodes])


def scored_arrays(episodes: list[Episode]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `outcome_arrays` with the shares that scores are made from: less any measured luck."""
    lineups, shares, deals = outcome_arrays(Played(episodes))
    if episodes[0].luck is not None:
        shares = corrected_shares(lineups, shares, deals, np.array([episode.luck for episode in episodes]))
    return lineups, shares, deals


def all_copies(entries: Sequence[Entry], reviews: Sequence[Review]) -> dict[int, int]:
    """Each agent that only repeats another seed of its method, with that seed's agent."""
    copies: dict[int, int] = {}
    for (_, agents), review in zip(entries, reviews):
        copies |= review.copies_among(agents)
    return copies


def _count_outcomes(shares: np.ndarray) -> dict[str, int]:
    wins = int((shares > 1 - 1e-9).sum())
    losses = int((shares == 0).sum())
    return {"wins": wins, "ties": len(shares) - wins - losses, "losses": losses}


class Standings:
    """Everything that it gives out is ordered best first. Inside, entries go by their order of entry."""

    def __init__(
        self,
        lineups: np.ndarray,
        shares: np.ndarray,
        deals: np.ndarray,
        entries: Sequence[Entry],
        estimates: Estimates,
        scored_shares: np.ndarray,
    ) -> None:
        self._entries, self._estimates = entries, estimates
        self._shares, self._scored_shares = shares, scored_shares
        self._names = distinct_names([label for label, _ in entries])
        self._deal_places = np.unique(deals, return_inverse=True)[1]
        entry_of_agent = np.zeros(lineups.max() + 1, np.int32)
        for entry, (_, agents) in enumerate(entries):
            entry_of_agent[agents] = entry
        self._seated = entry_of_agent[lineups]  # (episodes, seats)
        self.order = best_first(estimates, len(entries))

    def rows(self) -> list[Row]:
        return [self._row(entry) for entry in self.order]

    def _row(self, entry: int) -> Row:
        label, agents = self._entries[entry]
        score = self._estimates.score(entry).rounded(6)
        is_own = self._seated == entry
        played = is_own.any(axis=1)
        return Row(
            agent=label,
            name=self._names[entry],
            episodes=int(played.sum()),
            score=score.value,
            **rating_fields(self._estimates, entry),
            score_low=score.low,
            score_high=score.high,
            seeds=len(agents),
            **_count_outcomes((self._shares * is_own).sum(axis=1)[played]),
            by_seat=[_count_outcomes(shares[held]) for shares, held in zip(self._shares.T, is_own.T)],
        )

    def _meetings(self, entry: int) -> dict[int, np.ndarray]:
        """Return, for each other entry that this one met, the numbers of their episodes together."""
        episodes = np.flatnonzero((self._seated == entry).any(axis=1))
        seated = self._seated[episodes]
        others = [other for other in np.unique(seated).tolist() if other != entry]
        return {other: episodes[(seated == other).any(axis=1)] for other in others}

    def _won_and_held(self, entry: int, episodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the entry's share of the win and its number of seats, in each of these episodes."""
        is_own = self._seated[episodes] == entry
        return (self._scored_shares[episodes] * is_own).sum(axis=1), is_own.sum(axis=1)

    def head_to_head(self) -> list[list[float | None]]:
        """The row's part of what it and the column won between them, seat for seat, where they met."""
        matrix = []
        for entry in self.order:
            parts = {}
            for other, episodes in self._meetings(entry).items():
                own = np.divide(*self._won_and_held(entry, episodes)).sum()
                others = np.divide(*self._won_and_held(other, episodes)).sum()
                if own + others > 0:
                    parts[other] = round(float(np.clip(own / (own + others), 0, 1)), 4)
            matrix.append([parts.get(other) for other in self.order])
        return matrix

    def comparisons(self) -> list[Row]:
        """The gap in rating of every pair."""
        rows = []
        for first, second in itertools.combinations(self.order, 2):
            difference, low, high = self._estimates.gap(first, second).rounded(1)
            pair = {"first": self._names[first], "second": self._names[second]}
            rows.append(Row(**pair, difference=difference, low=low, high=high, told_apart=low > 0))
            if max(len(self._entries[entry][1]) for entry in (first, second)) > 1:
                rows[-1]["seed_margin"] = round(self._estimates.seed_margin(first, second), 1)
        return rows

    def _beats(self, entry: int, other: int, episodes: np.ndarray) -> bool:
        """Whether, seat for seat, it is ahead by two standard errors over the deals."""
        own_won, own_seats = self._won_and_held(entry, episodes)
        other_won, other_seats = self._won_and_held(other, episodes)
        leads = np.bincount(self._deal_places[episodes], own_won * other_seats - other_won * own_seats)
        return len(leads) > 1 and leads.mean() > 2 * leads.std(ddof=1) / np.sqrt(len(leads))

    def cycles(self) -> list[list[str]]:
        """Triples in which each beats the next, and the last the first. Each starts with its best entry."""
        beaten_by = {
            entry: {other for other, met in self._meetings(entry).items() if self._beats(entry, other, met)}
            for entry in self.order
        }
        cycles = []
        for rank, first in enumerate(self.order):
            lower = self.order[rank + 1 :]
            for second, third in itertools.permutations(lower, 2):
                if second in beaten_by[first] and third in beaten_by[second] and first in beaten_by[third]:
                    cycles.append([self._names[entry] for entry in (first, second, third)])
        return cycles


def _conduct(played: Played, agents: list[int], roles: Sequence[str], forfeits: int) -> dict[str, Any]:
    """The fields of a row that tell how its agents played, beside how well."""
    keys = [str(agent) for agent in agents]
    seconds, moves = np.sum([played.clocks.get(key, [0, 0]) for key in keys], axis=0)
    by_role = np.zeros((len(roles), 2), int)
    for key in keys:
        by_role += np.array(played.roles.get(key, 0))
    fields = {
        "seconds_per_move": float(seconds / moves) if moves else None,
        "by_role": {
            role: {"wins": won, "losses": lost} for role, (won, lost) in zip(roles, by_role.tolist())
        },
        "forfeits": forfeits,
    }
    if random_moves := sum(played.random_moves.get(key, 0) for key in keys):
        fields |= {"random_moves": random_moves, "moves": int(moves)}
    return fields


def summarise(
    played: Played,
    entries: Sequence[Entry],
    reviews: Sequence[Review],
    anchor: int | None,
    roles: Sequence[str],
    estimator: Estimator = estimate,
) -> dict[str, Any]:
    """The figures of a result's file. `reviews` has one for each entry."""
    episodes = played.episodes
    lineups, shares, deals = outcome_arrays(played)
    is_corrected = episodes[0].luck is not None
    scored_shares = scored_arrays(episodes)[1] if is_corrected else shares

    def estimates_from(by_seat: np.ndarray) -> Estimates:
        members = [agents for _, agents in entries]
        return estimator(Tallies.of(lineups, by_seat, deals), members, anchor, all_copies(entries, reviews))

    standings = Standings(lineups, shares, deals, entries, estimates_from(scored_shares), scored_shares)
    plain_estimates = estimates_from(shares) if is_corrected else None

    offences = [
        (episode.lineup[episode.forfeit_seat], episode.forfeit_cause)
        for episode in episodes
        if episode.forfeit_seat is not None
    ]
    rows, forfeits = standings.rows(), []
    for row, entry in zip(rows, standings.order):
        agents = entries[entry][1]
        causes = Counter(cause for offender, cause in offences if offender in agents)
        row.update(_conduct(played, agents, roles, causes.total()))
        if plain_estimates is not None:
            plain = plain_estimates.score(entry).rounded(6)
            row.update(plain_score=plain.value, plain_score_low=plain.low, plain_score_high=plain.high)
        if reviews[entry].caveats:
            row["caveats"] = reviews[entry].caveats
        forfeits += [
            Row(agent=row.name, cause=cause, episodes=count) for cause, count in causes.most_common()
        ]

    distinct = len({(episode.trace, *episode.lineup) for episode in episodes})
    warnings = _sample_warnings(distinct, len(episodes), len(np.unique(deals)))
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
        "warnings": warnings + [warning for review in reviews for warning in review.warnings],
    }


def _sample_warnings(distinct: int, episodes: int, deals: int) -> list[str]:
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
