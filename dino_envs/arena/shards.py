"""Play fixtures in fixed shards, on any number of workers, with a journal to resume from."""

import contextlib
import hashlib
import itertools
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from dino_envs.arena.entrants import Entrant
from dino_envs.arena.episodes import Episode, Fixtures, Played, play_episodes
from dino_envs.arena.luck import Judge, note_luck
from dino_envs.common.errors import UserError, flag, real_number, whole_number
from dino_envs.common.files import PathLike, as_path, check_writable
from dino_envs.common.formats import Format, read_json, write_json
from dino_envs.common.terminal import progress_bar, say
from dino_envs.common.workers import Workers
from dino_envs.engine.game import Game
from dino_envs.version import __version__

SHARD = Format("shard")


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:24]


def has_forfeit(played: Played) -> bool:
    return any(episode.forfeit_seat is not None for episode in played.episodes)


class Journal:
    """Finished shards on disk, so that an interrupted tournament resumes.

    Its folder is named by a digest of `plan` and the shards: all that is known to decide them.
    """

    def __init__(self, root: PathLike, plan: list[Any], shards: list[Fixtures]) -> None:
        digest = hashlib.sha256(json.dumps([__version__, *plan]).encode())
        for shard in shards:
            digest.update(shard.deals.tobytes() + shard.lineups.tobytes() + json.dumps(shard.board).encode())
        self.folder: Path = as_path(root) / digest.hexdigest()[:24]
        self._owns_root = self.folder.parent.suffix == ".partial" or not self.folder.parent.exists()
        check_writable(self.folder / "0.json")

    def read(self, index: int) -> Played | None:
        """Read a shard. Returns None if it is missing or damaged, so that it is played again."""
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


# A network's logits differ in their last bits between batch sizes, so these never follow the workers.
SHARD_EPISODES = 120
JOINED_EPISODES = 8192  # at most, in a shard that small tables share
# Where play may stop early, shards are small. This many is a whole number of rounds for 2, 3 and 4 seats.
STOPPING_SHARD_EPISODES = 48
LOOK_AGAIN_AFTER = 1.05  # times the episodes of the last look, so that looking never costs more than play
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
class _ShardPlayer:
    """What is shipped to a worker, which calls it for each of its shards."""

    game: Game
    entrants: list[Entrant]
    seed: int
    timeout: float | None
    judge: Judge | None = None  # of luck
    with_probabilities: bool = False

    def __call__(self, shard: Fixtures) -> Played:
        # Named agents are built afresh, so no shard depends on which others a worker played before it.
        agent_seed = int(np.random.SeedSequence([self.seed, int(shard.numbers[0])]).generate_state(1)[0])
        game = self.game.with_options(shard.board)
        seated = np.unique(shard.lineups).tolist()
        agents = {index: self.entrants[index].build(game, agent_seed) for index in seated}
        played = play_episodes(game, agents, shard, self.seed, self.timeout, self.with_probabilities)
        if self.judge is not None:
            note_luck(game, self.judge, self.seed, played.episodes)
        return played

    def workers(self, logistics: Logistics) -> Workers:
        """Return the workers, with the CPUs and GPUs that the agents' settings ask a cluster for."""
        settings = [entrant.name.settings for entrant in self.entrants if entrant.name]
        threads = [each["threads"] for each in settings if isinstance(each.get("threads"), int)]
        on_gpu = any(str(each.get("device")).startswith("cuda") for each in settings)
        return Workers(logistics.workers.jobs, logistics.workers.ray, max([1, *threads]), int(on_gpu))


def in_shards(table: Fixtures, episodes: int = SHARD_EPISODES) -> list[Fixtures]:
    return [table[first : first + episodes] for first in range(0, len(table), episodes)]


def _is_quick_for_any_rows(entrant: Entrant) -> bool:
    """A script, or a saved network without search: its time goes into being called, not into its rows."""
    name = entrant.name
    if name is None or name.simulations or name.target.startswith("mcts"):
        return False
    return name.kind == "policy" or name.is_built_in


def _joined(tables: list[Fixtures]) -> Fixtures:
    return Fixtures(
        np.concatenate([table.numbers for table in tables]),
        np.concatenate([table.deals for table in tables]),
        np.concatenate([table.lineups for table in tables]),
        tables[0].board,
    )


def plan_shards(tables: list[Fixtures], entrants: list[Entrant]) -> list[Fixtures]:
    """Cut large tables up, and join small ones between quick agents.

    In a joined shard an agent is called once a step for all its tables. Apart, the calls of a round robin
    would grow with the square of its agents, however few episodes it has.
    """
    is_quick = np.array([_is_quick_for_any_rows(entrant) for entrant in entrants])
    shards: list[Fixtures] = []
    small: list[Fixtures] = []
    for table in tables:
        if len(table) < SHARD_EPISODES and is_quick[table.lineups].all():
            small.append(table)
        else:
            shards += in_shards(table)
    for _, on_one_board in itertools.groupby(small, lambda table: table.board):
        whole = _joined(list(on_one_board))
        shards += [whole[first : first + JOINED_EPISODES] for first in range(0, len(whole), JOINED_EPISODES)]
    return shards


def _spot_checks(player: _ShardPlayer, shards: list[Fixtures], kept: list[int]) -> list[int]:
    """The first and last kept shard of each agent that is not ours, and so may have changed unseen."""
    chosen: set[int] = set()
    for index, entrant in enumerate(player.entrants):
        is_built_in = entrant.name is not None and entrant.name.is_built_in
        if not is_built_in or (player.judge is not None and player.judge.function is not None):
            own = [number for number in kept if index in shards[number].lineups]
            chosen.update(own[:1] + own[-1:])
    return sorted(chosen)


def _open_journal(
    player: _ShardPlayer, shards: list[Fixtures], logistics: Logistics
) -> tuple[Journal | None, dict[int, Played]]:
    """The journal to write to, and those of its shards that today's agents still play in the same way."""
    if logistics.journal is None:
        return None, {}
    agents = [(entrant.label, entrant.identity, entrant.weights_digest) for entrant in player.entrants]
    plan = [player.game.id, player.game.options, player.seed, player.timeout, agents]
    if player.judge is not None:
        plan += [player.judge.label, player.judge.entrant and player.judge.entrant.digest]
    journal = Journal(logistics.journal, plan, shards)
    kept = {number: played for number in range(len(shards)) if (played := journal.read(number))}

    checks = _spot_checks(player, shards, list(kept))
    replays = player.workers(logistics).run(player, [shards[number] for number in checks]) if checks else ()
    again = {checks[position]: played for position, played in replays}
    if any(map(has_forfeit, again.values())):
        return None, {}  # the agent may only be broken for now, so its journal is left as it is
    if all(played.episodes == kept[number].episodes for number, played in again.items()):
        return journal, kept
    if logistics.progress:
        say("An agent no longer plays as it did before the interruption: starting afresh.", stderr=True)
    journal.discard()
    return journal, {}


class _Lookout:
    """Asks `is_enough` about the first shards, in their order, so that no stop depends on the workers."""

    def __init__(self, is_enough: Callable[[list[Episode]], bool] | None) -> None:
        self._is_enough = is_enough
        self._episodes: list[Episode] = []
        self._last_look = 0
        self.shards_seen = 0
        self.has_stopped = False

    def look(self, finished: dict[int, Played]) -> None:
        while self._is_enough is not None and not self.has_stopped and self.shards_seen in finished:
            self._episodes += finished[self.shards_seen].episodes
            self.shards_seen += 1
            if len(self._episodes) >= LOOK_AGAIN_AFTER * self._last_look:
                self._last_look = len(self._episodes)
                self.has_stopped = self._is_enough(self._episodes)


@contextlib.contextmanager
def played_in_shards(
    game: Game,
    entrants: list[Entrant],
    tables: list[Fixtures],
    seed: int,
    logistics: Logistics,
    judge: Judge | None = None,
    is_enough: Callable[[list[Episode]], bool] | None = None,
    with_probabilities: bool = False,
) -> Iterator[Played]:
    """Yields the episodes, table by table. The journal is kept until the block has stored them.

    With a `judge`, each episode's luck is measured. With `is_enough`, play stops once that accepts the
    episodes so far. `with_probabilities` records how likely each action was, where its agent knows that.
    """
    seed = whole_number("seed", seed, 0, 2**256)
    player = _ShardPlayer(game, entrants, seed, logistics.timeout, judge, with_probabilities)
    if is_enough is None:
        shards = plan_shards(tables, entrants)
    else:
        shards = [shard for table in tables for shard in in_shards(table, STOPPING_SHARD_EPISODES)]
    journal, finished = _open_journal(player, shards, logistics)
    lookout = _Lookout(is_enough)
    lookout.look(finished)
    missing = [] if lookout.has_stopped else [each for each in range(len(shards)) if each not in finished]
    total = sum(map(len, shards))
    done = sum(len(shards[number]) for number in finished)
    if done and logistics.progress:
        say(f"Resuming: {done:,} of {total:,} episodes are already played.", stderr=True)

    tasks = player.workers(logistics).run(player, [shards[number] for number in missing])
    with progress_bar("Playing", total, done, logistics.progress) as update, contextlib.closing(tasks):
        for position, played in tasks:
            finished[missing[position]] = played
            if journal:
                journal.write(missing[position], played)
            done += len(played.episodes)
            update(done)
            lookout.look(finished)
            if lookout.has_stopped:
                break

    counted = lookout.shards_seen if lookout.has_stopped else len(shards)
    whole = merged([finished[number] for number in range(counted)])
    by_number = {episode.number: episode for episode in whole.episodes}
    in_order = (number for table in tables for number in table.numbers.tolist())
    whole.episodes = [by_number[number] for number in in_order if number in by_number]
    yield whole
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
