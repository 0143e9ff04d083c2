"""A result's figures as text, with all that a reader has to know beside them."""

import json
from collections.abc import Mapping
from typing import Any

from dino_envs.arena.seeds import described
from dino_envs.arena.standings import Row

_MOST_DIGITS = 6


def with_interval(value: float, low: float, high: float, digits: int = 0) -> str:
    """Write a value with its interval, with more than `digits` if the ends would look the same."""
    while low != high and round(low, digits) == round(high, digits) and digits < _MOST_DIGITS:
        digits += 1
    return f"{value:z.{digits}f} [{low:z.{digits}f}, {high:z.{digits}f}]"


def bound_on_rating(row: Row) -> str | None:
    """Write the rating of a record without a win or without a loss, of which only one end is known."""
    score = row.get("plain_score", row.get("score"))
    if row.low == row.high or score not in (0, 1):
        return None
    return f"above {row.low:z.0f}" if score else f"below {row.high:z.0f}"


def rating_text(row: Row) -> str:
    if row.low == row.high:  # fixed by definition, and not an estimate
        return f"{row.rating:.0f} (anchor)"
    return bound_on_rating(row) or with_interval(row.rating, row.low, row.high)


def score_text(row: Row) -> str:
    return with_interval(row.score, row.score_low, row.score_high, 3)


def shortcomings(row: Row) -> list[str]:
    """List what weakens an entry's score, in a few words each, for use outside a table."""
    found = list(row.get("caveats", ()))
    if row.get("forfeits"):
        found.append(f"{row.forfeits:,} forfeits")
    if row.get("random_moves"):
        found.append(f"{row.random_moves:,} random moves")
    return found


def options_text(options: Mapping[str, Any]) -> str:
    """Write options as --option takes them."""
    values = [value if isinstance(value, str) else json.dumps(value) for value in options.values()]
    return ", ".join(f"{key}={value}" for key, value in zip(options, values))


def game_text(data: Mapping[str, Any]) -> str:
    """The options with which a result was played. On a track with several boards, those of each."""
    boards = data.get("boards")
    if not boards:
        return f"Options: {options_text(data['options'])}."
    shared = {key: value for key, value in data["options"].items() if key not in boards[0]}
    return f"Options: {options_text(shared)}; in turn with {'; '.join(map(options_text, boards))}."


def standings_cells(rows: list[Row]) -> tuple[list[str], list[list[str]]]:
    """The headings and cells of the standings. Forfeits and random moves get columns if there were any."""
    columns = {
        "Agent": [described(row.name, row.seeds, row.get("caveats", ())) for row in rows],
        "Rating [95% interval]": [rating_text(row) for row in rows],
        "Score [95% interval]": [score_text(row) for row in rows],
    }
    if "plain_score" in rows[0]:
        columns["Plain score [95% interval]"] = [
            with_interval(row.plain_score, row.plain_score_low, row.plain_score_high, 3) for row in rows
        ]
    columns["Episodes"] = [f"{row.episodes:,}" for row in rows]
    if any(row.get("forfeits") for row in rows):
        columns["Forfeits"] = [f"{row.get('forfeits', 0):,}" for row in rows]
    if any(row.get("random_moves") for row in rows):
        columns["Random moves"] = [
            f"{row.random_moves:,} of {row.moves:,}" if "random_moves" in row else "0" for row in rows
        ]
    return list(columns), [list(cells) for cells in zip(*columns.values())]


def mishaps(data: Mapping[str, Any]) -> list[str]:
    """A sentence for each way in which the scores are not those of the agents' own play."""
    sentences = [
        f"{row.agent} forfeited {row.episodes:,} episodes: it {row.cause}" for row in data["forfeits"]
    ]
    for row in data["standings"]:
        if "random_moves" in row:
            times = f"{row.random_moves:,} times in {row.moves:,}"
            sentences.append(f"{row.name} gave no readable move {times}, and played at random.")
    return sentences


def cautions(data: Mapping[str, Any]) -> list[str]:
    """The sentences that go under a table of the standings."""
    sentences = mishaps(data)
    if judge := data.get("luck_values"):
        sentences.append(f"Scores and ratings are corrected for luck, by the values of {judge}.")
    if most := data.get("most_episodes"):
        sentences.append(
            f"The tournament played {data['episodes']:,} of at most {most:,} episodes, and was set to stop "
            "once one agent was shown to be better. The intervals allow for that."
        )
    if truncated := data.get("truncated_episodes"):
        sentences.append(f"{truncated:,} episodes ran out of turns, and count as ties.")
    return sentences + [f"Warning: {warning}" for warning in data.get("warnings", ())]
