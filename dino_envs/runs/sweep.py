"""Train every run of a sweep, then plot them and rank them."""

import csv
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dino_envs.arena.entrants import Method
from dino_envs.arena.printing import print_standings
from dino_envs.arena.result import Result, store_result
from dino_envs.arena.tournament import check_size, tournament
from dino_envs.common.errors import UserError, is_installed
from dino_envs.common.files import write_file
from dino_envs.common.imports import may_import
from dino_envs.common.terminal import printable, say
from dino_envs.common.workers import Workers
from dino_envs.engine.game import Game
from dino_envs.policies.run_files import write_points
from dino_envs.runs.callbacks import Callback
from dino_envs.runs.evaluation import options_label
from dino_envs.runs.folder import RunFolder
from dino_envs.runs.grid import Point, Sweep
from dino_envs.runs.metrics import best_effort
from dino_envs.runs.parallel import train_all


@dataclass(frozen=True)
class _Ranking:
    """The points that are evaluated on one game, and so can be ranked together."""

    points: list[Point]
    game_label: str  # the options in which its game differs from the others', if there are any others

    @property
    def game(self) -> Game:
        return self.points[0].plans[0].evaluation.game

    @property
    def opponents(self) -> list[str]:
        names = [name for point in self.points for name in point.plans[0].evaluation.opponents]
        return list(dict.fromkeys(names))

    @property
    def episodes(self) -> int:
        return max(point.plans[0].evaluation.final_episodes for point in self.points)

    @property
    def is_played(self) -> bool:
        return self.episodes > 0 and len(self.points) + len(self.opponents) > 1


def _rules_of(point: Point) -> dict[str, Any]:
    """The options of its evaluation. The reward changes neither the play nor who wins."""
    options = point.plans[0].evaluation.game.options
    return {key: value for key, value in options.items() if key != "reward"}


def _rankings(points: list[Point]) -> list[_Ranking]:
    rules = [_rules_of(point) for point in points]
    varied_keys = [key for key in rules[0] if any(other[key] != rules[0][key] for other in rules)]
    by_game: dict[str, list[Point]] = {}
    for point, options in zip(points, rules):
        game_label = options_label({key: options[key] for key in varied_keys})
        by_game.setdefault(game_label, []).append(point)
    return [_Ranking(its_points, game_label) for game_label, its_points in by_game.items()]


def _check_size(ranking: _Ranking) -> None:
    seeds_of_each_entry = [len(point.plans) for point in ranking.points] + [1] * len(ranking.opponents)
    try:
        check_size(seeds_of_each_entry, ranking.game.players, ranking.episodes)
    except UserError as error:
        raise UserError(
            f"in the sweep's closing tournament, {error}. Lower 'evaluation.final_episodes'."
        ) from None


def run_sweep(sweep: Sweep, workers: Workers, callbacks: Sequence[Callback], quiet: bool) -> None:
    folder = sweep.folder
    played = [ranking for ranking in _rankings(sweep.points) if ranking.is_played]
    for ranking in played:
        _check_size(ranking)

    with folder.locked():
        folder.describe(sweep.config, sweep.plans[0].setup.game.options, sweep.facts)
        write_points(folder.path, {point.label: point.folders for point in sweep.points})
        if not quiet:
            say(printable(f"Training {len(sweep.plans)} runs in {folder.path}"))
        train_all(sweep.plans, workers, callbacks, quiet)
        draw_curves({point.label: point.folders for point in sweep.points}, folder)
        _rank(played, folder, workers, quiet)
    if not quiet:
        what = "The runs, the table and curves.png" if played else "The runs and curves.png"
        say(printable(f"{what} are in {folder.path}."))


def _rank(rankings: list[_Ranking], folder: RunFolder, workers: Workers, quiet: bool) -> None:
    """A tournament for each game, in tournament.json, tournament-2.json and so on, and one summary."""
    results = []
    for number, ranking in enumerate(rankings, start=1):
        methods = [Method(point.label, point.folders) for point in ranking.points]
        result = tournament(
            ranking.game.id,
            [*methods, *ranking.opponents],
            ranking.episodes,
            options=ranking.game.options,
            jobs=workers.jobs,
            ray=workers.ray,
            progress=not quiet,
            allow_imports=may_import(),
        )
        file = folder.tournament if number == 1 else folder.path / f"tournament-{number}.json"
        store_result(result, file)
        results.append(result)
        if not quiet:
            if ranking.game_label:
                say(printable(f"With the options {ranking.game_label}:"))
            print_standings(result)
    if results:
        with best_effort():
            write_file(folder.path / "summary.csv", _summary(rankings, results))
    if len(results) > 1 and not quiet:
        say("Each game has its own ranking. To rank all points on one game, choose it in evaluation.options.")


def _summary(rankings: list[_Ranking], results: list[Result]) -> str:
    """The standings as CSV. Those of different games follow one another, with a column that tells which."""
    if not rankings[0].game_label:
        return results[0].table("csv")
    rows = []
    for ranking, result in zip(rankings, results):
        for row in csv.DictReader(io.StringIO(result.table("csv"))):
            rows.append(row | {"game_options": ranking.game_label})
    columns = list(dict.fromkeys(column for row in rows for column in row))
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, lineterminator="\n")  # the tables have escaped users' text
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def draw_curves(methods: Mapping[str, Sequence[Path]], folder: RunFolder) -> None:
    if not is_installed("matplotlib"):
        say("There is no curves.png, since matplotlib is not installed.", stderr=True)
        return
    from dino_envs.runs.curves import plot_curves
    from dino_envs.runs.histories import history_of

    with best_effort():
        histories = {name: [history_of(run) for run in runs] for name, runs in methods.items()}
        plot_curves(histories, folder.curves)
