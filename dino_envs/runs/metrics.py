"""A run's metrics, in CSV and for TensorBoard."""

import contextlib
import csv
import io
from collections.abc import Iterator
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

from dino_envs.common.errors import UserError
from dino_envs.common.files import write_file

Row = dict[str, float]


class MetricsLog:
    def __init__(self, csv_file: Path, history: list[Row]) -> None:
        """`history` is a checkpoint's. Whatever was logged after that checkpoint is dropped."""
        self.csv_file, self.history = csv_file, history
        self._board_folder = csv_file.parent / "tensorboard"
        with self._writing():
            self._board = SummaryWriter(
                self._board_folder, purge_step=int(history[-1]["steps"]) + 1 if history else 0
            )

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UserError(f"cannot write {self._board_folder}: {error.strerror}") from error

    def add(self, row: Row) -> None:
        self.history.append(
            {name: float(f"{value:.6g}") for name, value in row.items()} | {"steps": row["steps"]}
        )
        # Each heading starts with a word of ours, so no spreadsheet takes an agent's name for a formula.
        columns = list(dict.fromkeys(name for row in self.history for name in row))
        text = io.StringIO()
        writer = csv.DictWriter(text, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(self.history)
        write_file(self.csv_file, text.getvalue())
        with self._writing():
            for name, value in row.items():
                if name != "steps":
                    self._board.add_scalar(name, value, int(row["steps"]))
            self._board.flush()

    def close(self) -> None:
        with contextlib.suppress(OSError):  # `add` has reported it
            self._board.close()


def read_metrics(csv_file: Path) -> list[Row]:
    with csv_file.open(encoding="utf-8", newline="") as file:
        return [{name: float(cell) for name, cell in row.items() if cell} for row in csv.DictReader(file)]
