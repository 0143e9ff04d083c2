"""Where things go in the leaderboard's plots. Places are in percent of a plot's width or height."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

from dino_envs.arena.ratings import ANCHOR_RATING
from dino_envs.arena.standings import Row

HOPELESS_GAP = 400  # in rating, below the next entry
LINE_HEIGHT = 5.5  # of a label
MAX_LABELS = 16


@dataclass(frozen=True)
class Axis:
    first: float
    last: float
    ticks: list[int]

    def place(self, value: float) -> float:
        """A value beyond the axis is put at its end."""
        percent = 100 * (value - self.first) / (self.last - self.first)
        return round(min(max(percent, 0), 100), 2)


def _lowest_shown(ratings: list[float]) -> float:
    """Of descending ratings, without those that are below the anchor and would squash the rest."""
    for above, below in itertools.pairwise(ratings[1:]):
        span_of_the_rest = ratings[0] - above
        if below < ANCHOR_RATING and above - below > max(HOPELESS_GAP, 0.75 * span_of_the_rest):
            return above
    return ratings[-1]


def rating_axis(rows: list[Row]) -> Axis:
    ratings = sorted((row.rating for row in rows), reverse=True)
    highest, lowest = ratings[0], _lowest_shown(ratings)
    shown = [row for row in rows if row.rating >= lowest]
    room_for_intervals = max(highest - lowest, 100) / 2
    low = max(min(row.low for row in shown), lowest - room_for_intervals)
    high = min(max(row.high for row in shown), highest + room_for_intervals)

    step = next((step for step in (10, 20, 50, 100, 200, 500) if high - low <= 5 * step), 1000)
    first, last = math.floor(low / step) * step, math.floor(high / step + 1) * step
    return Axis(first, last, list(range(first, last + 1, step)))


def _spread_out(places: list[float]) -> list[float]:
    """Descending places, moved apart so that their labels neither overlap nor leave the plot."""
    spread: list[float] = []
    for index, place in enumerate(places):
        under_the_last = min(place, spread[-1] - LINE_HEIGHT) if spread else place
        room_for_the_rest = LINE_HEIGHT * (len(places) - 1 - index)
        spread.append(max(under_the_last, room_for_the_rest))
    return spread


def budget_chart(rows: list[Row], cost: str) -> dict[str, Any] | None:
    """Rating against one `cost` of the budget, on a log scale. Entries that cost nothing are lines across."""
    ratings = rating_axis(rows)
    shown = [row for row in rows if row.budget[cost] is not None and row.rating >= ratings.first]
    powers = [math.log10(row.budget[cost]) for row in shown if row.budget[cost]]
    if not powers:
        return None
    first, last = math.floor(min(powers) - 0.05), math.ceil(max(powers) + 0.05)
    costs = Axis(first, last, list(range(first, last + 1)))

    shown.sort(key=lambda row: -row.rating)
    labels = _spread_out([ratings.place(row.rating) for row in shown[:MAX_LABELS]])
    points = []
    for row, label in itertools.zip_longest(shown, labels):
        x = costs.place(math.log10(row.budget[cost])) if row.budget[cost] else None
        points.append({"row": row, "x": x, "label": label})
    return {"ratings": ratings, "costs": costs, "points": points}
