"""The leaderboard as Markdown, and as static HTML with its plots and episodes."""

import hashlib
import itertools
import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from dino_envs.arena.display import rating_text, score_text
from dino_envs.arena.result import load_result
from dino_envs.arena.seeds import described
from dino_envs.arena.standings import Row
from dino_envs.arena.stats.ratings import ANCHOR_RATING
from dino_envs.common.files import PathLike, as_path, check_writable
from dino_envs.common.output import write_output
from dino_envs.common.tabular import markdown_text
from dino_envs.common.terminal import printable
from dino_envs.leaderboard.budget import AIDS
from dino_envs.leaderboard.ranking import Leaderboard
from dino_envs.leaderboard.tracks import Track

HOPELESS_GAP = 400  # in rating, below the next entry
LINE_HEIGHT = 5.5  # of a label
MAX_LABELS = 16


@dataclass(frozen=True)
class Axis:
    first: float
    last: float
    ticks: list[int]

    def place(self, value: float) -> float:
        """Return a value's place on the axis. One beyond the axis is put at its end."""
        percent = 100 * (value - self.first) / (self.last - self.first)
        return round(min(max(percent, 0), 100), 2)


def _lowest_shown(ratings: list[float]) -> float:
    """Return the lowest rating to plot, leaving out those below the anchor that would squash the rest."""
    for above, below in itertools.pairwise(ratings[1:]):
        span_of_the_rest = ratings[0] - above
        if below < ANCHOR_RATING and above - below > max(HOPELESS_GAP, 0.75 * span_of_the_rest):
            return above
    return ratings[-1]


def rating_axis(rows: list[Row]) -> Axis:
    ratings = sorted((row.rating for row in rows), reverse=True)
    highest, lowest = ratings[0], _lowest_shown(ratings)
    shown = [row for row in rows if row.rating >= lowest]
    room_for_intervals = max(highest - lowest, 100) / 2
    low = max(min(row.low for row in shown), lowest - room_for_intervals)
    high = min(max(row.high for row in shown), highest + room_for_intervals)

    step = next((step for step in (10, 20, 50, 100, 200, 500) if high - low <= 5 * step), 1000)
    first, last = math.floor(low / step) * step, math.floor(high / step + 1) * step
    return Axis(first, last, list(range(first, last + 1, step)))


def _spread_out(places: list[float]) -> list[float]:
    """Descending places, moved apart so that their labels neither overlap nor leave the plot."""
    spread: list[float] = []
    for index, place in enumerate(places):
        under_the_last = min(place, spread[-1] - LINE_HEIGHT) if spread else place
        room_for_the_rest = LINE_HEIGHT * (len(places) - 1 - index)
        spread.append(max(under_the_last, room_for_the_rest))
    return spread


def budget_chart(rows: list[Row], cost: str) -> dict[str, Any] | None:
    """Rating against one `cost` of the budget, on a log scale. Entries that cost nothing are lines across."""
    ratings = rating_axis(rows)
    shown = [row for row in rows if row.budget[cost] is not None and row.rating >= ratings.first]
    powers = [math.log10(row.budget[cost]) for row in shown if row.budget[cost]]
    if not powers:
        return None
    first, last = math.floor(min(powers) - 0.05), math.ceil(max(powers) + 0.05)
    costs = Axis(first, last, list(range(first, last + 1)))

    shown.sort(key=lambda row: -row.rating)
    labels = _spread_out([ratings.place(row.rating) for row in shown[:MAX_LABELS]])
    points = []
    for row, label in itertools.zip_longest(shown, labels):
        x = costs.place(math.log10(row.budget[cost])) if row.budget[cost] else None
        points.append({"row": row, "x": x, "label": label})
    return {"ratings": ratings, "costs": costs, "points": points}


FOLDER = "episodes"


def _file_name(row_name: str) -> str:
    """Safe on any system and in any link, and different for names that differ only in unsafe characters."""
    readable = re.sub(r"[^a-z0-9]+", "-", row_name.lower())[:40]
    return f"{readable}-{hashlib.sha256(ascii(row_name).encode()).hexdigest()[:6]}.html"


def write_episode_pages(leaderboard: Leaderboard, folder: Path) -> dict[tuple[str, str], str]:
    """Return each page's link, by its track and row. A row whose result file is not at hand gets no page.

    The episode is not picked for its outcome: it is the first against the track's last opponent.
    """
    links = {}
    for board in leaderboard.boards:
        for name, file in board.result_files.items():
            result = load_result(file)
            last_opponent = len(board.track.opponents)  # the entrant is agent 0
            meetings = (
                index for index, episode in enumerate(result.records) if last_opponent in episode.lineup
            )
            links[board.track.id, name] = link = f"{FOLDER}/{board.track.id}/{_file_name(name)}"
            back = {"Leaderboard": f"../../{HTML_PAGE}#{board.track.id}"}
            write_output(folder / link, result.replay(next(meetings, 0)).page(links=back))
    return links


AID_HEADINGS = ["Features", "Search hints", "Shaping", "Scripted opponents"]
BUDGET_HEADINGS = ["Steps", "CPU minutes", "Parameters", "Simulations", *AID_HEADINGS]
FIRST_SHOWN = 2  # of the budget's columns
MARKDOWN_PAGE, HTML_PAGE = "leaderboard.md", "index.html"


def _amount(number: float | None) -> str:
    """Write a number to three digits, as in 23.4M."""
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
    luck = f", corrected for luck by the values of {track.luck_values}" if track.luck_values else ""
    return f"{game}; {track.episodes:,} episodes {against}{luck}.{training}"


def _heat(score: float, even: float) -> str:
    """Blue above an even share and orange below, which colour-blind readers can tell apart."""
    if score > even:
        colour, lead = "33, 113, 181", (score - even) / (1 - even)
    else:
        colour, lead = "230, 110, 20", (even - score) / even
    return f"rgba({colour}, {0.6 * lead**0.7:.2f})"


def _config_link(config: Path) -> str:
    """Return the link to a shipped config from the folder `leaderboard` of the repository."""
    return "/".join(["..", *config.parts[-3 if config.parent.name != "configs" else -2 :]])


def _render(leaderboard: Leaderboard, name: str, **values: Any) -> str:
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
        "config_link": _config_link,
        "described": lambda row: described(row.name, row.seeds, row.caveats + ["partial"] * row.partial),
        "heat": _heat,
        "markdown": markdown_text,
        "printable": printable,
        "rating": rating_text,
        "score": score_text,
        "terms": _terms,
    }
    return environment.get_template(name).render(
        suite=leaderboard.suite,
        boards=leaderboard.boards,
        left_out=leaderboard.left_out,
        budget_headings=BUDGET_HEADINGS,
        first_shown=FIRST_SHOWN,
        **values,
    )


def write_pages(
    leaderboard: Leaderboard, folder: PathLike, with_episodes: bool = False, link_configs: bool = False
) -> list[Path]:
    """Write the Markdown and the HTML page into `folder`, and return their paths.

    The HTML page holds our entries' configs. With `link_configs`, the Markdown page links to their files.
    """
    folder = as_path(folder)
    pages = [folder / MARKDOWN_PAGE, folder / HTML_PAGE]
    for page in pages:
        check_writable(page)
    links = write_episode_pages(leaderboard, folder) if with_episodes else {}
    for page in pages:
        write_output(page, _render(leaderboard, page.name, links=links, link_configs=link_configs))
    return pages
