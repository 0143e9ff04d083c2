"""The leaderboard as Markdown and as one static HTML page."""

import json
from pathlib import Path
from typing import Any

import jinja2

from dino_envs.common.files import PathLike, as_path, write_file
from dino_envs.common.tables import markdown_text
from dino_envs.common.terminal import printable
from dino_envs.leaderboard.charts import budget_chart, rating_axis
from dino_envs.leaderboard.ranking import Leaderboard
from dino_envs.leaderboard.tracks import Track

BUDGET_HEADINGS = ["Steps", "CPU minutes", "Parameters", "Features", "Simulations"]


def _amount(number: float | None) -> str:
    if number is None:
        return "?"
    unit, suffix = next((each for each in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if number >= each[0]), (1, ""))
    return f"{float(f'{number / unit:.3g}'):g}{suffix}"


def _budget_cells(row: Any) -> list[str]:
    budget = row.budget
    if not row.episodes:
        return [""] * len(BUDGET_HEADINGS)
    features = "script" if budget.parameters == 0 else {True: "yes", False: "no", None: "?"}[budget.features]
    minutes = budget.cpu_minutes and float(f"{budget.cpu_minutes:.2g}")
    return [*map(_amount, (budget.steps, minutes, budget.parameters)), features, _amount(budget.simulations)]


def _assignments(options: Any) -> str:
    def shown(value: Any) -> str:
        return (
            f"any of {shown(value['any'])}"
            if isinstance(value, dict) and "any" in value
            else json.dumps(value).strip('"')
        )

    return ", ".join(f"{key}={shown(value)}" for key, value in options.items())


def _terms(track: Track) -> str:
    boards = f", in turn on {'; '.join(map(_assignments, track.boards))}" if track.boards else ""
    against = "at tables that mix the opponents" if track.mixed else "against each opponent"
    training = f" Train only on {_assignments(track.training_options)}." if track.training_options else ""
    game = f"{track.env} with {_assignments(track.options)}{boards}"
    return f"{game}; {track.episodes:,} episodes {against}.{training}"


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
    environment.filters |= {"markdown": markdown_text, "printable": printable, "heat": _heat, "terms": _terms}
    environment.filters |= {
        "axis": rating_axis,
        "chart": budget_chart,
        "budget": _budget_cells,
        "amount": _amount,
    }
    pages = {
        as_path(folder) / name: environment.get_template(name) for name in ("leaderboard.md", "index.html")
    }
    for path, template in pages.items():
        write_file(
            path,
            template.render(
                boards=leaderboard.boards, left_out=leaderboard.left_out, budget_headings=BUDGET_HEADINGS
            ),
        )
    return list(pages)
