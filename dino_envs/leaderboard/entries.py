"""What the leaderboard keeps of an evaluation, and our own entries, which ship in that form."""

import base64
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dino_envs.common.files import PathLike
from dino_envs.common.formats import Format, read_json, write_json
from dino_envs.leaderboard.evaluation import Claims, Stored
from dino_envs.leaderboard.tracks import find_track

REFERENCES, REFERENCES_FILE = Format("references"), Path(__file__).with_name("references.json")
TWELFTHS = 12  # every share of a win among up to four is a whole number of them


@dataclass
class Entry:
    """An evaluation without its moves, which are most of it."""

    source: str
    claims: Claims
    lineups: np.ndarray
    shares: np.ndarray
    deals: np.ndarray

    @classmethod
    def of(cls, stored: Stored) -> "Entry":
        records = stored.records
        lineups, deals = np.array(records.lineups, np.int8), np.array(records.deals, np.int32)
        return cls(str(stored.path), stored.claims, lineups, np.array(records.shares), deals)


def write_references(entries: Iterable[Entry], path: PathLike = REFERENCES_FILE) -> None:
    """Lineups and deals follow from the track, so only the shares are kept."""

    def packed(shares: np.ndarray) -> str:
        return base64.b64encode(
            zlib.compress((shares * TWELFTHS).round().astype(np.uint8).tobytes(), 9)
        ).decode()

    stored = [{"claims": entry.claims.model_dump(), "shares": packed(entry.shares)} for entry in entries]
    write_json(path, REFERENCES.stamped(entries=stored), indent=0)


def references() -> list[Entry]:
    entries = []
    for stored in read_json(REFERENCES_FILE, REFERENCES)["entries"]:
        claims = Claims(**stored["claims"])
        fixtures = find_track(claims.track).fixtures(claims.episodes_per_table)
        lineups = np.concatenate([table.lineups for table in fixtures]).astype(np.int8)
        deals = np.concatenate([table.deals for table in fixtures]).astype(np.int32)
        twelfths = np.frombuffer(zlib.decompress(base64.b64decode(stored["shares"])), np.uint8)
        shares = twelfths.reshape(lineups.shape) / TWELFTHS
        entries.append(Entry(f"our entry {claims.agent}", claims, lineups, shares, deals))
    return entries
