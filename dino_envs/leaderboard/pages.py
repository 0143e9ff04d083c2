"""The leaderboard as Markdown and as one static HTML page."""

import math
import re
from pathlib import Path
from typing import Any

import jinja2

from dino_envs.common.files import PathLike, as_path, write_file
from dino_envs.common.terminal import printable
from dino_envs.leaderboard.ranking import Board, Leaderboard


def markdown_text(text: object) -> str:
    """Numeric entities, which every Markdown dialect reads as text, even inside a table."""
    return re.sub(
        r"[\\`*_\[\]<>|&~$@#!]|:(?!\d)|(?<=www)\.", lambda found: f"&#{ord(found[0])};", printable(text)
    )


def _axis(board: Board) -> dict[str, Any]:
    """The range of the interval plot, and its ticks."""
    low, high = min(row.low for row in board.rows), max(row.high for row in board.rows)
    step = next((step for step in (10, 20, 50, 100, 200, 500) if high - low <= 5 * step), 1000)
    first, last = math.floor(low / step) * step, math.floor(high / step + 1) * step
    return {"first": first, "span": last - first, "ticks": range(first, last + 1, step)}


def _heat(score: float, even: float) -> str:
    """Blue above an even share and orange below, which colour-blind readers can tell apart."""
    lead = (score - even) / (1 - even if score > even else even)
    return f"rgba({'33, 113, 181' if lead > 0 else '230, 110, 20'}, {0.6 * abs(lead) ** 0.7:.2f})"


def write_pages(leaderboard: Leaderboard, folder: PathLike) -> list[Path]:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dino_envs.leaderboard"),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"markdown": markdown_text, "printable": printable, "axis": _axis, "heat": _heat}
    pages = {
        as_path(folder) / name: environment.get_template(name) for name in ("leaderboard.md", "index.html")
    }
    for path, template in pages.items():
        write_file(path, template.render(boards=leaderboard.boards, left_out=leaderboard.left_out))
    return list(pages)
