"""Ratings with intervals, from who sat at each table and who won. docs/evaluation.md has the method."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

ELO = 400 / math.log(10)
ANCHOR_RATING = 1000.0
PRIOR_WINS = 0.5  # lent to each agent, so that one that never loses has a finite rating
REPLICATES = 2000
_CHUNK = 100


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
    order = np.argsort(lineups, axis=1, kind="stable")
    tables, table_of = np.unique(np.take_along_axis(lineups, order, axis=1), axis=0, return_inverse=True)
    deal_of = np.unique(deals, return_inverse=True)[1]
    by_deal = np.zeros((deal_of.max() + 1, *tables.shape))
    np.add.at(by_deal, (deal_of, table_of.ravel()), np.take_along_axis(shares, order, axis=1))
    seated = np.eye(agents)[tables]
    prior_share = PRIOR_WINS / seated.sum(axis=(0, 1))

    def with_prior(wins: np.ndarray, luck: np.ndarray) -> np.ndarray:
        return wins + (luck * prior_share)[:, tables]

    def scores_of(wins: np.ndarray) -> np.ndarray:
        return np.einsum("bts,tsa->ba", wins, seated) / (wins.sum(axis=2) @ seated.max(axis=1))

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
