"""What the figures share: text that stays text, styles, legends and atomic files."""

import math
from collections.abc import Iterable
from typing import Any

from dino_envs.common.errors import UserError, require
from dino_envs.common.files import PathLike, as_path, atomic_file, check_writable
from dino_envs.common.terminal import printable

# Without a date, the same data gives the same file.
_METADATA: dict[str, dict[str, Any]] = {"png": {}, "pdf": {"CreationDate": None}, "svg": {"Date": None}}


def plain(text: str) -> str:
    """A user's text, escaped so that matplotlib does not read it as mathematics."""
    return printable(text).replace("$", r"\$")


def new_figure(width: float, height: float) -> Any:
    require("Drawing a figure", "matplotlib")
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def tidy(panel: Any) -> None:
    """Give a panel a faint grid, and no frame at the top and the right."""
    panel.grid(alpha=0.3)
    panel.spines[["top", "right"]].set_visible(False)


def line_style(number: int) -> dict[str, str]:
    """Markers tell lines apart in print, and past the ten colours."""
    return {"color": f"C{number % 10}", "marker": "os^Dv<>"[number % 7]}


def add_legend(figure: Any, lines: dict[str, Any], title: str | None) -> None:
    """Add a legend under the panels, in as many columns as fit.

    The figure grows to hold it. `lines` are by label.
    """
    labels = [plain(label) for label in lines]
    column_inches = 0.75 + 0.075 * max(map(len, labels), default=0)
    columns = max(int(figure.get_figwidth() / column_inches), 1)
    figure.set_figheight(figure.get_figheight() + 0.22 * math.ceil(len(labels) / columns))
    figure.legend(
        lines.values(), labels, loc="outside lower center", ncols=columns, frameon=False, title=title
    )


def check_figure_path(path: PathLike) -> None:
    if as_path(path).suffix.lower()[1:] not in _METADATA:
        raise UserError(f"a figure is written as .png, .pdf or .svg, not as {path}")
    check_writable(path)


def save_figure(figure: Any, paths: Iterable[PathLike]) -> None:
    """Write the figure to each path, in the format of its suffix, or else as PNG."""
    import matplotlib

    for path in paths:
        suffix = as_path(path).suffix.lower()[1:]
        kind = suffix if suffix in _METADATA else "png"
        # A PDF gets TrueType fonts (type 42), since journals refuse type 3.
        with atomic_file(path) as file, matplotlib.rc_context({"pdf.fonttype": 42}):
            figure.savefig(file, format=kind, dpi=130, metadata=_METADATA[kind])
