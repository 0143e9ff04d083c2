"""Play fixtures in fixed shards, on any number of workers, with a journal to resume from."""

import contextlib
import hashlib
import json
import numbers
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dino_envs.arena.entrants import Entrant
from dino_envs.arena.episodes import Episode, Fixtures, Played, play_episodes
from dino_envs.common.errors import UserError, brief, whole_number
from dino_envs.common.files import PathLike, read_json, stamped, write_file
from dino_envs.common.terminal import progress_bar, say
from dino_envs.common.workers import run_tasks
from dino_envs.engine.game import Game
from dino_envs.version import __version__

# A network's logits differ in their last bits between batch sizes, so this never follows the workers.
SHARD_EPISODES = 120
DEFAULT_TIMEOUT = 60.0


@dataclass(frozen=True)
class Logistics:
    """How episodes get played. Only `timeout` can change a result."""

    jobs: int = 1
    ray: str | None = None
    timeout: float | None = DEFAULT_TIMEOUT
    journal: PathLike | None = None
    progress: bool = False

    def __post_init__(self) -> None:
        if self.timeout is not None and not (
            isinstance(self.timeout, numbers.Real) and 0 < self.timeout < 1e6
        ):
            raise UserError(
                f"timeout must be a number of seconds between 0 and 1e6, not {brief(self.timeout)}"
            )


@dataclass
class _Match:
    game: Game
    entrants: list[Entrant]
    seed: int
    timeout: float | None

    def __call__(self, fixtures: Fixtures) -> Played:
        # Named agents are built afresh, so no shard depends on which others a worker played before it.
        seed = int(np.random.SeedSequence([self.seed, int(fixtures.numbers[0])]).generate_state(1)[0])
        agents = {
            index: self.entrants[index].build(self.game, seed)
            for index in np.unique(fixtures.lineups).tolist()
        }
        return play_episodes(self.game, agents, fixtures, self.seed, self.timeout)


class Journal:
    """Finished shards, in a folder whose name is a digest of all that decides them."""

    def __init__(self, root: PathLike, match: _Match, shards: list[Fixtures]) -> None:
        who = [(entrant.label, entrant.identity, entrant.digest) for entrant in match.entrants]
        plan = [__version__, match.game.id, match.game.options, match.seed, match.timeout, who]
        digest = hashlib.sha256(json.dumps(plan).encode())
        for shard in shards:
            digest.update(shard.deals.tobytes() + shard.lineups.tobytes())
        self.folder = Path(root) / digest.hexdigest()[:24]

    def read(self, index: int) -> Played | None:
        try:
            data = read_json(self.folder / f"{index}.json", "shard")
            return Played([Episode(**episode) for episode in data["episodes"]], data["clocks"], data["roles"])
        except (UserError, KeyError, TypeError):
            return None  # missing or damaged: it is played again

    def write(self, index: int, played: Played) -> None:
        shard = stamped(
            "shard", **vars(played) | {"episodes": [vars(episode) for episode in played.episodes]}
        )
        write_file(self.folder / f"{index}.json", json.dumps(shard))

    def discard(self) -> None:
        with contextlib.suppress(OSError):
            for file in self.folder.iterdir():
                file.unlink()
            self.folder.rmdir()
            self.folder.parent.rmdir()  # only if no other journal is in it


@contextlib.contextmanager
def played_in_shards(
    game: Game, entrants: list[Entrant], tables: list[Fixtures], seed: int, logistics: Logistics
) -> Iterator[Played]:
    """Yields all the episodes. The journal is kept until the block, which stores them, has succeeded."""
    match = _Match(game, entrants, whole_number("seed", seed, 0), logistics.timeout)
    shards = [
        table[first : first + SHARD_EPISODES]
        for table in tables
        for first in range(0, len(table), SHARD_EPISODES)
    ]
    journal = Journal(logistics.journal, match, shards) if logistics.journal is not None else None
    results = [journal.read(index) if journal else None for index in range(len(shards))]
    missing = [index for index, result in enumerate(results) if result is None]
    total = sum(map(len, shards))
    done = total - sum(len(shards[index]) for index in missing)
    if done and logistics.progress:
        say(f"Resuming: {done:,} of {total:,} episodes are already played.", stderr=True)
    tasks = run_tasks(match, [shards[index] for index in missing], game.id, logistics.jobs, logistics.ray)
    with progress_bar("Playing", total, done, logistics.progress) as update, contextlib.closing(tasks):
        for position, played in tasks:
            results[missing[position]] = played
            if journal:
                journal.write(missing[position], played)
            done += len(played.episodes)
            update(done)
    yield _merged([result for result in results if result])
    if journal:
        journal.discard()


def _merged(shards: list[Played]) -> Played:
    whole = Played([episode for shard in shards for episode in shard.episodes])
    for shard in shards:
        for totals, parts in ((whole.clocks, shard.clocks), (whole.roles, shard.roles)):
            for agent, part in parts.items():
                totals[agent] = np.add(totals.get(agent, 0), part).tolist()
    return whole
