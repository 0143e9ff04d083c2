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


# What Markdown would read as markup. Anything else is left alone, so that the file reads well as plain text.
_MARKUP = re.compile(
    r"""
      [\\`*|~$]                            # escapes, code, emphasis, cells, strike-through, mathematics
    | (?<![^\W_])_ | _(?![^\W_])           # emphasis, which an underscore inside a word cannot start
    | \[(?=[\[^!]|.*\][(\[:]) | \](?=[(\[:])  # links, pictures and footnotes
    | :(?=//|[\w+-]+:) | (?<=www)\.        # addresses and emoji
    | @(?=[\w-]+\.\w)                      # e-mail addresses
    | ^[\#>+\[-]                           # headings, quotations and lists
    """,
    re.VERBOSE | re.IGNORECASE,
)


def markdown_text(text: object) -> str:
    # Not every dialect takes a backslash before the characters that start HTML.
    without_entities = re.sub(r"&(?=#?\w+;)", "&amp;", printable(text))
    return _MARKUP.sub(r"\\\g<0>", without_entities.replace("<", "&lt;"))


def csv_text(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    looks_like_a_formula = text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{printable(text)}" if looks_like_a_formula else printable(text)


def _latex_character(character: str) -> str:
    letter, *accents = list(unicodedata.normalize("NFD", character))
    is_accented = ord(character) < 0x180 and letter.isascii() and len(accents) == 1 and accents[0] in _ACCENTS
    if character.isascii() or is_accented or character in "ßæøœłÆØŒŁ×":
        return _LATEX.get(character, character)
    return f"{{[}}U+{ord(character):04X}]"  # pdfLaTeX stops at a character that it has no glyph for


def latex_text(text: object) -> str:
    escaped = "".join(map(_latex_character, printable(text)))
    return re.sub(r"-(?=-)|'(?=')", r"\g<0>{}", escaped)  # or two of them would be joined into one sign


def as_csv(header: Sequence[str], rows: Rows) -> str:
    """Return a table as CSV. Cells that are not text are written as they are."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in [header, *rows]:
        writer.writerow([csv_text(cell) if isinstance(cell, str) else cell for cell in row])
    return text.getvalue()


# In the others, the first column is a user's text, and the rest are figures of ours.


def as_markdown(header: Sequence[str], rows: Rows) -> str:
    alignments = ["---"] + ["---:"] * (len(header) - 1)
    body = [[markdown_text(name), *map(str, figures)] for name, *figures in rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [header, alignments, *body])


def _latex_line(name: object, *figures: object) -> str:
    cells = [latex_text(name)]
    for figure in figures:
        with_minus_signs = re.sub(r"-(?=\d)", "$-$", str(figure))
        cells.append(with_minus_signs.replace("%", r"\%"))
    return " & ".join(cells) + r" \\"


def as_latex(header: Sequence[str], rows: Rows) -> str:
    """A tabular that needs no package."""
    alignments = "l" + "r" * (len(header) - 1)
    lines = [
        rf"\begin{{tabular}}{{{alignments}}}",
        r"\hline",
        _latex_line(*header),
        r"\hline",
        *(_latex_line(*row) for row in rows),
        r"\hline",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _html_element(tag: str, text: object) -> str:
    # The class keeps a notebook from reading dollar signs as mathematics.
    return f'<{tag} class="tex2jax_ignore mathjax_ignore">{html.escape(printable(text))}</{tag}>'


def _html_row(tag: str, cells: Sequence[object]) -> str:
    return "<tr>" + "".join(_html_element(tag, cell) for cell in cells) + "</tr>"


def as_html(header: Sequence[str], rows: Rows, notes: Sequence[str] = ()) -> str:
    """Return a table as HTML, with `notes` as paragraphs under it."""
    body = "".join(_html_row("td", row) for row in rows)
    paragraphs = "".join(_html_element("p", note) for note in notes)
    return f"<table><thead>{_html_row('th', header)}</thead><tbody>{body}</tbody></table>{paragraphs}"


def as_plain(header: Sequence[str], rows: Rows) -> str:
    cells = [[printable(cell) for cell in row] for row in [header, *rows]]
    name_width, *figure_widths = (max(map(len, column)) for column in zip(*cells))
    lines = []
    for name, *figures in cells:
        aligned = [figure.rjust(width) for figure, width in zip(figures, figure_widths)]
        lines.append("   ".join([name.ljust(name_width), *aligned]))
    return "\n".join(lines)
