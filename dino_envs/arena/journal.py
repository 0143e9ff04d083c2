"""Finished shards on disk, so that an interrupted tournament resumes."""

import contextlib
import hashlib
import json
from pathlib import Path
from typing import Any

from dino_envs.arena.episodes import Episode, Fixtures, Played
from dino_envs.common.errors import UserError
from dino_envs.common.files import PathLike, as_path, check_writable
from dino_envs.common.formats import Format, read_json, write_json
from dino_envs.version import __version__

SHARD = Format("shard")


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:24]


def has_forfeit(played: Played) -> bool:
    return any(episode.forfeit_seat is not None for episode in played.episodes)


class Journal:
    """Its folder is named by a digest of `plan` and the shards: all that is known to decide them."""

    def __init__(self, root: PathLike, plan: list[Any], shards: list[Fixtures]) -> None:
        digest = hashlib.sha256(json.dumps([__version__, *plan]).encode())
        for shard in shards:
            digest.update(shard.deals.tobytes() + shard.lineups.tobytes() + json.dumps(shard.board).encode())
        self.folder: Path = as_path(root) / digest.hexdigest()[:24]
        self._owns_root = self.folder.parent.suffix == ".partial" or not self.folder.parent.exists()
        check_writable(self.folder / "0.json")

    def read(self, index: int) -> Played | None:
        """None for a shard that is missing or damaged: it is played again."""
        try:
            content = read_json(self.folder / f"{index}.json", SHARD)
            played = content["played"]
            if content["digest"] != _digest([index, played]):
                return None
            episodes = [Episode(**episode) for episode in played["episodes"]]
            return Played(**(played | {"episodes": episodes}))
        except (UserError, KeyError, TypeError):
            return None

    def write(self, index: int, played: Played) -> None:
        if has_forfeit(played):  # its cause may have been mended, or have been the machine's
            return
        plain = vars(played) | {"episodes": [vars(episode) for episode in played.episodes]}
        shard = SHARD.stamped(played=plain, digest=_digest([index, plain]))
        write_json(self.folder / f"{index}.json", shard, indent=None)

    def discard(self) -> None:
        with contextlib.suppress(OSError):
            for file in self.folder.iterdir():
                file.unlink()
            self.folder.rmdir()
            if self._owns_root:  # it was made for journals, and is not a folder that the user keeps
                self.folder.parent.rmdir()  # only if no other journal is in it
