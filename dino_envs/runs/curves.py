"""Learning curves, with intervals over training seeds."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dino_envs.arena.ratings import seed_noise
from dino_envs.common.files import PathLike
from dino_envs.common.tables import as_csv
from dino_envs.render.figures import new_figure, plain, save_figure, tidy
from dino_envs.runs.metrics import Row

PANELS_A_ROW = 3
Methods = Mapping[str, Sequence[list[Row]]]  # by name, each seed's metrics


class Curve(NamedTuple):
    steps: np.ndarray
    mean: np.ndarray
    band: np.ndarray | None  # (2, steps), a 95% interval over the seeds, if there are several


def curve_of(runs: Sequence[list[Row]], column: str) -> Curve | None:
    """At the first seed's steps, over the stretch that all seeds cover."""
    curves = [np.array([(row["steps"], row[column]) for row in run if column in row]) for run in runs]
    if not all(map(len, curves)):
        return None
    first, last = max(curve[0, 0] for curve in curves), min(curve[-1, 0] for curve in curves)
    steps = np.unique(curves[0][:, 0].clip(min(first, last), last))
    values = np.array([np.interp(steps, *curve.T) for curve in curves])
    if len(runs) == 1:
        return Curve(steps, values[0], None)
    noise = (seed_noise(at, 4000, np.random.default_rng(0)) for at in values.T)
    band = values.mean(axis=0) + np.transpose([np.percentile(each, [2.5, 97.5]) for each in noise])
    return Curve(steps, values.mean(axis=0), band.clip(0, 1) if column.startswith("eval/") else band)


def _columns(methods: Methods) -> list[str]:
    logged = (name for runs in methods.values() for run in runs for row in run for name in row)
    return list(dict.fromkeys(name for name in logged if name.startswith("eval/"))) or ["train/loss"]


def curves_csv(methods: Methods) -> str:
    rows = []
    for column in _columns(methods):
        for label, runs in methods.items():
            if curve := curve_of(runs, column):
                low, high = (
                    [[None] * len(curve.steps)] * 2 if curve.band is None else curve.band.round(6).tolist()
                )
                points = zip(curve.steps.astype(int).tolist(), curve.mean.round(6).tolist(), low, high)
                rows += [[label, column, len(runs), *point] for point in points]
    return as_csv(["method", "metric", "seeds", "steps", "mean", "low", "high"], rows)


def line_style(number: int) -> dict[str, str]:
    """Markers tell lines apart in print, and past the ten colours."""
    return {"color": f"C{number % 10}", "marker": "os^Dv<>"[number % 7]}


def plot_curves(methods: Methods, path: PathLike, *more_paths: PathLike) -> None:
    """A panel for each opponent and variant, and a line for each method, given as its seeds' metrics."""
    columns = _columns(methods)
    opponents = sum(" on " not in column for column in columns)
    across = min(opponents if opponents > 1 else len(columns), PANELS_A_ROW + (opponents == 4))
    down = math.ceil(len(columns) / across)
    figure, lines = new_figure(max(3.6 * across, 6), 0.6 + 2.8 * down + 0.12 * len(methods)), {}
    for place, column in enumerate(columns, start=1):
        panel = figure.add_subplot(down, across, place)
        for number, (label, runs) in enumerate(methods.items()):
            if curve := curve_of(runs, column):
                style = line_style(number)
                if curve.band is not None:
                    panel.fill_between(curve.steps / 1e6, *curve.band, color=style["color"], alpha=0.2, lw=0)
                lines[plain(label)] = panel.plot(curve.steps / 1e6, curve.mean, ms=3, clip_on=False, **style)[
                    0
                ]
        title = plain(column.replace("eval/", "Score against ", 1)).replace(" on ", "\non ", 1)
        panel.set(title=title, xlabel="million steps", xlim=(0, None))
        if column.startswith("eval/"):
            panel.set_ylim(0, 1)
        tidy(panel)
    bands = "Bands: 95% intervals over seeds" if any(len(runs) > 1 for runs in methods.values()) else None
    figure.legend(
        lines.values(), list(lines), loc="outside lower center", ncols=2, frameon=False, title=bands
    )
    save_figure(figure, [path, *more_paths])
