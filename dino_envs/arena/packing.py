"""Episodes as compact text, for result files."""

import base64
import json
import zlib
from typing import Annotated, Any

from pydantic import Field

from dino_envs.arena.episodes import Episode
from dino_envs.common.errors import UserError
from dino_envs.common.formats import Content, Format
from dino_envs.common.limits import check_memory
from dino_envs.common.schema import Schema, parse


def _from_format_1(old: Content) -> Content:
    """It had one board, and no budget."""
    return old | {"boards": [], "budget": None}


def _from_format_2(old: Content) -> Content:
    """Its intervals were bootstrapped, and it did not say how far its agent's run had got."""
    return old | {"interval_method": "bootstrap", "training": None}


TOURNAMENT = Format("tournament")
EVALUATION = Format("evaluation", upgrades=(_from_format_1, _from_format_2))
MAX_EPISODES = 5_000_000  # in one result: each keeps its record in memory
MAX_UNPACKED_BYTES = 2**29
BYTES_A_LIST, BYTES_A_NUMBER = 160, 48  # in memory, while they are read and checked
_Index = Annotated[int, Field(ge=0, lt=2**31, strict=True)]


class Columns(Schema):
    deals: list[_Index]
    lineups: list[list[_Index]]
    shares: list[list[Annotated[float, Field(ge=0, le=1, strict=True)]]]
    actions: list[list[_Index]]


def pack(episodes: list[Episode]) -> str:
    """JSON with a list for each field of `Columns`, compressed with zlib, in base 64."""
    columns = {
        "deals": [episode.deal for episode in episodes],
        "lineups": [episode.lineup for episode in episodes],
        "shares": [episode.shares for episode in episodes],
        "actions": [episode.actions for episode in episodes],
    }
    compressed = zlib.compress(json.dumps(columns, separators=(",", ":")).encode())
    return base64.b64encode(compressed).decode()


def _inflated(text: Any, source: object, episodes: int) -> bytes:
    """A small file can inflate to a huge one, and that to far more as lists. So it is sized up first."""
    inflater = zlib.decompressobj()
    raw = inflater.decompress(base64.b64decode(text, validate=True), MAX_UNPACKED_BYTES)
    if not inflater.eof:
        raise ValueError(f"they are cut short, or above the limit of {MAX_UNPACKED_BYTES // 10**6} MB")
    lists = raw.count(b"[")
    # Real records are one dict of four quoted names, each with a list. Three hold a list for each episode.
    if lists > 3 * episodes + 4 or raw.count(b"{") > 1 or raw.count(b'"') > 2 * 4:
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
    if len({len(column) for _, column in columns}) != 1 or not columns.deals:
        raise UserError(f"{source} is damaged: its records' columns are empty, or differ in length")
    return columns
