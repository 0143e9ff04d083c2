"""Ratings with intervals, from who sat at each table and who won. docs/evaluation.md has the method."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

ELO = 400 / math.log(10)
ANCHOR_RATING = 1000.0
PRIOR_WINS = 0.5  # lent to each agent, so that one that never loses has a finite rating
REPLICATES = 2000
_CHUNK = 100  # replicates that are drawn together
_NUMBERS_AT_ONCE = 2**19  # in each array of a fit, which bounds its memory


@dataclass
class Estimates:
    """Row 0 is the estimate for each entry, and the other rows are bootstrap replicates."""

    ratings: np.ndarray
    scores: np.ndarray


def interval(samples: np.ndarray) -> tuple[float, float, float]:
    """The estimate, and the ends of its 95% interval."""
    low, high = np.percentile(samples[1:], [2.5, 97.5])
    return float(samples[0]), float(min(low, samples[0])), float(max(high, samples[0]))


def fit_strengths(
    tables: np.ndarray, wins: np.ndarray, agents: int, start: np.ndarray | None = None
) -> np.ndarray:
    """Maximum-likelihood log strengths, for each of a batch of tallies.

    A seat wins with probability proportional to its agent's strength: Bradley-Terry for two seats,
    Luce's rule for more. `tables` is (T, seats) and `wins` (batch, T, seats).
    """
    at_once = max(_NUMBERS_AT_ONCE // (agents**2 + tables.size * tables.shape[1]), 1)
    if len(wins) > at_once:
        parts = (wins[first : first + at_once] for first in range(0, len(wins), at_once))
        return np.concatenate([fit_strengths(tables, part, agents, start) for part in parts])
    seated = np.eye(agents)[tables].reshape(-1, agents)
    played, won = wins.sum(axis=2, keepdims=True), wins.reshape(len(wins), -1) @ seated
    pairs = (tables[:, :, None] * agents + tables[:, None, :]).ravel()
    places = (np.arange(len(wins))[:, None] * agents**2 + pairs).ravel()
    strengths = np.zeros((len(wins), agents)) + (0 if start is None else start)
    for _ in range(200):
        odds = np.exp(strengths[:, tables] - strengths[:, tables].max(axis=2, keepdims=True))
        odds /= odds.sum(axis=2, keepdims=True)
        expected = (played * odds).reshape(len(wins), -1) @ seated
        shared = np.bincount(
            places, ((played * odds)[..., None] * odds[:, :, None]).ravel(), len(wins) * agents**2
        )
        curvature = (expected[:, :, None] + 1e-7) * np.eye(agents) - shared.reshape(-1, agents, agents)
        step = np.linalg.solve(curvature, (won - expected)[..., None])[..., 0]
        step -= step.mean(axis=1, keepdims=True)
        longest = np.abs(step).max(axis=1, keepdims=True)
        strengths += step / np.maximum(longest, 1)  # Newton's method overshoots on lopsided records
        if longest.max() < 1e-6:
            break
    return strengths


def _wins_by_deal(
    lineups: np.ndarray, shares: np.ndarray, deals: np.ndarray, agents: int
) -> tuple[np.ndarray, np.ndarray]:
    """The tables (T, seats), each with its agents in order, and what each seat won: (deals, T, seats)."""
    shape, parts = (agents,) * lineups.shape[1], range(0, len(lineups), _NUMBERS_AT_ONCE // 8)
    rows = [slice(first, first + parts.step) for first in parts]
    codes = [np.ravel_multi_index(tuple(np.sort(lineups[part], axis=1).T), shape) for part in rows]
    table_codes, deal_numbers = (
        np.unique(np.concatenate([np.unique(each) for each in codes])),
        np.unique(deals),
    )
    by_deal = np.zeros((len(deal_numbers), len(table_codes), len(shape)))
    for part, own_codes in zip(rows, codes):
        places = np.searchsorted(deal_numbers, deals[part]), np.searchsorted(table_codes, own_codes)
        order = np.argsort(lineups[part], axis=1, kind="stable")
        np.add.at(by_deal, places, np.take_along_axis(shares[part], order, axis=1))
    return np.stack(np.unravel_index(table_codes, shape), axis=1), by_deal


def _equal_opponents(tables: np.ndarray, entries: Sequence[Sequence[int]], present: np.ndarray) -> np.ndarray:
    """Each table's weight in each agent's score, (T, agents): a method's seeds share one table's weight."""
    entry_of = np.arange(present.shape[1]) + len(entries)
    for entry, agents in enumerate(entries):
        entry_of[list(agents)] = entry
    meetings = np.unique(np.sort(entry_of[tables], axis=1), axis=0, return_inverse=True)[1].ravel()
    counts = np.zeros((meetings.max() + 1, present.shape[1]))
    np.add.at(counts, meetings, present)
    return present / np.maximum(counts[meetings], 1)


def estimate(
    lineups: np.ndarray,
    shares: np.ndarray,
    deals: np.ndarray,
    entries: Sequence[Sequence[int]],
    anchor: int | None = None,
    replicates: int = REPLICATES,
) -> Estimates:
    """Rate `entries`, each a list of agents, from episodes. A tie is a split win.

    `anchor` is the entry that is rated 1,000; without one the mean is.
    """
    agents = int(lineups.max()) + 1
    tables, by_deal = _wins_by_deal(lineups, shares, deals, agents)
    seated = np.eye(agents)[tables]
    prior_share = PRIOR_WINS / seated.sum(axis=(0, 1))

    weights = _equal_opponents(tables, entries, seated.max(axis=1))

    def with_prior(wins: np.ndarray, luck: np.ndarray) -> np.ndarray:
        return wins + (luck * prior_share)[:, tables]

    def scores_of(wins: np.ndarray) -> np.ndarray:
        weighted = wins.reshape(len(wins), -1) @ (seated * weights[:, None]).reshape(-1, agents)
        return weighted / (wins.sum(axis=2) @ weights)

    whole = by_deal.sum(axis=0)[None]
    strengths = [fit_strengths(tables, with_prior(whole, np.ones((1, agents))), agents)]
    scores = [scores_of(whole)]
    generator = np.random.default_rng(0)
    # The agents take their draws in the order of their strength, so the order of entry changes nothing.
    rank = np.argsort(np.argsort(strengths[0][0].round(6), kind="stable"))
    for _ in range(-(-replicates // _CHUNK)):
        counts = generator.multinomial(len(by_deal), np.full(len(by_deal), 1 / len(by_deal)), _CHUNK)
        # The prior is redrawn too: otherwise a perfect record would get an interval of no width.
        luck = np.maximum(generator.gamma(PRIOR_WINS, 1 / PRIOR_WINS, (_CHUNK, agents))[:, rank], 1e-4)
        wins = with_prior(np.tensordot(counts, by_deal, axes=1), luck)
        strengths.append(fit_strengths(tables, wins, agents, strengths[0]))
        scores.append(scores_of(wins))

    ratings = ELO * _by_entry(np.concatenate(strengths), entries, rank)
    ratings += ANCHOR_RATING - (
        ratings.mean(axis=1, keepdims=True) if anchor is None else ratings[:, [anchor]]
    )
    return Estimates(ratings, _by_entry(np.concatenate(scores), entries, rank).clip(0, 1))


def _by_entry(samples: np.ndarray, entries: Sequence[Sequence[int]], rank: np.ndarray) -> np.ndarray:
    """The mean over each entry's seeds, with the seeds resampled in every replicate."""
    means = np.stack([samples[:, list(seeds)].mean(axis=1) for seeds in entries], axis=1)
    for entry, seeds in enumerate(entries):
        if len(seeds) > 1:
            generator = np.random.default_rng(rank[list(seeds)].min())
            means[1:, entry] += seed_noise(samples[0, list(seeds)], len(samples) - 1, generator)
    return means


def seed_noise(values: np.ndarray, replicates: int, generator: np.random.Generator) -> np.ndarray:
    """How the mean of one value for each seed would vary with other seeds."""
    count = len(values)
    resampled = generator.choice(np.sort(values) - values.mean(), (replicates, count)).mean(axis=1)
    # A handful of seeds understates its own spread. This widens it as Student's t does.
    return resampled * np.sqrt(count / generator.chisquare(count - 1, replicates))
