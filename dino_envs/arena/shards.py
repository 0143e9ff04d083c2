"""Play fixtures in fixed shards, on any number of workers, with a journal to resume from."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from dino_envs.arena.entrants import Entrant
from dino_envs.arena.episodes import Fixtures, Played, play_episodes
from dino_envs.arena.journal import Journal, has_forfeit
from dino_envs.common.errors import flag, real_number, whole_number
from dino_envs.common.files import PathLike
from dino_envs.common.terminal import progress_bar, say
from dino_envs.common.workers import Workers
from dino_envs.engine.game import Game

# A network's logits differ in their last bits between batch sizes, so this never follows the workers.
SHARD_EPISODES = 120
DEFAULT_TIMEOUT = 60.0


@dataclass(frozen=True)
class Logistics:
    """How episodes get played. Only `timeout` can change a result."""

    workers: Workers = field(default_factory=Workers)
    timeout: float | None = DEFAULT_TIMEOUT
    journal: PathLike | None = None
    progress: bool = False

    def __post_init__(self) -> None:
        flag("progress", self.progress)
        if self.timeout is not None:
            object.__setattr__(self, "timeout", real_number("timeout, in seconds,", self.timeout, 1e-6, 1e6))


@dataclass
class _Match:
    game: Game
    entrants: list[Entrant]
    seed: int
    timeout: float | None

    def __call__(self, fixtures: Fixtures) -> Played:
        # Named agents are built afresh, so no shard depends on which others a worker played before it.
        seed = int(np.random.SeedSequence([self.seed, int(fixtures.numbers[0])]).generate_state(1)[0])
        game = self.game.with_options(fixtures.board)
        agents = {
            index: self.entrants[index].build(game, seed) for index in np.unique(fixtures.lineups).tolist()
        }
        return play_episodes(game, agents, fixtures, self.seed, self.timeout)

    def workers(self, logistics: Logistics) -> Workers:
        """With what a shard asks a cluster for, by the agents' settings."""
        settings = [entrant.name.settings for entrant in self.entrants if entrant.name]
        threads = [each["threads"] for each in settings if isinstance(each.get("threads"), int)]
        on_gpu = any(str(each.get("device")).startswith("cuda") for each in settings)
        return Workers(logistics.workers.jobs, logistics.workers.ray, max([1, *threads]), int(on_gpu))


def in_shards(table: Fixtures) -> list[Fixtures]:
    return [table[first : first + SHARD_EPISODES] for first in range(0, len(table), SHARD_EPISODES)]


def _spot_checks(match: _Match, shards: list[Fixtures], kept: list[int]) -> list[int]:
    """The first and last kept shard of each agent that is not ours, and so may have changed unseen."""
    chosen: set[int] = set()
    for index, entrant in enumerate(match.entrants):
        if not (entrant.name and entrant.name.is_built_in):
            own = [number for number in kept if index in shards[number].lineups]
            chosen.update(own[:1] + own[-1:])
    return sorted(chosen)


def _resumed(
    journal: Journal, match: _Match, shards: list[Fixtures], logistics: Logistics
) -> dict[int, Played] | None:
    """The journal's shards, if today's agents still play them so. None if an agent fails to play."""
    kept = {index: played for index in range(len(shards)) if (played := journal.read(index))}
    checks = _spot_checks(match, shards, list(kept))
    replays = match.workers(logistics).run(match, [shards[index] for index in checks]) if checks else ()
    again = {checks[position]: played for position, played in replays}
    if any(map(has_forfeit, again.values())):
        return None
    if all(played.episodes == kept[index].episodes for index, played in again.items()):
        return kept
    if logistics.progress:
        say("An agent no longer plays as it did before the interruption: starting afresh.", stderr=True)
    journal.discard()
    return {}


@contextlib.contextmanager
def played_in_shards(
    game: Game, entrants: list[Entrant], tables: list[Fixtures], seed: int, logistics: Logistics
) -> Iterator[Played]:
    """Yields all the episodes. The journal is kept until the block, which stores them, has succeeded."""
    match = _Match(game, entrants, whole_number("seed", seed, 0, 2**256), logistics.timeout)
    shards = [shard for table in tables for shard in in_shards(table)]
    journal, results = None, dict[int, Played]()
    if logistics.journal is not None:
        who = [(entrant.label, entrant.identity, entrant.weights_digest) for entrant in entrants]
        journal = Journal(logistics.journal, [game.id, game.options, match.seed, match.timeout, who], shards)
        resumed = _resumed(journal, match, shards, logistics)
        journal, results = (None, {}) if resumed is None else (journal, resumed)
    missing = [index for index in range(len(shards)) if index not in results]
    total, done = sum(map(len, shards)), sum(len(shards[index]) for index in results)
    if done and logistics.progress:
        say(f"Resuming: {done:,} of {total:,} episodes are already played.", stderr=True)
    tasks = match.workers(logistics).run(match, [shards[index] for index in missing])
    with progress_bar("Playing", total, done, logistics.progress) as update, contextlib.closing(tasks):
        for position, played in tasks:
            results[missing[position]] = played
            if journal:
                journal.write(missing[position], played)
            done += len(played.episodes)
            update(done)
    yield merged([results[index] for index in range(len(shards))])
    if journal:
        journal.discard()


def merged(shards: list[Played]) -> Played:
    whole = Played([episode for shard in shards for episode in shard.episodes])
    for shard in shards:
        for name in ("clocks", "roles", "random_moves"):
            totals = getattr(whole, name)
            for agent, part in getattr(shard, name).items():
                totals[agent] = np.add(totals.get(agent, 0), part).tolist()
    return whole
