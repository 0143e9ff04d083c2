"""From finished runs and sweeps to a paper's curves, table and ratings."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dino_envs.agents.names import is_name
from dino_envs.arena.entrants import Method, labelled
from dino_envs.arena.result import Result
from dino_envs.arena.shards import Logistics
from dino_envs.arena.standings import ANCHOR, distinct_names
from dino_envs.arena.tournament import rated_game, tournament
from dino_envs.common.errors import UserError, brief, flag, keywords, require, suggestion, text, whole_number
from dino_envs.common.files import PathLike, as_path, check_writable, write_file
from dino_envs.common.registry import versioned
from dino_envs.common.schema import Schema, listed, parse
from dino_envs.common.terminal import printable, say
from dino_envs.common.trust import decides_trust
from dino_envs.common.workers import Workers
from dino_envs.engine.game import Game
from dino_envs.engine.registry import find_spec
from dino_envs.engine.variants import split_by_table, written_out
from dino_envs.policies.locating import kept_steps
from dino_envs.runs.config_agents import check_trusted
from dino_envs.runs.config_files import read_config
from dino_envs.runs.curves import curves_csv, plot_curves
from dino_envs.runs.folder import RunFolder
from dino_envs.runs.metrics import read_metrics
from dino_envs.runs.progress import plot_progress, progress_csv, rate_progress

TABLES = {"table.tex": "latex", "table.md": "markdown", "table.csv": "csv"}
PROGRESS_EPISODES = 200  # at most, of each kept policy against each opponent


class _Evaluation(Schema):
    model_config = {"extra": "ignore"}
    options: dict[str, Any] = {}
    opponents: list[str] | None = None


class _Stored(Schema):
    """What a report needs of a run's config. Reading no more, it imports nothing that the config names."""

    model_config = {"extra": "ignore"}
    env: str
    options: dict[str, Any] = {}
    evaluation: _Evaluation = _Evaluation()

    def game(self, changes: dict[str, Any]) -> Game:
        spec, options = find_spec(self.env), self.options | self.evaluation.options | changes
        table = split_by_table(spec, written_out(spec, options, f"options of {spec.id}"))[0]
        return rated_game(self.env, {key: table[key] for key in options} | {"reward": "outcome"})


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
    entries = labelled(runs if isinstance(runs, Mapping) else listed(runs))
    if not entries:
        raise UserError("a report needs at least one run's or sweep's folder")
    folders = [[_run_folder(seed) for seed in seeds] for _, seeds, _ in entries]
    labels = [label or seeds[0].resolve().name for (label, _, _), seeds in zip(entries, folders)]
    return dict(zip(distinct_names(labels), folders))


def _setting(methods: dict[str, list[Path]], options: dict[str, Any]) -> tuple[Game, list[str]]:
    """The game on which all the runs were evaluated, and all their opponents."""
    files = [RunFolder(run).config for runs in methods.values() for run in runs]
    configs = [parse(_Stored, read_config(file), str(file)) for file in files]
    game = configs[0].game(options)
    for file, other in ((file, config.game(options)) for file, config in zip(files, configs)):
        if other.id != game.id:
            raise UserError(
                f"{file.parent} is of {other.id}, and {files[0].parent} of {game.id}: report them apart"
            )
        for key in (key for key in game.options if game.options[key] != other.options[key]):
            raise UserError(
                f"{file.parent} and {files[0].parent} were evaluated with different options: "
                f"choose the table's with --option {key}=VALUE"
            )
    scripts = ["random", *(name for name in ("greedy", "expert") if getattr(game.spec, name))]
    named = (scripts if each.evaluation.opponents is None else each.evaluation.opponents for each in configs)
    return game, list(dict.fromkeys(name for names in named for name in names)) or scripts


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
    """What `dino-envs report` does: write curves, a table and ratings over time to the folder `out`.

    `runs` are run folders, sweeps' folders or `Method`s of runs, in a list or a dict by label. They play
    each other and the `opponents`, by default those of their evaluations, for `episodes` a table, dealt by
    `seed`. `anchor` is the opponent that is rated 1,000: by default `greedy`, or else the first. `options`
    change the game, and `jobs`, `progress` and `allow_imports` are as in `tournament`, whose `Result` it
    returns. Runs of unlike games, or a folder that holds none, are a `UserError`.
    """
    require("A report", "torch", "safetensors", "matplotlib")
    methods, folder, episodes = _methods(runs), as_path(out), whole_number("episodes", episodes, 1)
    game, their_opponents = _setting(methods, keywords("options", options))
    if opponents is None:
        for name in their_opponents:
            check_trusted(name, game)
    names = (
        their_opponents
        if opponents is None
        else list(dict.fromkeys(text("an opponent's name", each) for each in listed(opponents)))
    )
    if not names or set(names) & methods.keys():
        raise UserError("a report needs opponents, whose names differ from those of its methods")
    if anchor is None:
        anchor = next((name for name in names if versioned(name) == ANCHOR), names[0])
    if text("anchor", anchor) not in names:
        raise UserError(f"the anchor {brief(anchor)} is not among the opponents. {suggestion(anchor, names)}")
    if RunFolder(folder).facts.exists():
        raise UserError(f"{folder} is a run's or a sweep's own folder: give the report another")
    check_writable(folder / "table.tex")
    histories = {
        name: [read_metrics(RunFolder(run).metrics) for run in seeds] for name, seeds in methods.items()
    }

    logistics = Logistics(
        Workers(jobs), journal=folder / "report.partial", progress=flag("progress", progress)
    )
    result = tournament(
        game.id, [*(Method(*method) for method in methods.items()), *names], episodes, seed,
        options=game.options, anchor=anchor, jobs=jobs, journal=logistics.journal, progress=progress,
        allow_imports=allow_imports,
    )  # fmt: skip
    fewer = min(episodes, PROGRESS_EPISODES)
    points = rate_progress(methods, game, names, anchor, fewer, seed, logistics)
    result.save(folder / "standings.json")
    for file, format in TABLES.items():
        write_file(folder / file, result.table(format))
    write_file(folder / "curves.csv", curves_csv(histories))
    plot_curves(histories, folder / "curves.pdf", folder / "curves.png")
    write_file(folder / "ratings.csv", progress_csv(points))
    plot_progress(points, list(methods), len(names), anchor, [folder / "ratings.pdf", folder / "ratings.png"])
    for name in (name for name, seeds in methods.items() if progress and not all(map(kept_steps, seeds))):
        say(
            printable(f"Only the last policy of {name} is rated: train with keep_every for a curve."),
            stderr=True,
        )
    return result
