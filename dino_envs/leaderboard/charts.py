"""Where things go in the leaderboard's plots. Places are in percent of a plot's width or height."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

from dino_envs.arena.ratings import ANCHOR_RATING
from dino_envs.arena.standings import Row

HOPELESS_GAP = 400  # in rating, below the next entry
LINE_HEIGHT = 5.5
MAX_LABELS = 16


@dataclass(frozen=True)
class Axis:
    first: float
    last: float
    ticks: list[Any]

    def place(self, value: float) -> float:
        """A value beyond the axis is put at its end."""
        return round(min(max(100 * (value - self.first) / (self.last - self.first), 0), 100), 2)


def rating_axis(rows: list[Row]) -> Axis:
    """It leaves out entries that are below the anchor, and so far behind that they would squash the rest."""
    ratings = sorted((row.rating for row in rows), reverse=True)
    floor = next(
        (
            above
            for above, below in itertools.pairwise(ratings[1:])
            if below < ANCHOR_RATING and above - below > max(HOPELESS_GAP, 0.75 * (ratings[0] - above))
        ),
        ratings[-1],
    )
    shown, slack = [row for row in rows if row.rating >= floor], max(ratings[0] - floor, 100) / 2
    low = max(min(row.low for row in shown), floor - slack)
    high = min(max(row.high for row in shown), ratings[0] + slack)
    step = next((step for step in (10, 20, 50, 100, 200, 500) if high - low <= 5 * step), 1000)
    first, last = math.floor(low / step) * step, math.floor(high / step + 1) * step
    return Axis(first, last, list(range(first, last + 1, step)))


def _spread_out(places: list[float]) -> list[float]:
    """Descending places, moved apart so that their labels do not overlap."""
    spread = list(itertools.accumulate(places, lambda above, place: min(place, above - LINE_HEIGHT)))
    return [max(place, LINE_HEIGHT * (len(spread) - 1 - index)) for index, place in enumerate(spread)]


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
    points = [
        {
            "row": row,
            "x": costs.place(math.log10(row.budget[cost])) if row.budget[cost] else None,
            "label": label,
        }
        for row, label in itertools.zip_longest(shown, labels)
    ]
    return {"ratings": ratings, "costs": costs, "points": points}
