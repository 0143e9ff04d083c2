"""A result's JSON file: its formats, its keys, and its episodes as compact text."""

import base64
import json
import zlib
from typing import Annotated, Any

from pydantic import Field

from dino_envs.arena.episodes import Episode
from dino_envs.common.errors import UserError
from dino_envs.common.formats import Content, Format
from dino_envs.common.limits import check_memory
from dino_envs.common.schema import Flag, Number, Schema, Whole, parse


def _from_format_1(old: Content) -> Content:
    """Upgrade an evaluation that had one board, and no budget."""
    return old | {"boards": [], "budget": None}


def _from_format_2(old: Content) -> Content:
    """Upgrade an evaluation whose intervals were bootstrapped, and which had no record of training."""
    return old | {"interval_method": "bootstrap", "training": None}


def _from_format_3(old: Content) -> Content:
    """Upgrade an evaluation that had no description, and which fitted its opponents' ratings too."""
    return old | {"description": None, "fixed_ratings": None}


TOURNAMENT = Format("tournament")
EVALUATION = Format("evaluation", upgrades=(_from_format_1, _from_format_2, _from_format_3))
MAX_EPISODES = 5_000_000  # in one result: each keeps its record in memory
MAX_UNPACKED_BYTES = 2**29
BYTES_A_LIST, BYTES_A_NUMBER = 160, 48  # in memory, while they are read and checked
_Index = Annotated[int, Field(ge=0, lt=2**31, strict=True)]


class Columns(Schema):
    deals: list[_Index]
    lineups: list[list[_Index]]
    shares: list[list[Annotated[float, Field(ge=0, le=1, strict=True)]]]
    actions: list[list[_Index]]
    luck: list[list[Annotated[float, Field(ge=-1e4, le=1e4, strict=True)]]] | None = None


def pack(episodes: list[Episode]) -> str:
    """JSON with a list for each field of `Columns`, compressed with zlib, in base 64."""
    columns: dict[str, list[Any]] = {
        "deals": [episode.deal for episode in episodes],
        "lineups": [episode.lineup for episode in episodes],
        "shares": [episode.shares for episode in episodes],
        "actions": [episode.actions for episode in episodes],
    }
    if episodes[0].luck is not None:
        columns["luck"] = [episode.luck for episode in episodes]
    compressed = zlib.compress(json.dumps(columns, separators=(",", ":")).encode())
    return base64.b64encode(compressed).decode()


def _inflated(text: Any, source: object, episodes: int) -> bytes:
    """Decompress records, and check their size first, since a small file can inflate to a huge one."""
    inflater = zlib.decompressobj()
    raw = inflater.decompress(base64.b64decode(text, validate=True), MAX_UNPACKED_BYTES)
    if not inflater.eof:
        raise ValueError(f"they are cut short, or above the limit of {MAX_UNPACKED_BYTES // 10**6} MB")
    lists = raw.count(b"[")
    # Real records are one dict of up to five quoted names, each with a list. Four hold one for each episode.
    if lists > 4 * episodes + 5 or raw.count(b"{") > 1 or raw.count(b'"') > 2 * 5:
        raise ValueError(f"they hold more than the limit of {episodes:,} episodes")
    needed = BYTES_A_LIST * lists + BYTES_A_NUMBER * raw.count(b",")
    check_memory(f"the records of {source}", needed, "Read it on a larger machine.")
    return raw


def unpack(text: Any, source: object, episodes: int = MAX_EPISODES) -> Columns:
    """The records of at most `episodes` episodes."""
    try:
        data = json.loads(_inflated(text, source, episodes))
    except UserError:
        raise
    except (ValueError, TypeError, zlib.error, RecursionError) as error:
        raise UserError(f"{source} is damaged: its records cannot be unpacked ({error})") from None
    columns = parse(Columns, data, f"{source} is damaged", "records.")
    if len({len(column) for _, column in columns if column is not None}) != 1 or not columns.deals:
        raise UserError(f"{source} is damaged: its records' columns are empty, or differ in length")
    return columns


class _Open(Schema):
    model_config = {"extra": "ignore"}


class StoredAgent(_Open):
    label: str
    identity: str
    sha256: str | None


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
    seed_margin: Number = 0


class _ForfeitedEpisode(_Open):
    episode: Whole
    seat: Whole
    cause: str


class Terms(_Open):
    """What was played, and by whom."""

    env: str
    options: dict[str, Any]
    seed: Whole
    agents: list[StoredAgent]
    episodes_per_table: Whole = 0
    boards: list[dict[str, Any]] = []


class ResultFile(Terms):
    """The keys that every result has, apart from its `records`. `Result` explains them."""

    episodes: Whole
    standings: list[_Standing]
    head_to_head: list[list[Number | None]]
    head_to_head_low: list[list[Number | None]] | None = None
    head_to_head_high: list[list[Number | None]] | None = None
    most_episodes: Whole = 0
    comparisons: list[_Comparison]
    forfeits: list[_Forfeit]
    forfeited_episodes: list[_ForfeitedEpisode] = []
    entries: list[list[Whole]] | None = None  # for each row of the standings, its places in `agents`
    truncated_episodes: Whole = 0
    warnings: list[str] = []
