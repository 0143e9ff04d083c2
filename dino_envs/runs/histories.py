"""A run's evaluations, from its folder: their scores, their game, and their steps from the very start."""

import contextlib
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dino_envs.arena.tournament import rated_game
from dino_envs.common.errors import UserError
from dino_envs.common.schema import Count, Schema, parse
from dino_envs.engine.game import Game
from dino_envs.engine.registry import find_spec
from dino_envs.engine.variants import split_by_table, written_out
from dino_envs.policies.header import file_header
from dino_envs.policies.provenance import Provenance, provenance_in
from dino_envs.runs.config_files import read_config
from dino_envs.runs.folder import RunFolder
from dino_envs.runs.metrics import Row, read_metrics

_ROUNDING = 1e-5  # metrics are logged to six digits


class _Section(Schema):
    model_config = {"extra": "ignore"}


class _Variant(_Section):
    name: str | None = None
    options: dict[str, Any] = {}


class _Evaluation(_Section):
    options: dict[str, Any] = {}
    variants: list[_Variant] | None = None
    opponents: list[str] | None = None
    episodes: Count = 200


class StoredConfig(_Section):
    """What figures need of a run's config. Reading no more, it imports nothing that the config names."""

    env: str
    options: dict[str, Any] = {}
    start_from: Any = None
    evaluation: _Evaluation = _Evaluation()

    @classmethod
    def of(cls, run: Path) -> "StoredConfig":
        file = RunFolder(run).config
        return parse(cls, read_config(file), str(file), typed=True)

    def game(self, changes: dict[str, Any] | None = None) -> Game:
        """The game of its evaluations, with `changes` to the options."""
        spec = find_spec(self.env)
        options = self.options | self.evaluation.options | (changes or {})
        table = split_by_table(spec, written_out(spec, options, f"options of {spec.id}"))[0]
        return rated_game(self.env, {key: table[key] for key in options} | {"reward": "outcome"})


@dataclass
class History:
    """One seed's metrics. The rest is known only if they were read from a run's folder."""

    rows: list[Row]
    episodes: int | None = None  # of each evaluation
    options: dict[str, Any] = field(default_factory=dict)  # of the game that it was evaluated on
    variants: dict[str, dict[str, Any]] = field(default_factory=dict)  # what each named one changes in them
    training: Provenance | None = None
    warnings: list[str] = field(default_factory=list)

    def options_behind(self, column: str) -> dict[str, Any]:
        """The options of a column's game, apart from those that its heading spells out."""
        variant = column.partition(" on ")[2]
        options = self.options.copy()
        for name, changes in self.variants.items():
            if variant == name or variant.startswith(f"{name} "):
                options |= changes
        return {key: value for key, value in options.items() if f" {key}=" not in column}


def history_of(run: Path) -> History:
    """Its steps include those of the policy that it started from, and earlier stages come before its rows."""
    folder, config = RunFolder(run), StoredConfig.of(run)
    training = provenance_in(folder.policy)
    rows, warnings = _logged_rows(folder, training)
    offset = training.earlier_steps if training else 0
    history = History(
        rows=[row | {"steps": offset + row["steps"]} for row in rows],
        episodes=config.evaluation.episodes,
        options=config.game().options,
        variants={each.name: each.options for each in config.evaluation.variants or () if each.name},
        training=training,
        warnings=warnings,
    )
    history.warnings += _changes_of_game(folder, offset)
    if offset and folder.first_stage.policy.exists():
        _prepend_stage(history, history_of(folder.first_stage.path), run)
    elif config.start_from and not offset:
        history.warnings.append(
            f"{run} does not say how many steps its starting policy had trained for, "
            "so its curve counts only its own."
        )
    return history


def _changes_of_game(folder: RunFolder, offset: int) -> list[str]:
    """A run may be resumed with another evaluation, and its config tells only of the last."""
    warnings = []
    for step, changes in folder.read_facts().changes.items():
        keys = [key for key in changes if key.startswith(("evaluation.options", "evaluation.variants"))]
        if keys and step.isdecimal():
            warnings.append(
                f"The curve of {folder.path} is of another game up to step {offset + int(step):,}, "
                f"because the run was resumed there with a new {keys[0]}."
            )
    return warnings


def _prepend_stage(history: History, earlier: History, run: Path) -> None:
    if (earlier.options, earlier.variants) != (history.options, history.variants):
        history.warnings.append(
            f"The curve of {run} leaves out its earlier stages, which were evaluated with other options."
        )
        return
    columns = {column for row in history.rows for column in row}
    start = history.rows[0]["steps"] if history.rows else math.inf
    rows_before = [row for row in earlier.rows if row["steps"] < start]
    history.rows[:0] = [
        {name: value for name, value in row.items() if name in columns} for row in rows_before
    ]
    history.warnings += earlier.warnings


class _Checkpoint(_Section):
    history: list[Row]


def _checkpoint_rows(folder: RunFolder) -> list[Row] | None:
    """The copy of the metrics that nobody opens in a spreadsheet."""
    with contextlib.suppress(UserError):
        rows = parse(_Checkpoint, file_header(folder.checkpoint), str(folder.checkpoint)).history
        if all("steps" in row for row in rows):
            return rows
    return None


def _logged_rows(folder: RunFolder, training: Provenance | None) -> tuple[list[Row], list[str]]:
    """The rows up to the run's policy, and a warning if metrics.csv is not to be trusted."""
    last_step = training.steps if training else math.inf  # a killed run has logged beyond its last save
    kept = _checkpoint_rows(folder)
    if kept is None:
        rows = [row for row in read_metrics(folder.metrics) if row["steps"] <= last_step]
        warning = f"{folder.path} has no checkpoint against which to check its metrics.csv for edits."
        if training and not training.is_unfinished and (not rows or rows[-1]["steps"] < last_step):
            warning += f" It ends before step {last_step:,}, where the run did."
        return rows, [warning]

    problem = None
    if folder.metrics.exists():
        try:
            in_file = [row for row in read_metrics(folder.metrics) if row["steps"] <= last_step]
            if difference := _first_difference(in_file, kept):
                problem = f"{folder.metrics} was edited, or is out of date: {difference}"
        except UserError as error:
            problem = str(error)
    if problem is None:
        return kept, []
    return kept, [f"{problem.rstrip('.')}. The curves use the checkpoint's copy of the metrics instead."]


def _plotted_cells(rows: list[Row]) -> dict[tuple[float, str], float]:
    """By step and heading, in lower case."""
    cells = {(row["steps"], heading.lower()): value for row in rows for heading, value in row.items()}
    return {
        key: value for key, value in cells.items() if key[1].startswith("eval/") or key[1] == "train/loss"
    }


def _first_difference(in_file: list[Row], kept: list[Row]) -> str | None:
    found, logged = _plotted_cells(in_file), _plotted_cells(kept)
    for key in sorted(found.keys() | logged.keys()):
        cell = f"{key[1]} at step {key[0]:,.0f}"
        if key not in found:
            return f"it lacks {cell}"
        if key not in logged:
            return f"the run never logged {cell}"
        if not math.isclose(found[key], logged[key], rel_tol=_ROUNDING, abs_tol=1e-9):
            return f"{cell} is {found[key]:g}, where the run logged {logged[key]:g}"
    return None
