"""Ratings of the policies that runs have kept, against their steps and CPU time."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dino_envs.arena import seating
from dino_envs.arena.entrants import Entrant, enter
from dino_envs.arena.episodes import Fixtures, Played
from dino_envs.arena.match import Match
from dino_envs.arena.seeds import review_seeds, seeds_of
from dino_envs.arena.shards import Logistics
from dino_envs.arena.standings import outcome_arrays
from dino_envs.arena.stats.ratings import Estimates, Tallies, estimate
from dino_envs.common.imports import may_import
from dino_envs.common.tabular import as_csv
from dino_envs.engine.game import Game
from dino_envs.policies.provenance import Provenance
from dino_envs.policies.run_files import POLICY_FILE, kept_file, kept_steps
from dino_envs.render.figures import add_legend, line_style, new_figure, plain, save_figure, tidy

MOST_POINTS = 12  # of one method
MOST_POLICIES = 240


class Point(NamedTuple):
    """A method at one moment of its training, as the mean of its seeds. An opponent has no steps."""

    method: str
    seeds: int
    steps: int | None
    cpu_minutes: float | None
    rating: float
    low: float
    high: float


class _Moment(NamedTuple):
    """A method's policies at one moment of its training, one for each seed."""

    method: str
    files: list[Path]
    provenances: list[Provenance]

    @property
    def steps(self) -> int | None:
        mean = _mean_if_known([each.total_steps for each in self.provenances])
        return None if mean is None else round(mean)

    @property
    def cpu_minutes(self) -> float | None:
        mean = _mean_if_known([each.cpu_seconds for each in self.provenances])
        return None if mean is None else round(mean / 60, 3)


def _mean_if_known(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if len(known) == len(values) else None


def shared_kept_steps(runs: Sequence[Path]) -> list[int]:
    return sorted(set.intersection(*(set(kept_steps(run)) for run in runs)))


def _moments(method: str, runs: Sequence[Path], most: int) -> list[_Moment]:
    """The policies that all seeds kept at one step, thinned out evenly, and then their last."""
    from dino_envs.policies.policy import Policy

    steps = shared_kept_steps(runs)
    chosen = np.unique(np.linspace(0, len(steps) - 1, min(len(steps), most - 1)).round().astype(int))
    kept = [[kept_file(run, steps[index]) for run in runs] for index in chosen]
    last = [run / POLICY_FILE for run in runs]

    moments: list[_Moment] = []
    for files in [*kept, last]:
        provenances = [
            Provenance.of_facts(Policy.load(file, allow_imports=may_import()).facts) for file in files
        ]
        if not moments or provenances != moments[-1].provenances:  # the last policy may also have been kept
            moments.append(_Moment(method, files, provenances))
    return moments


def _fixtures(agents: int, opponents: int, players: int, episodes: int) -> list[Fixtures]:
    """Seat each agent against the opponents before it. The first agents are the opponents."""
    fixtures: list[Fixtures] = []
    for agent in range(agents):
        for opponent in range(min(agent, opponents)):
            order = (agent, *[opponent] * (players - 1))
            fixtures.append(seating.duplicate([order], episodes, table=len(fixtures)))
    return fixtures


def _estimates(played: Played, entrants: list[Entrant], entries: list[list[int]], anchor: int) -> Estimates:
    seeds = seeds_of(entrants, [None] * len(entrants), played.episodes)
    copies: dict[int, int] = {}
    for agents in entries:
        copies |= review_seeds("", [seeds[agent] for agent in agents]).copies_among(agents)
    return estimate(Tallies.of(*outcome_arrays(played)), entries, anchor, copies)


def rate_progress(
    methods: Mapping[str, Sequence[Path]],
    game: Game,
    opponents: Sequence[str],
    anchor: str,
    episodes: int,
    seed: int,
    logistics: Logistics,
) -> list[Point]:
    """Rate every kept policy in one fit. Each plays the `opponents`, who also play each other."""
    runs = sum(map(len, methods.values()))
    most_points = min(max(MOST_POLICIES // runs, 1), MOST_POINTS)
    moments = [moment for name, seeds in methods.items() for moment in _moments(name, seeds, most_points)]

    entrants = [enter(name, game) for name in opponents]
    entries = [[index] for index in range(len(opponents))]
    for moment in moments:
        entries.append(list(range(len(entrants), len(entrants) + len(moment.files))))
        entrants += [enter(file, game) for file in moment.files]
    fixtures = _fixtures(len(entrants), len(opponents), game.players, episodes)
    played = Match(game, entrants, fixtures, seed).record(logistics)

    estimates = _estimates(played, entrants, entries, opponents.index(anchor))
    ratings = [estimates.rating(entry).rounded(1) for entry in range(len(entries))]
    points = [Point(name, 1, None, None, *rating) for name, rating in zip(opponents, ratings)]
    for moment, rating in zip(moments, ratings[len(opponents) :]):
        points.append(Point(moment.method, len(moment.files), moment.steps, moment.cpu_minutes, *rating))
    return points


def progress_csv(points: Sequence[Point]) -> str:
    return as_csv(Point._fields, points)


def _draw_method(axes: Any, points: list[Point], costs: list[float], style: dict[str, str]) -> Any:
    lows, highs = [point.low for point in points], [point.high for point in points]
    if len(points) > 1:
        axes.fill_between(costs, lows, highs, color=style["color"], alpha=0.2, lw=0)
    else:
        axes.vlines(costs, lows, highs, color=style["color"], alpha=0.2, lw=6)
    return axes.plot(costs, [point.rating for point in points], ms=3, **style)[0]


def _name_opponents(axes: Any, points: Sequence[Point], labels: Mapping[str, str]) -> None:
    """Write the opponents' names to the right of their lines, moved down where two would overlap."""
    bottom, height = axes.get_ylim()
    line_height = 0.055 * (height - bottom)
    for point in sorted(points, key=lambda point: -point.rating):
        height = min(point.rating, height - line_height)
        name = plain(labels[point.method])
        axes.text(1.01, height, name, transform=axes.get_yaxis_transform(), va="center", color="0.35")


def plot_progress(
    points: Sequence[Point], labels: Mapping[str, str], opponents: int, anchor: str, paths: Sequence[Path]
) -> None:
    """Plot the ratings against steps and against CPU time.

    The first of `points` are the `opponents`, which are drawn as lines across. `labels` are by entry.
    """
    opponent_points, method_points = points[:opponents], points[opponents:]
    methods = list(dict.fromkeys(point.method for point in method_points))
    figure = new_figure(9, 3.9)
    by_steps, by_time = figure.subplots(1, 2, sharey=True)
    panels = [(by_steps, "steps", 1e6, "million steps"), (by_time, "cpu_minutes", 1, "CPU minutes")]

    lines = {}
    for axes, cost, unit, title in panels:
        for point in opponent_points:
            axes.axhline(point.rating, color="0.55", lw=0.8, ls="--")
        for number, method in enumerate(methods):
            own = [
                point
                for point in method_points
                if point.method == method and getattr(point, cost) is not None
            ]
            if own:
                costs = [getattr(point, cost) / unit for point in own]
                lines[labels[method]] = _draw_method(axes, own, costs, line_style(number))
        highest_cost = max((getattr(point, cost) or 0) / unit for point in method_points)
        axes.set(xlabel=title, xlim=(0, 1.04 * highest_cost or 1))
        tidy(axes)

    ratings = [point.rating for point in points]  # a perfect record's interval is too wide to show whole
    margin = 0.15 * (max(ratings) - min(ratings)) + 30
    by_steps.set_ylim(min(ratings) - margin, max(ratings) + margin)
    _name_opponents(by_time, opponent_points, labels)
    by_steps.set_ylabel(plain(f"rating, with {anchor} at 1,000"))
    add_legend(figure, lines, "Bands: 95% intervals")
    save_figure(figure, paths)
