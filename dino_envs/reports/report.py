"""From finished runs and sweeps to a paper's curves, table and ratings."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dino_envs.agents.names import check_may_make, is_name
from dino_envs.arena.display import options_text, shortcomings
from dino_envs.arena.entrants import Method, labelled
from dino_envs.arena.result import Result
from dino_envs.arena.seeds import described
from dino_envs.arena.shards import Logistics
from dino_envs.arena.standings import ANCHOR, distinct_names
from dino_envs.arena.tournament import tournament
from dino_envs.common.errors import UserError, brief, flag, keywords, require, suggestion, text, whole_number
from dino_envs.common.files import PathLike, as_path, check_writable, write_file
from dino_envs.common.imports import decides_trust
from dino_envs.common.output import move_aside
from dino_envs.common.registry import versioned
from dino_envs.common.schema import listed
from dino_envs.common.terminal import printable, say
from dino_envs.common.workers import Workers
from dino_envs.engine.game import Game
from dino_envs.reports.cross_play import cross_play_csv, cross_play_of, plot_cross_play
from dino_envs.reports.ratings import Point, plot_progress, progress_csv, rate_progress, shared_kept_steps
from dino_envs.runs.config import Config
from dino_envs.runs.config_files import located
from dino_envs.runs.curves import curves_csv, plot_curves
from dino_envs.runs.evaluation import default_opponents, evaluated_game
from dino_envs.runs.folder import RunFolder
from dino_envs.runs.histories import History, config_of, history_of

STANDINGS = "standings.json"
TABLES = {"table.tex": "latex", "table.md": "markdown", "table.csv": "csv"}
FIGURES = [
    f"{figure}.{suffix}" for figure in ("curves", "ratings", "cross_play") for suffix in ("csv", "pdf", "png")
]
PROGRESS_EPISODES = 200  # at most, of each kept policy against each opponent


def _run_folder(given: Any) -> Path:
    if not is_name(given):
        raise UserError(f"a report takes the folders of runs and sweeps, not {brief(given)}")
    run = RunFolder(as_path(given))
    if not run.facts.is_file():
        raise UserError(f"{run.path} is not a run's or a sweep's folder")
    if not run.policy.exists():
        raise UserError(f"{run.path} has no policy yet: continue it with dino-envs train {run.path} --resume")
    return run.path


def _methods(runs: Any) -> dict[str, list[Path]]:
    """Each method's run folders, by its name."""
    labels, folders = [], []
    for label, seeds, _ in labelled(runs if isinstance(runs, Mapping) else listed(runs)):
        folders.append([_run_folder(seed) for seed in seeds])
        labels.append(label or folders[-1][0].resolve().name)
    if not labels:
        raise UserError("a report needs at least one run's or sweep's folder")
    return dict(zip(distinct_names(labels), folders))


def _shared_game(configs: dict[Path, Config], changes: dict[str, Any]) -> Game:
    """The game on which all the runs were evaluated, once the user's `changes` are made."""
    changes = changes | {"reward": "outcome"}
    first_run, first_config = next(iter(configs.items()))
    game = evaluated_game(first_config, changes)
    for run, config in configs.items():
        other = evaluated_game(config, changes)
        if other.id != game.id:
            raise UserError(
                f"{run} was trained on {other.id}, and {first_run} on {game.id}: "
                "report them apart, with one report for each game"
            )
        if differing := [key for key, value in game.options.items() if other.options[key] != value]:
            raise UserError(
                f"{run} and {first_run} were evaluated with different options: "
                f"choose the options of the report's tournament with --option {differing[0]}=VALUE"
            )
    return game


def _their_opponents(configs: dict[Path, Config], game: Game) -> list[str]:
    """Return the opponents of all the runs' evaluations. Files name them, so imports need permission."""
    scripts = default_opponents(game)
    names: list[str] = []
    for run, config in configs.items():
        theirs = scripts if config.evaluation.opponents is None else config.evaluation.opponents
        names += [located(name, RunFolder(run).path_bases(), game.id) for name in theirs]
    names = list(dict.fromkeys(names)) or scripts
    for name in names:
        check_may_make(name, game)
    return names


def _anchor(given: str | None, opponents: list[str]) -> str:
    if given is None:
        return next((name for name in opponents if versioned(name) == ANCHOR), opponents[0])
    if text("anchor", given) not in opponents:
        raise UserError(
            f"the anchor {brief(given)} is not among the opponents. {suggestion(given, opponents)}"
        )
    return given


def _check_folder(folder: Path) -> None:
    if RunFolder(folder).facts.exists():
        raise UserError(f"{folder} is a run's or a sweep's own folder: choose another --out for the report")
    check_writable(folder / STANDINGS)


def _curve_warnings(histories: dict[str, list[History]], game: Game) -> list[str]:
    sentences = []
    for method, seeds in histories.items():
        for history in seeds:
            sentences += history.warnings
            other = {key: value for key, value in history.options.items() if value != game.options[key]}
            if other:
                in_table = options_text({key: game.options[key] for key in other})
                sentences.append(
                    f"The curves of {method} are with {options_text(other)}, "
                    f"and the table and the ratings with {in_table}."
                )
    return list(dict.fromkeys(sentences))


def _write(folder: Path, result: Result, histories: dict[str, list[History]], points: list[Point]) -> None:
    move_aside(folder / name for name in [STANDINGS, *TABLES, *FIGURES])  # all, so that two reports never mix
    result.save(folder / STANDINGS)
    for file, format in TABLES.items():
        write_file(folder / file, result.table(format))

    write_file(folder / "curves.csv", curves_csv(histories))
    plot_curves(histories, folder / "curves.pdf", folder / "curves.png")

    labels = {row.name: described(row.name, row.seeds, shortcomings(row)) for row in result.standings}
    opponents = len(labels) - len(histories)
    write_file(folder / "ratings.csv", progress_csv(points))
    plot_progress(points, labels, opponents, result.anchor, [folder / "ratings.pdf", folder / "ratings.png"])


@decides_trust
def report(
    runs: Any,
    out: PathLike,
    *,
    opponents: Sequence[str] | None = None,
    anchor: str | None = None,
    episodes: int = 1000,
    seed: int = 0,
    options: Mapping[str, Any] | None = None,
    jobs: int = 1,
    progress: bool = False,
    allow_imports: bool = False,
) -> Result:
    """Write learning curves, a results table, ratings and cross-play for runs, as `dino-envs report` does.

    Args:
        runs: Run folders, sweep folders or `Method`s of runs, in a list or in a dict by label. Their final
            policies play each other and the opponents.
        out: The folder to write to. The files of an earlier report there are moved aside.
        opponents: The names of the opponents. By default they are those of the runs' evaluations.
        anchor: The opponent that is rated 1,000. By default it is `greedy`, or else the first opponent.
        episodes: The number of episodes for each table of agents.
        seed: The seed of the deals, dice and agents.
        options: Game options that replace those of the runs' evaluations.
        jobs: The number of processes that play the episodes.
        progress: Whether to show progress bars.
        allow_imports: Whether code that a config or a policy names as `module:Name` may be imported.

    Returns:
        The `Result` of the tournament. Its `warnings` list any problems with the runs' seeds or metrics.

    Raises:
        UserError: If a folder holds no run, or the runs were evaluated on different games or options.
    """
    require("A report", "matplotlib")
    methods, folder = _methods(runs), as_path(out)
    episodes = whole_number("episodes", episodes, 1)
    configs = {run: config_of(run) for seeds in methods.values() for run in seeds}
    game = _shared_game(configs, keywords("options", options))
    if opponents is None:
        opponents = _their_opponents(configs, game)
    opponents = list(dict.fromkeys(text("an opponent's name", name) for name in listed(opponents)))
    if not opponents or set(opponents) & methods.keys():
        raise UserError("a report needs at least one opponent, and no opponent may have the name of a method")
    anchor = _anchor(anchor, opponents)
    _check_folder(folder)
    histories = {name: [history_of(run) for run in seeds] for name, seeds in methods.items()}

    logistics = Logistics(
        Workers(jobs), journal=folder / "report.partial", progress=flag("progress", progress)
    )
    result = tournament(
        game.id,
        [*(Method(name, seeds) for name, seeds in methods.items()), *opponents],
        episodes,
        seed,
        options=game.options,
        anchor=anchor,
        jobs=jobs,
        journal=logistics.journal,
        progress=progress,
        allow_imports=allow_imports,
    )
    result.data["warnings"] += _curve_warnings(histories, game)
    points = rate_progress(
        methods, game, opponents, anchor, min(episodes, PROGRESS_EPISODES), seed, logistics
    )
    matrices = cross_play_of(methods, game, episodes, seed, logistics)
    _write(folder, result, histories, points)
    if matrices:
        write_file(folder / "cross_play.csv", cross_play_csv(matrices))
        plot_cross_play(matrices, [folder / "cross_play.pdf", folder / "cross_play.png"])

    if not progress:  # the command prints them with the standings
        for sentence in result.warnings:
            warnings.warn(printable(sentence), stacklevel=3)
    elif without_curve := [name for name, seeds in methods.items() if not shared_kept_steps(seeds)]:
        hint = (
            f"Only the last policy of {', '.join(without_curve)} is rated: train with keep_every for a curve."
        )
        say(printable(hint), stderr=True)
    return result
