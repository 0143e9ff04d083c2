"""A run's metrics. Reports read metrics.json, while metrics.csv and TensorBoard's files are only output.

A log that cannot be written never stops a run.
"""

import contextlib
import csv
import io
import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dino_envs.common.errors import UserError, is_installed
from dino_envs.common.files import write_file
from dino_envs.common.formats import Format, read_json, write_json
from dino_envs.common.schema import Schema, parse
from dino_envs.common.terminal import printable, say
from dino_envs.runs.folder import RunFolder
from dino_envs.runs.upgrades import earlier_metrics

METRICS = Format("metrics")
Row = dict[str, float]
SECONDS_AFTER_A_FAILURE = 60  # each try at a file that is held open makes the run wait some seconds


@contextlib.contextmanager
def best_effort(told: set[str] | None = None) -> Iterator[None]:
    """Turn a failure to write a file into a warning, as for one that a spreadsheet holds open on Windows.

    A warning that is in `told` is not given again.
    """
    try:
        yield
    except (UserError, OSError) as error:
        if told is None or str(error) not in told:
            say(printable(f"Warning: {str(error).rstrip('.')}. The run goes on."), stderr=True)
        if told is not None:
            told.add(str(error))


class _Metrics(Schema):
    model_config = {"extra": "ignore"}
    rows: list[dict[str, int | float]]


def write_metrics(folder: RunFolder, rows: list[Row]) -> None:
    """Write metrics.json. JSON has no NaN, so a metric that is not finite is left out of its row."""
    finite = [{name: value for name, value in row.items() if math.isfinite(value)} for row in rows]
    write_json(folder.metrics, METRICS.stamped(rows=finite), indent=None)


def read_metrics(folder: RunFolder) -> list[Row]:
    """Return the rows that a run had logged at its last checkpoint."""
    if folder.metrics.exists():
        content, file = read_json(folder.metrics, METRICS), folder.metrics
    else:
        rows, file = earlier_metrics(folder)
        content = {"rows": rows}
    rows = parse(_Metrics, content, f"{file} is damaged").rows
    if any("steps" not in row for row in rows):
        raise UserError(f"{file} is damaged: a row of its metrics has no steps")
    return rows


class MetricsLog:
    """Writes each row to metrics.csv and to TensorBoard as it comes."""

    def __init__(self, csv_file: Path, history: list[Row]) -> None:
        """Go on from a checkpoint's `history`, and drop whatever was logged after that checkpoint."""
        self.csv_file, self.history = csv_file, history
        self._told: set[str] = set()
        self._next_csv_try = 0.0
        self._board: Any = None
        if is_installed("tensorboard"):
            from torch.utils.tensorboard import SummaryWriter

            with best_effort(self._told):
                resumed_at = int(history[-1]["steps"]) + 1 if history else 0
                self._board = SummaryWriter(csv_file.parent / "tensorboard", purge_step=resumed_at)

    def add(self, row: Row) -> None:
        to_six_digits = {name: float(f"{value:.6g}") for name, value in row.items()}
        self.history.append(to_six_digits | {"steps": row["steps"]})
        if time.monotonic() >= self._next_csv_try:
            self._write_csv()
        self._write_tensorboard(row)

    def _write_tensorboard(self, row: Row) -> None:
        board, self._board = self._board, None  # one that has failed is not tried again
        if board is not None:
            with best_effort(self._told):
                for name in row.keys() - {"steps"}:
                    board.add_scalar(name, row[name], int(row["steps"]))
                board.flush()
                self._board = board

    def _write_csv(self) -> None:
        """Write the whole file, so that one success makes up for earlier failures."""
        # Each heading starts with a word of ours, so no spreadsheet takes an agent's name for a formula.
        columns = list(dict.fromkeys(name for row in self.history for name in row))
        text = io.StringIO()
        writer = csv.DictWriter(text, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(self.history)
        with best_effort(self._told):
            self._next_csv_try = time.monotonic() + SECONDS_AFTER_A_FAILURE
            write_file(self.csv_file, text.getvalue())
            self._next_csv_try = 0.0

    def close(self) -> None:
        if self.history:
            self._write_csv()
        if self._board is not None:
            with best_effort(self._told):
                self._board.close()
