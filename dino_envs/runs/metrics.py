"""A run's metrics, in CSV and for TensorBoard. A log that cannot be written never stops a run."""

import contextlib
import csv
import io
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dino_envs.common.errors import UserError, is_installed
from dino_envs.common.files import write_file
from dino_envs.common.terminal import printable, say
from dino_envs.runs.metrics_csv import Row as Row
from dino_envs.runs.metrics_csv import read_metrics as read_metrics

SECONDS_AFTER_A_FAILURE = 60  # each try at a file that is held open makes the run wait some seconds


@contextlib.contextmanager
def dispensable(told: set[str] | None = None) -> Iterator[None]:
    """For a file that the run can do without, such as one that a spreadsheet holds open on Windows.

    A warning that is in `told` is not given again.
    """
    try:
        yield
    except (UserError, OSError) as error:
        if told is None or str(error) not in told:
            say(printable(f"Warning: {str(error).rstrip('.')}. The run goes on."), stderr=True)
        if told is not None:
            told.add(str(error))


class MetricsLog:
    def __init__(self, csv_file: Path, history: list[Row]) -> None:
        """`history` is a checkpoint's. Whatever was logged after that checkpoint is dropped."""
        self.csv_file, self.history = csv_file, history
        self._told: set[str] = set()
        self._next_csv_try = 0.0
        self._board: Any = None
        if is_installed("tensorboard"):
            from torch.utils.tensorboard import SummaryWriter

            with dispensable(self._told):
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
            with dispensable(self._told):
                for name in row.keys() - {"steps"}:
                    board.add_scalar(name, row[name], int(row["steps"]))
                board.flush()
                self._board = board

    def _write_csv(self) -> None:
        """All of it each time, so that one success makes up for earlier failures."""
        # Each heading starts with a word of ours, so no spreadsheet takes an agent's name for a formula.
        columns = list(dict.fromkeys(name for row in self.history for name in row))
        text = io.StringIO()
        writer = csv.DictWriter(text, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(self.history)
        with dispensable(self._told):
            self._next_csv_try = time.monotonic() + SECONDS_AFTER_A_FAILURE
            write_file(self.csv_file, text.getvalue())
            self._next_csv_try = 0.0

    def close(self) -> None:
        if self.history:
            self._write_csv()
        if self._board is not None:
            with dispensable(self._told):
                self._board.close()
