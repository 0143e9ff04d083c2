"""The model behind ratings: a seat wins with probability proportional to its agent's strength.

That is the Bradley-Terry model for two seats, and Luce's rule for more. Strengths are kept as logarithms.
Throughout, `tables` is (tables, seats) and holds the agent in each seat. Others start with a batch axis.
"""

import numpy as np

_NUMBERS_AT_ONCE = 2**19  # in each array of a fit, which bounds its memory
_MAX_ITERATIONS = 200
_RIDGE = 1e-7  # only differences of strength matter, so without it the curvature has no inverse


def chances(tables: np.ndarray, strengths: np.ndarray) -> np.ndarray:
    """(batch, tables, seats): each seat's chance of the win."""
    seated = strengths[:, tables]
    odds = np.exp(seated - seated.max(axis=2, keepdims=True))
    return odds / odds.sum(axis=2, keepdims=True)


def by_agent(tables: np.ndarray, by_seat: np.ndarray, agents: int) -> np.ndarray:
    """Add up an array (batch, tables, seats) over each agent's seats, to (batch, agents)."""
    batch = len(by_seat)
    places = np.arange(batch)[:, None] * agents + tables.ravel()
    return np.bincount(places.ravel(), by_seat.ravel(), batch * agents).reshape(batch, agents)


def win_covariance(tables: np.ndarray, episodes: np.ndarray, chance: np.ndarray, agents: int) -> np.ndarray:
    """(batch, agents, agents): of the agents' wins, in independent `episodes` (batch, tables).

    It is also the curvature of the log likelihood.
    """
    batch = len(chance)
    expected = episodes[..., None] * chance
    pairs = (tables[:, :, None] * agents + tables[:, None, :]).ravel()
    places = np.arange(batch)[:, None] * agents**2 + pairs
    products = expected[..., None] * chance[:, :, None]
    shared = np.bincount(places.ravel(), products.ravel(), batch * agents**2).reshape(batch, agents, agents)
    return by_agent(tables, expected, agents)[:, :, None] * np.eye(agents) - shared


def fit_strengths(
    tables: np.ndarray, wins: np.ndarray, agents: int, start: np.ndarray | None = None
) -> np.ndarray:
    """(batch, agents): the likeliest strengths given `wins` (batch, tables, seats), by Newton's method."""
    at_once = max(_NUMBERS_AT_ONCE // (agents**2 + tables.size * tables.shape[1]), 1)
    if len(wins) > at_once:
        parts = [wins[first : first + at_once] for first in range(0, len(wins), at_once)]
        return np.concatenate([fit_strengths(tables, part, agents, start) for part in parts])

    episodes = wins.sum(axis=2)
    won = by_agent(tables, wins, agents)
    strengths = np.zeros((len(wins), agents))
    if start is not None:
        strengths += start
    for _ in range(_MAX_ITERATIONS):
        chance = chances(tables, strengths)
        expected = by_agent(tables, episodes[..., None] * chance, agents)
        curvature = win_covariance(tables, episodes, chance, agents) + _RIDGE * np.eye(agents)
        step = np.linalg.solve(curvature, (won - expected)[..., None])[..., 0]
        step -= step.mean(axis=1, keepdims=True)
        longest = np.abs(step).max(axis=1, keepdims=True)
        strengths += step / np.maximum(longest, 1)  # a full step overshoots on lopsided records
        if longest.max() < 1e-6:
            break
    return strengths
