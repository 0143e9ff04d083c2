"""Learning curves, with intervals over training seeds."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from dino_envs.arena.ratings import seed_noise
from dino_envs.common.files import atomic_file
from dino_envs.common.terminal import printable
from dino_envs.runs.metrics import Row


def _plain(text: str) -> str:
    return printable(text).replace("$", r"\$")


def plot_curves(methods: Mapping[str, Sequence[list[Row]]], path: Path) -> None:
    """A panel for each opponent, and a line for each method, which is given as its seeds' metrics."""
    rows = [row for runs in methods.values() for run in runs for row in run]
    columns = list(dict.fromkeys(name for row in rows for name in row if name.startswith("eval/"))) or [
        "train/loss"
    ]
    figure = Figure(figsize=(max(3.6 * len(columns), 6), 3.4 + 0.12 * len(methods)), layout="constrained")
    lines = {}
    for panel, column in zip(figure.subplots(1, len(columns), squeeze=False)[0], columns):
        for colour, (label, runs) in enumerate(methods.items()):
            curves = [np.array([(row["steps"], row[column]) for row in run if column in row]) for run in runs]
            if not len(curves[0]):
                continue
            steps = curves[0][:, 0]
            scores = np.array([np.interp(steps, *curve.T) for curve in curves])
            mean = scores.mean(axis=0)
            (lines[_plain(label)],) = panel.plot(steps / 1e6, mean, color=f"C{colour}", marker=".")
            if len(runs) > 1:
                spread = [
                    np.percentile(seed_noise(at, 4000, np.random.default_rng(0)), [2.5, 97.5])
                    for at in scores.T
                ]
                panel.fill_between(
                    steps / 1e6, *(mean + np.transpose(spread)), color=f"C{colour}", alpha=0.2, lw=0
                )
        panel.set(title=_plain(column.replace("eval/", "Score against ")), xlabel="million steps")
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
