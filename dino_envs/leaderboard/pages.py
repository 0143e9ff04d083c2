"""The leaderboard as Markdown and as one static HTML page."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from dino_envs.arena.display import rating_text, score_text
from dino_envs.arena.seeds import described
from dino_envs.arena.standings import Row
from dino_envs.common.files import PathLike, as_path, check_writable
from dino_envs.common.output import write_output
from dino_envs.common.tables import markdown_text
from dino_envs.common.terminal import printable
from dino_envs.leaderboard.budget import AIDS
from dino_envs.leaderboard.charts import budget_chart, rating_axis
from dino_envs.leaderboard.episode_pages import write_episode_pages
from dino_envs.leaderboard.ranking import Leaderboard
from dino_envs.leaderboard.tracks import Track

AID_HEADINGS = ["Features", "Search hints", "Shaping", "Scripted opponents"]
BUDGET_HEADINGS = ["Steps", "CPU minutes", "Parameters", "Simulations", *AID_HEADINGS]
MARKDOWN_PAGE, HTML_PAGE = "leaderboard.md", "index.html"


def _amount(number: float | None) -> str:
    """To three digits, as in 23.4M."""
    if number is None:
        return "?"
    for unit, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if number >= unit:
            return f"{_significant(number / unit, 3):g}{suffix}"
    return f"{_significant(number, 3):g}"


def _significant(number: float, digits: int) -> float:
    return float(f"{number:.{digits}g}")


def _budget_cells(row: Row) -> list[str]:
    if not row.episodes:
        return [""] * len(BUDGET_HEADINGS)
    budget = row.budget
    minutes = None if budget.cpu_minutes is None else _significant(budget.cpu_minutes, 2)
    amounts = [_amount(number) for number in (budget.steps, minutes, budget.parameters, budget.simulations)]
    aids = [{True: "yes", False: "no", None: "?"}[budget[aid]] for aid in AIDS]
    if budget.parameters == 0:  # it has no network, and so is hand-made throughout
        aids[AIDS.index("features")] = "script"
    return [*amounts, *aids]


def _option_value(value: Any) -> str:
    if isinstance(value, dict) and "any" in value:
        return f"any of {_option_value(value['any'])}"
    return json.dumps(value).strip('"')


def _assignments(options: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={_option_value(value)}" for key, value in options.items())


def _terms(track: Track) -> str:
    game = f"{track.env} with {_assignments(track.options)}"
    if track.boards:
        game += f", in turn on {'; '.join(map(_assignments, track.boards))}"
    against = "at tables that mix the opponents" if track.mixed else "against each opponent"
    training = f" Train only on {_assignments(track.training_options)}." if track.training_options else ""
    return f"{game}; {track.episodes:,} episodes {against}.{training}"


def _heat(score: float, even: float) -> str:
    """Blue above an even share and orange below, which colour-blind readers can tell apart."""
    if score > even:
        colour, lead = "33, 113, 181", (score - even) / (1 - even)
    else:
        colour, lead = "230, 110, 20", (even - score) / even
    return f"rgba({colour}, {0.6 * lead**0.7:.2f})"


def _render(leaderboard: Leaderboard, name: str, links: Mapping[tuple[str, str], str]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dino_envs.leaderboard"),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "amount": _amount,
        "axis": rating_axis,
        "budget": _budget_cells,
        "chart": budget_chart,
        "described": lambda row: described(row.name, row.seeds, row.caveats),
        "heat": _heat,
        "markdown": markdown_text,
        "printable": printable,
        "rating": rating_text,
        "score": score_text,
        "terms": _terms,
    }
    return environment.get_template(name).render(
        boards=leaderboard.boards, left_out=leaderboard.left_out, budget_headings=BUDGET_HEADINGS, links=links
    )


def write_pages(leaderboard: Leaderboard, folder: PathLike, with_episodes: bool = False) -> list[Path]:
    """Write the Markdown and the HTML page into `folder`, and return their paths."""
    folder = as_path(folder)
    pages = [folder / MARKDOWN_PAGE, folder / HTML_PAGE]
    for page in pages:
        check_writable(page)
    links = write_episode_pages(leaderboard, folder) if with_episodes else {}
    for page in pages:
        write_output(page, _render(leaderboard, page.name, links))
    return pages
