"""A report's cross-play between each method's seeds, as a table and as heat maps."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dino_envs.arena.shards import Logistics
from dino_envs.arena.standings import distinct_names
from dino_envs.arena.stats.payoffs import Payoffs
from dino_envs.arena.tournament import play_seeds
from dino_envs.common import tabular
from dino_envs.engine.game import Game
from dino_envs.render.figures import new_figure, plain, save_figure

MOST_SEEDS = 10  # of each method, since the pairs grow with their square
MOST_EPISODES = 400  # for each pair
PANELS_IN_A_ROW = 3
LEAST_SPREAD = 0.25  # of the colours around 0.5, so that noise does not look like a difference


def cross_play_of(
    methods: Mapping[str, list[Path]], game: Game, episodes: int, seed: int, logistics: Logistics
) -> dict[str, Payoffs]:
    """Play each method's seeds against each other, labelled by the names of their folders."""
    matrices = {}
    for method, runs in methods.items():
        if len(runs) > 1:
            runs = runs[:MOST_SEEDS]
            result = play_seeds(game, runs, min(episodes, MOST_EPISODES), seed, logistics)
            payoffs = result.payoffs(distinct_names(result.labels))
            payoffs.rows[:] = payoffs.columns[:] = distinct_names([run.resolve().name for run in runs])
            matrices[method] = payoffs
    return matrices


def cross_play_csv(matrices: Mapping[str, Payoffs]) -> str:
    rows = []
    for method, payoffs in matrices.items():
        for row, column in np.argwhere(~np.eye(len(payoffs.rows), dtype=bool)):
            figures = [float(matrix[row, column]) for matrix in (payoffs.scores, payoffs.low, payoffs.high)]
            rows.append([method, payoffs.rows[row], payoffs.columns[column], *figures])
    return tabular.as_csv(["method", "run", "opponent", "score", "score_low", "score_high"], rows)


def plot_cross_play(matrices: Mapping[str, Payoffs], paths: Sequence[Path]) -> None:
    columns = min(len(matrices), PANELS_IN_A_ROW)
    rows = math.ceil(len(matrices) / columns)
    side = 1.8 + 0.5 * max(len(payoffs.rows) for payoffs in matrices.values())
    figure = new_figure(columns * side + 1.2, rows * side + 0.5)
    spread = max(LEAST_SPREAD, *(np.nanmax(abs(payoffs.scores - 0.5)) for payoffs in matrices.values()))
    for place, (method, payoffs) in enumerate(matrices.items(), 1):
        image = _draw(figure.add_subplot(rows, columns, place), method, payoffs, spread)
    figure.colorbar(image, ax=figure.axes, shrink=0.8, label="the row's score against the column")
    figure.supxlabel("A star marks a score whose 95% interval does not contain 0.5.", fontsize="small")
    save_figure(figure, paths)


def _draw(panel: Any, method: str, payoffs: Payoffs, spread: float) -> Any:
    scores = np.where(np.eye(len(payoffs.rows), dtype=bool), np.nan, payoffs.scores)
    panel.set_facecolor("0.6")  # shows on the diagonal, where no seed plays itself
    image = panel.imshow(scores, cmap="RdBu", vmin=0.5 - spread, vmax=0.5 + spread)
    for row, column in np.argwhere(~np.isnan(scores)):
        is_decided = not payoffs.low[row, column] <= 0.5 <= payoffs.high[row, column]
        is_dark = abs(scores[row, column] - 0.5) > 0.6 * spread
        label = f"{scores[row, column]:.2f}{'*' if is_decided else ''}"
        panel.text(column, row, label, ha="center", va="center", color="white" if is_dark else "black")
    names = [plain(name) for name in payoffs.rows]
    panel.set_xticks(range(len(names)), names, rotation=45, ha="right")
    panel.set_yticks(range(len(names)), names)
    panel.set_title(plain(method))
    return image
