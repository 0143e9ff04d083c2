"""Printing and progress bars. Users' text is never read as markup or as terminal codes."""

import contextlib
import time
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence

from rich import box
from rich.console import Console, JustifyMethod
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

SECONDS_BETWEEN_LINES = 20
_UNPRINTABLE_CATEGORIES = ("Cc", "Cs", "Zl", "Zp")  # controls, surrogates, and line and paragraph breaks
_DIRECTION_OVERRIDES = "\u202d\u202e"


def printable(text: object) -> str:
    """Control characters, and those that reverse the direction of text, become visible escapes."""
    shown = []
    for character in str(text):
        if unicodedata.category(character) in _UNPRINTABLE_CATEGORIES or character in _DIRECTION_OVERRIDES:
            shown.append(ascii(character)[1:-1])  # the escape, without its quotes
        else:
            shown.append(character)
    return "".join(shown)


def _console(stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 400  # a log file should never have its names folded
    return console


def say(message: object = "", stderr: bool = False) -> None:
    """Print a message, with every control character but its line breaks made visible."""
    lines = [printable(line) for line in str(message).split("\n")]
    _console(stderr).print("\n".join(lines), soft_wrap=True)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]], names: int = 1) -> None:
    """Print a table whose first `names` columns are text, and the others numbers."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column, heading in enumerate(header):
        justify: JustifyMethod = "left" if column < names else "right"
        table.add_column(Text(printable(heading)), justify=justify, overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    say(title)
    _console().print(table)
    say()


@contextlib.contextmanager
def progress_bar(label: str, total: int, done: int = 0, show: bool = True) -> Iterator[Callable[..., None]]:
    """Yields `update(done, note)`. Without a terminal it prints a line now and then instead."""
    console = _console(stderr=True)
    last_line = time.monotonic()

    def print_line(done: int, note: str = "") -> None:
        nonlocal last_line
        if show and time.monotonic() - last_line > SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            say(f"{label}: {min(done / total, 1):.0%} ({done:,} of {total:,}) {note}".strip(), stderr=True)

    if not show or not console.is_terminal:
        yield print_line
        return
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[note]}", markup=False),
    )
    with Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task(printable(label), total=total, completed=done, note="")
        yield lambda done, note="": bar.update(task, completed=done, note=printable(note))
