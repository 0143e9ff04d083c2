"""Tables as Markdown, CSV, LaTeX or HTML, in which a user's text stays text."""

import csv
import html
import io
import re
import unicodedata
from collections.abc import Sequence

from dino_envs.common.terminal import printable

Rows = Sequence[Sequence[object]]
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    **{character: f"\\{character}" for character in "{}$&#_%"},
    **{character: f"{{{character}}}" for character in "[*"},  # which would be read as part of a line's end
}
_ACCENTS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"


def markdown_text(text: object) -> str:
    """Numeric entities, which every Markdown dialect reads as text, even inside a table."""
    return re.sub(
        r"[\\`*_\[\]<>|&~$@#!]|:(?!\d)|(?<=www)\.", lambda found: f"&#{ord(found[0])};", printable(text)
    )


def csv_text(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{printable(text)}" if text.lstrip().startswith(tuple("=+-@")) else printable(text)


def _latex_character(character: str) -> str:
    letter, *accents = list(unicodedata.normalize("NFD", character))
    is_accented = ord(character) < 0x180 and letter.isascii() and len(accents) == 1 and accents[0] in _ACCENTS
    if character.isascii() or is_accented or character in "ßæøœłÆØŒŁ×":
        return _LATEX.get(character, character)
    return f"{{[}}U+{ord(character):04X}]"  # pdfLaTeX stops at a character that it has no glyph for


def latex_text(text: object) -> str:
    return re.sub(r"-(?=-)|'(?=')", r"\g<0>{}", "".join(map(_latex_character, printable(text))))


def as_csv(header: Sequence[str], rows: Rows) -> str:
    """Cells that are not text are written as they are."""
    text = io.StringIO()
    cells = ([csv_text(cell) if isinstance(cell, str) else cell for cell in row] for row in [header, *rows])
    csv.writer(text, lineterminator="\n").writerows(cells)
    return text.getvalue()


# In the others, the first column is a user's text, and the rest are figures of ours.


def as_markdown(header: Sequence[str], rows: Rows) -> str:
    lines = [
        header,
        ["---", *["---:"] * (len(header) - 1)],
        *([markdown_text(name), *rest] for name, *rest in rows),
    ]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def as_latex(header: Sequence[str], rows: Rows) -> str:
    """A tabular that needs no package."""

    def line(name: object, *figures: object) -> str:
        signed = (re.sub(r"-(?=\d)", "$-$", str(figure).replace("%", r"\%")) for figure in figures)
        return " & ".join([latex_text(name), *signed]) + r" \\"

    start = rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}"
    body = (line(*row) for row in rows)
    return "\n".join([start, r"\hline", line(*header), r"\hline", *body, r"\hline", r"\end{tabular}", ""])


def as_html(header: Sequence[str], rows: Rows) -> str:
    def line(tag: str, cells: Sequence[object]) -> str:
        # The class keeps a notebook from reading dollar signs as mathematics.
        opening = f'<{tag} class="tex2jax_ignore mathjax_ignore">'
        return f"<tr>{''.join(f'{opening}{html.escape(printable(cell))}</{tag}>' for cell in cells)}</tr>"

    body = "".join(line("td", row) for row in rows)
    return f"<table><thead>{line('th', header)}</thead><tbody>{body}</tbody></table>"


def as_plain(header: Sequence[str], rows: Rows) -> str:
    lines = [[printable(cell) for cell in row] for row in [header, *rows]]
    first, *widths = (max(map(len, column)) for column in zip(*lines))
    return "\n".join(
        "   ".join([name.ljust(first), *map(str.rjust, figures, widths)]) for name, *figures in lines
    )
