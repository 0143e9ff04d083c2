"""Read a run's metrics.csv, also after a spreadsheet has saved it in its own way."""

import csv
import io
import re
from collections.abc import Iterator

from dino_envs.common.errors import UserError, brief
from dino_envs.common.files import PathLike, read_text

MAX_BYTES = 2**28
Row = dict[str, float]
_Lines = list[tuple[int, list[str]]]  # each with its number, and its cells

_SEPARATORS = ",;\t|"
# Such as 1,024, 1.024.000 or 1 024. Among decimals, the first form could also be one and a bit.
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([,. '])\d{3}(\1\d{3})*")


def read_metrics(csv_file: PathLike) -> list[Row]:
    """The rows in the order of their steps, each without its empty cells."""
    text = read_text(csv_file, MAX_BYTES)
    try:
        headings, lines = _table(text)
        return _rows(headings, lines)
    except (ValueError, csv.Error) as error:
        raise UserError(f"{csv_file} is damaged: {error}") from None


def _split(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    for cells in reader:
        stripped = [" ".join(cell.split()) for cell in cells]
        if any(stripped):
            yield reader.line_num, stripped


def _table(text: str) -> tuple[list[str], _Lines]:
    """The separator is the one that makes `steps` a heading. Whatever stands above that line is a title."""
    for separator in _SEPARATORS:
        lines = _split(text, separator)
        for _, cells in lines:
            if "steps" in map(str.lower, cells):
                return [_heading(cell) for cell in cells], list(lines)
    raise ValueError("no line has the heading 'steps' between commas, semicolons or tabs")


def _heading(cell: str) -> str:
    """Our part of a heading is in lower case. Unless that was changed, an agent's name keeps its capitals."""
    section = cell.partition("/")[0]
    return cell if section == section.lower() else cell.lower()


def _is_a_metric(heading: str) -> bool:
    """Every metric is in a section, as in train/loss. Any other column was added by hand."""
    return heading == "steps" or "/" in heading


def _rows(headings: list[str], lines: _Lines) -> list[Row]:
    named = [heading for heading in headings if heading]
    if repeated := [heading for heading in named if named.count(heading) > 1]:
        raise ValueError(f"two columns have the heading {brief(repeated[0])}. Keep one.")

    cells_by_line: dict[int, dict[str, str]] = {}
    for line, cells in lines:
        if any(cell for place, cell in enumerate(cells) if place >= len(headings) or not headings[place]):
            raise ValueError(f"line {line} has a value under no heading. Remove it.")
        cells_by_line[line] = {
            heading: cell for heading, cell in zip(headings, cells) if cell and _is_a_metric(heading)
        }
        if "steps" not in cells_by_line[line]:
            raise ValueError(f"line {line} has no steps. If it is a sum or a note that was added, remove it.")

    usual_mark = _usual_mark(cells_by_line)
    by_steps: dict[float, Row] = {}
    for line, named_cells in cells_by_line.items():
        row = {heading: _number(cell, heading, line, usual_mark) for heading, cell in named_cells.items()}
        if row["steps"] in by_steps:
            raise ValueError(f"line {line} gives step {row['steps']:,.0f} a second time. Keep one.")
        by_steps[row["steps"]] = row
    return [by_steps[steps] for steps in sorted(by_steps)]


def _own_mark(cell: str) -> str | None:
    """A number's decimal mark is its last one. None if it has none, or if that may mark thousands."""
    marks = re.findall(r"[.,]", cell)
    return marks[-1] if marks and not _GROUPED.fullmatch(cell) else None


def _usual_mark(cells_by_line: dict[int, dict[str, str]]) -> str:
    """The decimal mark for cells like 1,125, going by those that leave no doubt, such as 0,5."""
    figures = [
        (line, cell)
        for line, cells in cells_by_line.items()
        for heading, cell in cells.items()
        if heading != "steps"
    ]
    marks = {mark for _, cell in figures if (mark := _own_mark(cell))}
    if len(marks) == 1:
        return marks.pop()
    for line, cell in figures:
        if _GROUPED.fullmatch(cell) and ("," in cell or marks):
            raise ValueError(
                f"line {line} has {cell}, whose mark may be for decimals or for thousands. "
                "Save it with decimal points, and without thousands separators."
            )
    return "."


def _number(cell: str, heading: str, line: int, usual_mark: str) -> float:
    decimal_mark = _own_mark(cell) or usual_mark
    plain = cell.replace("\N{MINUS SIGN}", "-")
    is_percentage = plain.endswith("%")
    whole, has_decimals, decimals = plain.removesuffix("%").strip().partition(decimal_mark)
    if heading == "steps" and _GROUPED.fullmatch(plain):  # steps have no decimals, whichever the mark
        whole, has_decimals, decimals = plain, "", ""
    if _GROUPED.fullmatch(whole):
        whole = re.sub(r"[,. ']", "", whole)
    try:
        number = float(f"{whole}.{decimals}" if has_decimals else whole)
    except ValueError:
        raise ValueError(f"line {line} has {brief(cell)} under {heading}, which is not a number") from None
    if heading == "steps" and not (number >= 0 and number.is_integer()):
        raise ValueError(f"line {line} has {brief(cell)} as its steps, which should be a whole number")
    return round(number / 100, 12) if is_percentage else number
