"""Read a stored result back."""

from typing import Any

from dino_envs.arena.episodes import Episode
from dino_envs.arena.packing import EVALUATION, TOURNAMENT, unpack
from dino_envs.arena.result import Result
from dino_envs.arena.standings import Row
from dino_envs.common.errors import UserError
from dino_envs.common.files import PathLike
from dino_envs.common.formats import read_json
from dino_envs.common.schema import Flag, Number, Schema, Whole, parse


class _Open(Schema):
    model_config = {"extra": "ignore"}


class _Agent(_Open):
    label: str


class _Standing(_Open):
    name: str
    seeds: Whole
    episodes: Whole
    rating: Number
    low: Number
    high: Number
    score: Number
    score_low: Number
    score_high: Number
    plain_score: Number = 0
    plain_score_low: Number = 0
    plain_score_high: Number = 0
    forfeits: Whole = 0
    random_moves: Whole = 0
    moves: Whole = 0
    caveats: list[str] = []


class _Forfeit(_Open):
    agent: str
    cause: str
    episodes: Whole


class _Comparison(_Open):
    first: str
    second: str
    difference: Number
    low: Number
    high: Number
    told_apart: Flag


class _Stored(_Open):
    env: str
    options: dict[str, Any]
    seed: Whole
    episodes: Whole
    agents: list[_Agent]
    standings: list[_Standing]
    head_to_head: list[list[Number | None]]
    head_to_head_low: list[list[Number | None]] | None = None
    head_to_head_high: list[list[Number | None]] | None = None
    episodes_per_table: Whole = 0
    most_episodes: Whole = 0
    comparisons: list[_Comparison]
    forfeits: list[_Forfeit]
    truncated_episodes: Whole = 0
    warnings: list[str] = []
    boards: list[dict[str, Any]] = []


def load_result(path: PathLike) -> Result:
    """Read the result of a tournament or an evaluation from its JSON file.

    Args:
        path: The file to read.

    Returns:
        The `Result`. Its `records` have each episode's deal, lineup, shares and actions.

    Raises:
        UserError: If the file cannot be read, is not a result, or is damaged.
    """
    data = read_json(path, TOURNAMENT, EVALUATION)
    stored = parse(_Stored, data, f"{path} is damaged")
    columns = unpack(data.get("records"), path)
    matrices = [stored.head_to_head]
    if "head_to_head_low" in data:
        matrices += [stored.head_to_head_low or [], stored.head_to_head_high or []]
    sides = [side for matrix in matrices for side in (len(matrix), *map(len, matrix))]
    if any(side != len(stored.standings) for side in sides):
        raise UserError(f"{path} is damaged: head_to_head does not fit its standings")
    if max(max(lineup, default=0) for lineup in columns.lineups) >= len(stored.agents):
        raise UserError(f"{path} is damaged: its records name agents that it does not list")
    for key in ("standings", "comparisons", "forfeits"):
        data[key] = [Row(row) for row in data[key]]
    records = zip(columns.deals, columns.lineups, columns.shares, columns.actions)
    episodes = [Episode(number, *record, trace=0) for number, record in enumerate(records)]
    return Result(data, episodes, [agent.label for agent in stored.agents])
