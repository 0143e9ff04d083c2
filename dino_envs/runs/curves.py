"""Learning curves, with intervals over training seeds."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dino_envs.arena.ratings import seed_noise
from dino_envs.common.errors import require
from dino_envs.common.files import PathLike, atomic_file
from dino_envs.common.terminal import printable
from dino_envs.runs.metrics import Row

PANELS_A_ROW = 3


def _plain(text: str) -> str:
    return printable(text).replace("$", r"\$")


def _draw_method(panel: Any, runs: Sequence[list[Row]], column: str, colour: str) -> Any:
    curves = [np.array([(row["steps"], row[column]) for row in run if column in row]) for run in runs]
    if not all(map(len, curves)):
        return None
    steps = curves[0][:, 0]
    scores = np.array([np.interp(steps, *curve.T) for curve in curves])
    mean = scores.mean(axis=0)
    if len(runs) > 1:
        noise = (seed_noise(at, 4000, np.random.default_rng(0)) for at in scores.T)
        spread = np.transpose([np.percentile(each, [2.5, 97.5]) for each in noise])
        panel.fill_between(steps / 1e6, *(mean + spread), color=colour, alpha=0.2, lw=0)
    return panel.plot(steps / 1e6, mean, color=colour, marker=".")[0]


def plot_curves(methods: Mapping[str, Sequence[list[Row]]], path: PathLike) -> None:
    """A panel for each opponent and variant, and a line for each method, given as its seeds' metrics."""
    require("Drawing curves", "matplotlib")
    from matplotlib.figure import Figure

    logged = (name for runs in methods.values() for run in runs for row in run for name in row)
    columns = list(dict.fromkeys(name for name in logged if name.startswith("eval/"))) or ["train/loss"]
    opponents = sum(" on " not in column for column in columns)
    across = min(opponents if opponents > 1 else len(columns), PANELS_A_ROW + (opponents == 4))
    down = math.ceil(len(columns) / across)
    figure = Figure(
        figsize=(max(3.6 * across, 6), 0.6 + 2.8 * down + 0.12 * len(methods)), layout="constrained"
    )
    lines = {}
    for place, column in enumerate(columns, start=1):
        panel = figure.add_subplot(down, across, place)
        for number, (label, runs) in enumerate(methods.items()):
            if line := _draw_method(panel, runs, column, f"C{number}"):
                lines[_plain(label)] = line
        title = _plain(column.replace("eval/", "Score against ", 1)).replace(" on ", "\non ", 1)
        panel.set(title=title, xlabel="million steps")
        if column.startswith("eval/"):
            panel.set_ylim(0, 1.02)
        panel.grid(alpha=0.3)
        panel.spines[["top", "right"]].set_visible(False)
    bands = "Bands: 95% intervals over seeds" if any(len(runs) > 1 for runs in methods.values()) else None
    figure.legend(
        lines.values(), list(lines), loc="outside lower center", ncols=2, frameon=False, title=bands
    )
    with atomic_file(path) as file:
        figure.savefig(file, format="png", dpi=110)
