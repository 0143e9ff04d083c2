"""Ratings of the policies that runs have kept, against their steps and CPU time."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dino_envs.arena import seating
from dino_envs.arena.entrants import enter
from dino_envs.arena.ratings import estimate, interval
from dino_envs.arena.shards import Logistics, played_in_shards
from dino_envs.common.errors import UserError
from dino_envs.common.tables import as_csv
from dino_envs.common.trust import may_import
from dino_envs.engine.game import Game
from dino_envs.policies.effort import Effort, effort_of
from dino_envs.policies.locating import POLICY_FILE, kept_file, kept_steps
from dino_envs.render.figures import new_figure, plain, save_figure, tidy
from dino_envs.runs.curves import line_style

MOST_POINTS = 12  # of one method
MOST_POLICIES = 240


class Point(NamedTuple):
    """A method at one stage, as the mean of its seeds. An opponent has no steps."""

    method: str
    seeds: int
    steps: int | None
    cpu_minutes: float | None
    rating: float
    low: float
    high: float


def _stages(runs: Sequence[Path], most: int) -> list[tuple[list[Path], list[Effort]]]:
    """The policies that all seeds kept at one step, thinned out evenly, and then their last."""
    from dino_envs.policies.policy import Policy

    steps = sorted(set.intersection(*(set(kept_steps(run)) for run in runs)))
    chosen = np.unique(np.linspace(0, len(steps) - 1, min(len(steps), most - 1)).round().astype(int))
    stages: list[tuple[list[Path], list[Effort]]] = []
    for files in [
        *([kept_file(run, steps[index]) for run in runs] for index in chosen),
        [run / POLICY_FILE for run in runs],
    ]:
        efforts = [effort_of(Policy.load(file, allow_imports=may_import()).facts) for file in files]
        if not stages or efforts != stages[-1][1]:
            stages.append((files, efforts))
    return stages


def _mean(values: Sequence[float | None], unit: float = 1) -> float | None:
    return None if None in values else float(np.mean(values)) / unit  # type: ignore[arg-type]


def rate_progress(
    methods: Mapping[str, Sequence[Path]],
    game: Game,
    opponents: Sequence[str],
    anchor: str,
    episodes: int,
    seed: int,
    logistics: Logistics,
) -> list[Point]:
    """Every policy plays the `opponents`, who also play each other. One fit rates them all."""
    entrants = [enter(name, game) for name in opponents]
    entries, facts = [[index] for index in range(len(opponents))], [(name, None, None) for name in opponents]
    most = min(max(MOST_POLICIES // sum(map(len, methods.values())), 1), MOST_POINTS)
    for name, runs in methods.items():
        for files, efforts in _stages(runs, most):
            entries.append(list(range(len(entrants), len(entrants) + len(files))))
            entrants += [enter(file, game) for file in files]
            steps, minutes = (
                _mean([each.total_steps for each in efforts]),
                _mean([each.cpu_seconds for each in efforts], 60),
            )
            facts.append((name, steps and round(steps), minutes and round(minutes, 3)))  # type: ignore[arg-type]
    pairs = [
        (agent, opponent) for agent in range(len(entrants)) for opponent in range(min(agent, len(opponents)))
    ]
    fixtures = [
        seating.duplicate([(agent, *[opponent] * (game.players - 1))], episodes, table)
        for table, (agent, opponent) in enumerate(pairs)
    ]
    with played_in_shards(game, entrants, fixtures, seed, logistics) as played:
        for each in (each for each in played.episodes if each.forfeit_seat is not None):
            raise UserError(f"{entrants[each.lineup[each.forfeit_seat or 0]].label} {each.forfeit_cause}")
        lineups, shares, deals = map(
            np.array, zip(*((each.lineup, each.shares, each.deal) for each in played.episodes))
        )
    ratings = estimate(lineups, shares, deals, entries, opponents.index(anchor)).ratings
    return [
        Point(name, len(seeds), *costs, *(round(value, 1) for value in interval(samples)))  # type: ignore[arg-type]
        for (name, *costs), seeds, samples in zip(facts, entries, ratings.T)
    ]


def progress_csv(points: Sequence[Point]) -> str:
    return as_csv(Point._fields, points)


def plot_progress(
    points: Sequence[Point], methods: Sequence[str], opponents: int, anchor: str, paths: Sequence[Path]
) -> None:
    """The first of `points` are the `opponents`, which are drawn as lines across."""
    figure, lines = new_figure(9, 3.9 + 0.12 * len(methods)), {}
    panels = figure.subplots(1, 2, sharey=True)
    for panel, cost, unit, title in zip(
        panels, ("steps", "cpu_minutes"), (1e6, 1), ("million steps", "CPU minutes")
    ):
        for each in points[:opponents]:
            panel.axhline(each.rating, color="0.55", lw=0.8, ls="--")
        for number, name in enumerate(methods):
            own = [
                each for each in points[opponents:] if each.method == name and getattr(each, cost) is not None
            ]
            if own:
                x, rating, low, high = np.array([(getattr(each, cost) / unit, *each[-3:]) for each in own]).T
                style = line_style(number)
                band = panel.fill_between if len(own) > 1 else panel.vlines
                band(x, low, high, color=style["color"], alpha=0.2, lw=0 if len(own) > 1 else 6)
                lines[plain(name)] = panel.plot(x, rating, ms=3, **style)[0]
        panel.set(xlabel=title, xlim=(0, None))
        tidy(panel)
    for each in points[:opponents]:
        panels[1].text(
            1.01,
            each.rating,
            plain(each.method),
            transform=panels[1].get_yaxis_transform(),
            va="center",
            color="0.35",
        )
    ratings = [each.rating for each in points]  # a perfect record's interval is too wide to show whole
    margin = 0.15 * (max(ratings) - min(ratings)) + 30
    panels[0].set(
        ylabel=plain(f"rating, with {anchor} at 1,000"), ylim=(min(ratings) - margin, max(ratings) + margin)
    )
    figure.legend(
        lines.values(),
        list(lines),
        loc="outside lower center",
        ncols=2,
        frameon=False,
        title="Bands: 95% intervals",
    )
    save_figure(figure, paths)
