"""A run's evaluations, from its folder: their scores, their game, and their steps from the very start."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dino_envs.policies.provenance import Provenance, provenance_in
from dino_envs.runs.config import Config, parse_general_keys
from dino_envs.runs.config_files import read_config
from dino_envs.runs.evaluation import evaluated_game
from dino_envs.runs.folder import RunFolder
from dino_envs.runs.metrics import Row, read_metrics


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


def config_of(run: Path) -> Config:
    """Read a run's config without importing anything that it names."""
    file = RunFolder(run).config
    return parse_general_keys(read_config(file), str(file))


def history_of(run: Path) -> History:
    """Read a run's history. Its steps count from the very start, and its earlier stages' rows come first."""
    folder, config = RunFolder(run), config_of(run)
    training = provenance_in(folder.policy)
    last_step = training.steps if training else math.inf  # a kill may come between the metrics and the policy
    rows = [row for row in read_metrics(folder) if row["steps"] <= last_step]
    offset = training.earlier_steps if training else 0
    history = History(
        rows=[row | {"steps": offset + row["steps"]} for row in rows],
        episodes=config.evaluation.episodes,
        options=evaluated_game(config, {"reward": "outcome"}).options,
        variants={each.name: each.options for each in config.evaluation.variants or () if each.name},
        training=training,
    )
    history.warnings += _changes_of_game(folder, offset)
    if training and not training.is_unfinished and (not rows or rows[-1]["steps"] < last_step):
        history.warnings.append(f"The metrics of {run} end before step {last_step:,}, where the run did.")
    if offset and folder.first_stage.policy.exists():
        _prepend_stage(history, history_of(folder.first_stage.path), run)
    elif config.start_from and not offset:
        history.warnings.append(
            f"{run} does not say how many steps its starting policy had trained for, "
            "so its curve counts only its own."
        )
    return history


def _changes_of_game(folder: RunFolder, offset: int) -> list[str]:
    """Warn of each time that a run was resumed with another game to evaluate on."""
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
