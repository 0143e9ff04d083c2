"""Episodes as compact text, for result files."""

import base64
import json
import zlib
from typing import Annotated, Any

from pydantic import Field

from dino_envs.arena.episodes import Episode
from dino_envs.common.errors import UserError
from dino_envs.common.schema import Schema, parse

MAX_UNPACKED_BYTES = 2**29
_Index = Annotated[int, Field(ge=0, lt=2**31, strict=True)]


class Columns(Schema):
    deals: list[_Index]
    lineups: list[list[_Index]]
    shares: list[list[Annotated[float, Field(ge=0, le=1)]]]
    actions: list[list[_Index]]


def pack(episodes: list[Episode]) -> str:
    """JSON with a list for each field of `Columns`, compressed with zlib, in base 64."""
    columns = {
        "deals": [episode.deal for episode in episodes],
        "lineups": [episode.lineup for episode in episodes],
        "shares": [episode.shares for episode in episodes],
        "actions": [episode.actions for episode in episodes],
    }
    return base64.b64encode(zlib.compress(json.dumps(columns, separators=(",", ":")).encode())).decode()


def unpack(text: Any, source: object) -> Columns:
    try:
        inflater = zlib.decompressobj()
        raw = inflater.decompress(base64.b64decode(text, validate=True), MAX_UNPACKED_BYTES)
        if not inflater.eof:
            raise ValueError("they are cut short, or too large")
        data = json.loads(raw)
    except (ValueError, TypeError, zlib.error, RecursionError) as error:
        raise UserError(f"{source} is damaged: its records cannot be unpacked ({error})") from None
    columns = parse(Columns, data, f"{source} is damaged", "records.")
    if len({len(column) for _, column in columns}) != 1:
        raise UserError(f"{source} is damaged: its records' columns differ in length")
    return columns
