"""Read what earlier releases stored in a run folder, as this one would have stored it."""

import csv
import io
import re
from pathlib import Path
from typing import Any

from dino_envs.agents.name_syntax import as_in_0_3
from dino_envs.arena.result_file import TOURNAMENT
from dino_envs.common.errors import UserError
from dino_envs.common.files import read_text
from dino_envs.common.formats import MAX_JSON_BYTES, Content, Format, read_json
from dino_envs.policies.model import file_header
from dino_envs.runs.config import (
    as_earlier_stages,
    parse_general_keys,
    with_versions,
)
from dino_envs.runs.config_files import names_a_config, read_config
from dino_envs.runs.folder import RunFolder
from dino_envs.runs.overrides import varied_keys


def _from_format_1(old: Content) -> Content:
    """Upgrade a checkpoint that kept neither its games in progress, nor its config, nor a digest."""
    return old | {"task": None, "sha256": None, "cpu_seconds": old["seconds"], "values": old.get("values")}


def _from_format_2(old: Content) -> Content:
    """Upgrade a checkpoint that kept only the keys of its config that can never change."""
    config = old["task"] and dict(old["task"])
    if config and names_a_config(config.get("start_from")):  # its earlier stages went only by this name
        del config["start_from"]
    return old | {"config": config}


def _from_format_3(old: Content) -> Content:
    """Upgrade a checkpoint whose tensors have fixed names, and whose agents may lack their versions."""
    config = old["config"] and with_versions(old["config"] | {"format": 2})
    return old | {
        "has_fixed_names": True,
        "config": config,
        "history": _with_versions_in_headings(old["history"]),
    }


def _with_versions_in_headings(rows: Any) -> Any:
    """Name the opponents in the metrics of release 0.3.0 or before as their run's config now does."""

    def heading(old: str) -> str:
        found = re.fullmatch(r"(eval/|rollout/)(.*?)( on .*)?", old)
        return f"{found[1]}{as_in_0_3(found[2])}{found[3] or ''}" if found else old

    return [{heading(name): value for name, value in row.items()} for row in rows]


CHECKPOINT = Format("checkpoint", upgrades=(_from_format_1, _from_format_2, _from_format_3))


def stored_config(folder: RunFolder) -> dict[str, Any]:
    """Read a run's config.yaml. Releases up to 0.2.0 kept each earlier stage only in that stage's folder."""
    config = read_config(folder.config)
    config.setdefault("format", 1)  # which the sweeps of those releases left out
    if not (names_a_config(config.get("start_from")) and folder.first_stage.config.exists()):
        return config
    earlier = stored_config(folder.first_stage)
    earlier["seed"] = parse_general_keys(earlier, str(folder.first_stage.config)).seed
    stages = as_earlier_stages(earlier, parse_general_keys(config, str(folder.config)).seed)
    return config | {"start_from": stages, "first_stage": {}}


def start_name(folder: RunFolder) -> str | None:
    """Return the config or policy that a run was told to start from. Up to 0.2.0, only its config says."""
    start = read_config(folder.config).get("start_from")
    return start if isinstance(start, str) else folder.read_facts().start_from


def holds_a_best_response(folder: RunFolder) -> bool:
    """Tell whether `exploit` trained this run. Up to 0.2.0, only its result says so."""
    if folder.read_facts().exploits is not None:
        return True
    try:
        return "best_response" in read_json(folder.tournament, TOURNAMENT)
    except UserError:
        return False


def earlier_metrics(folder: RunFolder) -> tuple[Any, Path]:
    """Return the unchecked rows of a run of release 0.3.0 or before, and the file that had them.

    Such a run has no metrics.json. Its checkpoint holds the rows, and if that has gone, only metrics.csv
    does.
    """
    if folder.checkpoint.exists():
        header = CHECKPOINT.opened(file_header(folder.checkpoint), folder.checkpoint)
        return header.get("history"), folder.checkpoint
    lines = csv.DictReader(io.StringIO(read_text(folder.metrics_csv, MAX_JSON_BYTES), newline=""))
    try:
        rows = [{name: float(cell) for name, cell in line.items() if cell} for line in lines]
        if rows and all("steps" in row for row in rows):
            return _with_versions_in_headings(sorted(rows, key=lambda row: row["steps"])), folder.metrics_csv
    except (ValueError, TypeError, csv.Error):
        pass
    raise UserError(
        f"{folder.metrics_csv} is the run's only copy of its metrics, and is no longer as the run wrote it. "
        "Put the checkpoint back, or save the file with its headings first, commas and decimal points."
    )


def only_names_its_stages(data: dict[str, Any]) -> bool:
    """Tell whether a stored config lacks its earlier stages: one of 0.2.0 or before, or a grid over them."""
    grid = data.get("grid")
    return names_a_config(data.get("start_from")) or (
        isinstance(grid, dict) and "start_from" in varied_keys(grid)
    )
