"""Read docstrings in Google's style, whose text is Markdown."""

import inspect
import re
import textwrap
from typing import Any, NamedTuple

_HEADING = re.compile(r"^(Args|Attributes|Returns|Raises):\n", re.MULTILINE)
_ENTRY = re.compile(r"^(\S[^:\n]*): ", re.MULTILINE)


class Docstring(NamedTuple):
    text: str
    sections: dict[str, str]

    def entries(self, heading: str) -> dict[str, str]:
        """The descriptions in a section such as Args, by name."""
        _, *parts = _ENTRY.split(self.sections.get(heading, ""))
        return {name: one_line(text) for name, text in zip(parts[::2], parts[1::2])}


def one_line(text: str) -> str:
    return " ".join(text.split())


def docstring_of(thing: Any) -> Docstring:
    """A class's own docstring, and not one that it inherits."""
    written = vars(thing).get("__doc__") if inspect.isclass(thing) else thing.__doc__
    text, *parts = _HEADING.split(inspect.cleandoc(written or ""))
    sections = {heading: textwrap.dedent(body).strip() for heading, body in zip(parts[::2], parts[1::2])}
    return Docstring(text.strip(), sections)


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)
