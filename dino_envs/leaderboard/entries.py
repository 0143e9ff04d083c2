"""What the leaderboard keeps of an evaluation, and our own entries, which ship in that form."""

import base64
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dino_envs.arena.result_file import ResultFile
from dino_envs.arena.seeds import Seed
from dino_envs.common.files import PathLike
from dino_envs.common.formats import Format, read_json, write_json
from dino_envs.common.schema import parse
from dino_envs.leaderboard.claims import Claims, Stored, scored_shares
from dino_envs.leaderboard.tracks import ENTRANT, find_track
from dino_envs.policies.provenance import Provenance

REFERENCES = Format("references")
REFERENCES_FILE = Path(__file__).with_name("references.json")
PARTS = 1200  # of a win, in which every plain share is exact, and one without its luck is close


def random_moves_of(stored: Stored) -> tuple[int, int]:
    """How many of the entrant's moves were played at random, and of how many. Without any, both are 0."""
    for row in parse(ResultFile, stored.content, f"{stored.path} is damaged").standings:
        if row.name == stored.claims.agent:
            return row.random_moves, row.moves
    return 0, 0


@dataclass
class Entry:
    """An evaluation without its moves, which are most of it."""

    source: str
    claims: Claims
    lineups: np.ndarray  # (episodes, seats)
    shares: np.ndarray  # (episodes, seats), less any measured luck
    deals: np.ndarray  # (episodes,)
    random_moves: int = 0
    hash_of_moves: int | None = None

    @classmethod
    def of(cls, stored: Stored) -> "Entry":
        records = stored.records
        return cls(
            source=str(stored.path),
            claims=stored.claims,
            lineups=np.array(records.lineups, np.int8),
            shares=scored_shares(records),
            deals=np.array(records.deals, np.int32),
            random_moves=random_moves_of(stored)[0],
            hash_of_moves=hash(tuple(map(tuple, records.actions))),
        )

    def as_seed(self) -> Seed:
        claims, identity = self.claims, self.claims.agents[ENTRANT].identity
        training = claims.training
        if training is None and claims.budget and claims.budget.steps:  # declared, or stored by 0.2.0
            training = Provenance(steps=claims.budget.steps, total_steps=claims.budget.steps)
        # Live agents and factories may have been given other weights between two evaluations.
        known_by = [identity] if identity.startswith(("policy-", "live:policy-")) else []
        played = [] if self.hash_of_moves is None else [self.hash_of_moves]
        return Seed(claims.agent, training, [*known_by, *played])


def _packed(shares: np.ndarray) -> str:
    parts = (shares * PARTS).round().astype("<i2")
    return base64.b64encode(zlib.compress(parts.tobytes(), 9)).decode()


def _unpacked(text: str) -> np.ndarray:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), "<i2") / PARTS


def write_references(entries: Iterable[Entry], path: PathLike = REFERENCES_FILE) -> None:
    """Lineups and deals follow from the track, so only the shares are kept."""
    stored = [{"claims": entry.claims.model_dump(), "shares": _packed(entry.shares)} for entry in entries]
    write_json(path, REFERENCES.stamped(entries=stored), indent=0)


def references() -> list[Entry]:
    entries = []
    for stored in read_json(REFERENCES_FILE, REFERENCES)["entries"]:
        claims = Claims(**stored["claims"])
        fixtures = find_track(claims.track).fixtures(claims.episodes_per_table)
        lineups = np.concatenate([table.lineups for table in fixtures]).astype(np.int8)
        deals = np.concatenate([table.deals for table in fixtures]).astype(np.int32)
        shares = _unpacked(stored["shares"]).reshape(lineups.shape)
        entries.append(Entry(f"our entry {claims.agent}", claims, lineups, shares, deals))
    return entries
