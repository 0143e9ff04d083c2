"""The one method behind every 95% interval: of scores, ratings, gaps and curves.

A figure is uncertain for two reasons. Other deals would have given other episodes, and other training seeds
other agents. Each reason gives a margin by Student's t, and the margins add as independent errors do.
docs/statistics.md describes the method and how often its intervals hold the truth.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

CONFIDENCE = 0.95
PSEUDO_COUNT = 0.5  # for each side, so that a perfect record has finite odds and still some doubt
_FOR_FOUR_IN_FIVE = (1.96 + 0.84) / 1.96  # how many margins a gap must span for a test's power to be 80%
_NEGLIGIBLE_GAP = 0.01  # in margins


class Interval(NamedTuple):
    value: float
    low: float
    high: float

    def rounded(self, digits: int) -> "Interval":
        # Adding 0.0 turns a negative zero into a plain one.
        return Interval(*(round(float(number), digits) + 0.0 for number in self))

    def widened(self, margin: float) -> "Interval":
        """Add an independent source of error, by the method of variance estimates recovery."""
        below = math.hypot(self.value - self.low, margin)
        above = math.hypot(self.high - self.value, margin)
        return Interval(self.value, self.value - below, self.value + above)


@functools.cache
def student_t(samples: int) -> float:
    """How many standard errors to allow on each side, when they were estimated from this many samples."""
    freedom = max(samples - 1, 1)
    # With t = sqrt(freedom) * tan(angle), the density of the angle is cos(angle) ** (freedom - 1).
    widest = min(math.pi / 2, 10 / math.sqrt(freedom))
    angles = np.linspace(0, widest, 20_001)
    middles = (angles[1:] + angles[:-1]) / 2
    mass = np.append(0, np.cumsum(np.cos(middles) ** (freedom - 1)))
    return math.sqrt(freedom) * math.tan(np.interp(CONFIDENCE * mass[-1], mass, angles))


def seeds_margin(pulls: np.ndarray) -> float:
    """The margin for a method's seeds. `pulls` says how far each seed moved the figure, and sums to zero."""
    seeds = len(pulls)
    if seeds < 2:
        return 0.0
    variance = seeds / (seeds - 1) * float(np.sum(pulls**2))
    return student_t(seeds) * math.sqrt(variance)


def mean_margin(values: np.ndarray) -> float:
    """Return the half-width of the usual t interval, for the mean of one value for each seed."""
    return seeds_margin((values - values.mean()) / len(values))


def episodes_to_settle(
    gap: float, low: float, high: float, episodes: int, seed_margin: float = 0.0
) -> int | None:
    """Estimate how many episodes would show the `gap` four times in five, if it is the true one.

    `low` and `high` are its interval after `episodes`. Of that, no number of episodes shrinks the
    `seed_margin`. Returns None if that alone is too wide, or if the gap is next to nothing.
    """
    margin = min(gap - low, high - gap)  # a lopsided record's is far wider on the side that does not matter
    wanted_margin = abs(gap) / _FOR_FOUR_IN_FIVE
    if abs(gap) < _NEGLIGIBLE_GAP * margin or not margin or not episodes or seed_margin >= wanted_margin:
        return None
    needed = episodes * (margin**2 - seed_margin**2) / (wanted_margin**2 - seed_margin**2)
    return round(float(f"{needed:.2g}"))


def log_odds_ends(smoothed: float, unsmoothed: float, variance: float, deals: int) -> tuple[float, float]:
    """Wilson's interval, in log odds, where it is a margin on either side (Newcombe's inverse sinh).

    The margin is laid around both estimates, with and without the pseudo-counts. So a perfect record, which
    only the pseudo-counts hold back, has an interval that is open on that side.
    """
    margin = 2 * math.asinh(student_t(deals) * math.sqrt(variance) / 2)
    return min(smoothed, unsmoothed) - margin, max(smoothed, unsmoothed) + margin


def _log_odds(share: float) -> float:
    if not 0 < share < 1:
        return math.copysign(math.inf, share - 0.5)
    return math.log(share / (1 - share))


def _share(log_odds: float) -> float:
    return (1 + math.tanh(log_odds / 2)) / 2


def share_interval(
    share: float,
    episodes: float,
    deals: int,
    *,
    measured_variance: float = 0.0,
    unmeasured_part: float = 1.0,
    seed_margin: float = 0.0,
) -> Interval:
    """The interval of a mean share of the win.

    The spread between deals shows most of the variance: `measured_variance`. The `unmeasured_part` is taken
    to be that of independent wins and losses. By default that is all of it, for when only the mean is known.
    """
    smoothed = (share * episodes + PSEUDO_COUNT) / (episodes + 2 * PSEUDO_COUNT)
    win_or_lose = smoothed * (1 - smoothed)
    from_pseudo_counts = (
        PSEUDO_COUNT * (smoothed**2 + (1 - smoothed) ** 2) / (episodes + 2 * PSEUDO_COUNT) ** 2
    )
    variance = measured_variance + unmeasured_part * win_or_lose / episodes + from_pseudo_counts

    low, high = log_odds_ends(_log_odds(smoothed), _log_odds(share), variance / win_or_lose**2, deals)
    widened = Interval(share, _share(low), _share(high)).widened(seed_margin)
    return Interval(share, max(widened.low, 0.0), min(widened.high, 1.0))
