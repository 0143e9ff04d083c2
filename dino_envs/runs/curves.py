"""Learning curves, with intervals over training seeds."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dino_envs.arena.display import options_text
from dino_envs.arena.seeds import Review, Seed, described, review_seeds
from dino_envs.arena.stats.intervals import mean_margin, share_interval
from dino_envs.common.files import PathLike
from dino_envs.common.tabular import as_csv
from dino_envs.policies.provenance import LENGTH_TOLERANCE, are_close, are_equally_long
from dino_envs.render.figures import add_legend, line_style, new_figure, plain, save_figure, tidy
from dino_envs.runs.histories import History
from dino_envs.runs.metrics import Row

PANELS_A_ROW = 3
Seeds = Sequence[History | list[Row]]  # each seed's metrics
Methods = Mapping[str, Seeds]


class Curve(NamedTuple):
    steps: np.ndarray
    mean: np.ndarray
    band: np.ndarray | None  # (2, steps): a 95% interval, or NaN where it has none. None for one seed.
    seeds: np.ndarray  # how many reach each step


class Panel(NamedTuple):
    column: str  # of the metrics
    options: str  # those in which its game differs from that of another panel of this column
    curves: dict[str, Curve]  # by method


def _histories(seeds: Seeds) -> list[History]:
    return [seed if isinstance(seed, History) else History(seed) for seed in seeds]


def _review(method: str, histories: list[History]) -> Review:
    seeds = []
    for history in histories:
        without_clocks = [
            item for row in history.rows for item in row.items() if not item[0].startswith("time/")
        ]
        seeds.append(Seed(method, history.training, [repr(without_clocks)]))
    return review_seeds(method, seeds)


def _distinct(histories: list[History]) -> list[History]:
    """Drop the seeds that repeat another, which would narrow the band."""
    copies = _review("", histories).copies
    return [history for place, history in enumerate(histories) if place not in copies]


def _with_shared_ends(lines: list[np.ndarray], histories: list[History]) -> list[np.ndarray]:
    """End equally long seeds, which stop a few steps apart, at their mean step, as the ratings do."""

    def end_together(first: int, second: int) -> bool:
        trainings = [training for seed in (first, second) if (training := histories[seed].training)]
        if len(trainings) == 2:
            return are_equally_long(trainings)
        return are_close([lines[first][-1, 0], lines[second][-1, 0]])

    aligned = []
    for seed, line in enumerate(lines):
        end = round(np.mean([other[-1, 0] for place, other in enumerate(lines) if end_together(seed, place)]))
        earlier_points = line[:-1][line[:-1, 0] < end]
        aligned.append(np.vstack([earlier_points, (end, line[-1, 1])]))
    return aligned


def _band_at(values: np.ndarray, histories: list[History], column: str) -> tuple[float, float]:
    """Return the 95% interval of the mean of one value for each seed."""
    if len(values) < 2 or not np.isfinite(values).all():
        return math.nan, math.nan
    mean, margin = float(values.mean()), mean_margin(values)
    is_score = column.startswith("eval/") and 0 <= values.min() <= values.max() <= 1
    episodes = min(history.episodes or 0 for history in histories)
    if is_score and episodes:
        deals = math.ceil(episodes / histories[0].options["players"])
        score = share_interval(mean, episodes * len(values), deals, seed_margin=margin)
        return score.low, score.high
    if np.ptp(values) == 0:  # seeds that agree exactly say nothing about the error
        return math.nan, math.nan
    if is_score:
        return max(mean - margin, 0), min(mean + margin, 1)
    return mean - margin, mean + margin


def curve_of(seeds: Seeds, column: str) -> Curve | None:
    """Return a metric's curve at the longest seed's steps, as the mean of the seeds that reach each."""
    histories = [each for each in _distinct(_histories(seeds)) if any(column in row for row in each.rows)]
    if not histories:
        return None
    # Each is (points, 2), with the steps and the values.
    lines = [
        np.array([(row["steps"], row[column]) for row in each.rows if column in row]) for each in histories
    ]

    lines = _with_shared_ends(lines, histories)
    firsts, lasts = np.array([(line[0, 0], line[-1, 0]) for line in lines]).T
    start_together = np.ptp(firsts) <= LENGTH_TOLERANCE * lasts.max()
    start = min(firsts.max(), lasts.min()) if start_together else firsts.min()
    steps = np.unique(np.concatenate([lines[lasts.argmax()][:, 0].clip(min=start), [start], lasts]))

    values = np.array([np.interp(steps, *line.T) for line in lines])  # (seeds, steps)
    reaches = (firsts[:, None] <= steps) & (steps <= lasts[:, None])
    points = [values[reaches[:, place], place] for place in range(len(steps))]
    means = np.array([point.mean() for point in points])
    band = np.transpose([_band_at(point, histories, column) for point in points]) if len(lines) > 1 else None
    return Curve(steps, means, band, reaches.sum(axis=0))


def _panels_of(column: str, methods: dict[str, list[History]]) -> list[Panel]:
    """One for each game on which the column's scores were taken."""
    logged = [
        (method, history, history.options_behind(column))
        for method, histories in methods.items()
        for history in histories
        if any(column in row for row in history.rows)
    ]
    games = [options for _, _, options in logged]
    by_game: dict[str, dict[str, list[History]]] = {}
    for method, history, options in logged:
        varied = {
            key: value for key, value in options.items() if any(game.get(key) != value for game in games)
        }
        by_game.setdefault(options_text(varied), {}).setdefault(method, []).append(history)

    panels = []
    for game, its_methods in by_game.items():
        curves = {
            method: curve for method, seeds in its_methods.items() if (curve := curve_of(seeds, column))
        }
        panels.append(Panel(column, game, curves))
    return panels


def _panels(methods: Methods) -> list[Panel]:
    """Return a panel for each opponent and variant of the evaluations, or for the loss if there are none."""
    histories = {method: _histories(seeds) for method, seeds in methods.items()}
    rows = [row for seeds in histories.values() for history in seeds for row in history.rows]
    columns = dict.fromkeys(column for row in rows for column in row if column.startswith("eval/"))
    return [panel for column in columns or ["train/loss"] for panel in _panels_of(column, histories)]


def curves_csv(methods: Methods) -> str:
    """Where games differ, the metric's name says on which it was taken."""
    rows = []
    for panel in _panels(methods):
        metric = f"{panel.column} with {panel.options}" if panel.options else panel.column
        for method, curve in panel.curves.items():
            for place, steps in enumerate(curve.steps):
                ends = [None, None]
                if curve.band is not None and not np.isnan(curve.band[0, place]):
                    ends = curve.band[:, place].round(6).tolist()
                mean = round(float(curve.mean[place]), 6)
                rows.append([method, metric, int(curve.seeds[place]), int(steps), mean, *ends])
    return as_csv(["method", "metric", "seeds", "steps", "mean", "low", "high"], rows)


def _draw_curve(axes: Any, curve: Curve, seeds: int, style: dict[str, str]) -> Any:
    """Draw a curve, dotted where fewer than all the method's `seeds` reach."""
    millions = curve.steps / 1e6
    if curve.band is not None:
        axes.fill_between(millions, *curve.band, color=style["color"], alpha=0.2, lw=0)
    is_whole = curve.seeds == seeds
    if not is_whole.all():
        axes.plot(millions, curve.mean, ":", ms=3, mfc="white", clip_on=False, **style)
    return axes.plot(millions, np.where(is_whole, curve.mean, np.nan), ms=3, clip_on=False, **style)[0]


def _title(panel: Panel) -> str:
    title = plain(panel.column.replace("eval/", "Score against ", 1)).replace(" on ", "\non ", 1)
    return f"{title}\nwith {plain(panel.options)}" if panel.options else title


def _panels_across(panels: list[Panel]) -> int:
    """Choose the number of panels in a row, so that each variant or game starts a row where that fits."""
    opponents = len({panel.column for panel in panels if " on " not in panel.column})
    if opponents == 4:
        return 4
    return max(min(opponents if opponents > 1 else len(panels), PANELS_A_ROW), 1)


def plot_curves(methods: Methods, path: PathLike, *more_paths: PathLike) -> None:
    """A panel for each opponent, variant and game, with a line for each method's seeds."""
    panels = _panels(methods)
    games = list(dict.fromkeys(panel.options for panel in panels))
    panels.sort(key=lambda panel: games.index(panel.options))
    across = _panels_across(panels)
    down = max(math.ceil(len(panels) / across), 1)
    figure = new_figure(max(3.6 * across, 6), 0.6 + 2.8 * down)

    reviews = {method: _review(method, _histories(seeds)) for method, seeds in methods.items()}
    lines, has_dots = {}, False
    for place, panel in enumerate(panels, start=1):
        axes = figure.add_subplot(down, across, place)
        for method, curve in panel.curves.items():
            seeds = len(methods[method]) - len(reviews[method].copies)
            lines[method] = _draw_curve(axes, curve, seeds, line_style(list(methods).index(method)))
            has_dots = has_dots or curve.seeds.min() < seeds
        axes.set(title=_title(panel), xlabel="million steps", xlim=(0, None))
        axes.locator_params("x", nbins=5)
        if panel.column.startswith("eval/"):
            axes.set_ylim(0, 1)
        tidy(axes)

    keys = []
    if any(curve.band is not None for panel in panels for curve in panel.curves.values()):
        keys.append("Bands: 95% intervals over seeds")
    if has_dots:
        keys.append("Dotted: only some of the seeds")
    labelled = {
        described(method, len(seeds), reviews[method].caveats): lines[method]
        for method, seeds in methods.items()
        if method in lines
    }
    add_legend(figure, labelled, ". ".join(keys) or None)
    save_figure(figure, [path, *more_paths])
