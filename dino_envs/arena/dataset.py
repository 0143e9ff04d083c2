"""Games between any agents as arrays, for imitation and offline learning."""

import json
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dino_envs.arena import seating
from dino_envs.arena.entrants import Entrant, enter
from dino_envs.arena.episodes import Episode, Played
from dino_envs.arena.packing import MAX_EPISODES
from dino_envs.arena.replay import replayed
from dino_envs.arena.shards import Logistics, played_in_shards, refuse_forfeits
from dino_envs.arena.tournament import rated_game
from dino_envs.common.errors import UserError, brief, whole_number
from dino_envs.common.files import PathLike, as_path, atomic_file
from dino_envs.common.formats import Format
from dino_envs.common.limits import check_memory
from dino_envs.common.replacing import check_replaceable, holds_something, move_file_aside
from dino_envs.common.terminal import printable, say
from dino_envs.common.trust import decides_trust
from dino_envs.common.workers import Workers
from dino_envs.engine.game import Game
from dino_envs.envs.batch import Batch

MAX_BYTES = 8 * 2**30
GAMES = Format("games")
_EPISODES_AT_ONCE = 1024
_TRIAL_EPISODES = 24  # from which the size of a large export is foreseen


def _check_size(game: Game, steps: int) -> None:
    mend = "Export fewer episodes, with several seeds."
    size = steps * game.layout.observation_high.size
    if size > MAX_BYTES:
        raise UserError(f"about {steps:,} steps would take more than the limit of 8 GB. {mend}")
    check_memory("the export", 2 * (size + steps * (game.num_actions + 64)), mend)


@decides_trust
def export_games(
    env_id: str,
    agents: Sequence[Any],
    episodes: int = 1000,
    seed: int = 0,
    *,
    out: PathLike | None = None,
    jobs: int = 1,
    progress: bool = False,
    allow_imports: bool = False,
    options: Mapping[str, Any] | None = None,
    **more_options: Any,
) -> dict[str, np.ndarray]:
    """Play `episodes` of `env_id` between `agents`, seated as in a tournament, and return them as arrays.

    There is one row for each step, episode after episode. `out` is an .npz file to write. The other
    arguments are those of `tournament`. A forfeit, or more than 8 GB of observations, is a `UserError`.
    """
    game = rated_game(env_id, options, **more_options)
    logistics = Logistics(Workers(jobs), progress=progress)
    episodes = whole_number("episodes", episodes, 1, MAX_EPISODES)
    if not isinstance(agents, list | tuple) or not 1 <= len(agents) <= game.players:
        raise UserError(f"give a list of 1 to {game.players} agents, to share the seats, not {brief(agents)}")
    if out is not None:
        check_replaceable(out, "an export of games", lambda file: _stored_job(file) is not None)
    entrants = [enter(agent, game) for agent in agents]

    if episodes > 100 * _TRIAL_EPISODES:
        trial = _play(game, entrants, _TRIAL_EPISODES, seed, Logistics())
        _check_size(game, _count_steps(trial) * episodes // _TRIAL_EPISODES)
    played = _play(game, entrants, episodes, seed, logistics)
    _check_size(game, _count_steps(played))

    parts = [
        _arrays(game, seed, played.episodes[first : first + _EPISODES_AT_ONCE])
        for first in range(0, episodes, _EPISODES_AT_ONCE)
    ]
    arrays = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    labels = [entrant.label for entrant in entrants]
    header = GAMES.stamped(env=game.id, options=game.options, seed=int(seed), agents=labels)
    if played.random_moves:
        header["random_moves"] = [played.random_moves.get(str(agent), 0) for agent in range(len(labels))]
        for agent, count in played.random_moves.items():
            warning = f"{labels[int(agent)]} gave no readable move {count:,} times, and played at random."
            say(printable(f"Warning: {warning}"), stderr=True)
    arrays["metadata"] = np.array(json.dumps(header))
    if out is not None:
        _store(arrays, as_path(out))
    return arrays


def _play(game: Game, entrants: list[Entrant], episodes: int, seed: int, logistics: Logistics) -> Played:
    fixtures = seating.duplicate(seating.orders(range(len(entrants)), game.players), episodes)[:episodes]
    with played_in_shards(game, entrants, [fixtures], seed, logistics) as played:
        refuse_forfeits(played.episodes, entrants)
    return played


def _count_steps(played: Played) -> int:
    return sum(len(episode.actions) for episode in played.episodes)


def _job_of(arrays: Mapping[str, np.ndarray]) -> tuple[Any, ...]:
    """All the other arrays follow from these."""
    header = GAMES.opened(json.loads(str(arrays["metadata"])), "the export")
    return header["env"], header["options"], header["seed"], header["agents"], arrays["action"].tobytes()


def _stored_job(path: Path) -> tuple[Any, ...] | None:
    """None unless `path` is an export of games."""
    if not zipfile.is_zipfile(path):
        return None
    try:
        with np.load(path, allow_pickle=False) as arrays:
            return _job_of(arrays)
    except (ValueError, KeyError, OSError, zipfile.BadZipFile, zlib.error):
        return None


def _store(arrays: dict[str, np.ndarray], path: Path) -> None:
    if holds_something(path) and _stored_job(path) != _job_of(arrays):
        move_file_aside(path, "other games")
    with atomic_file(path) as file:
        np.savez_compressed(file, **arrays)  # type: ignore[arg-type]


def _arrays(game: Game, seed: int, episodes: list[Episode]) -> dict[str, np.ndarray]:
    """Replay the episodes, which the records have only the actions of."""
    batch = Batch(game, len(episodes), autoreset=False)
    first = batch.reset(seed, episodes=[episode.deal for episode in episodes])
    steps = [
        {
            "row": step.rows,
            "observation": step.before.observation,
            "action_mask": step.before.action_mask,
            "action": step.actions,
            "seat": step.before.player,
            "rewards": step.after.rewards,
            "terminated": step.after.terminated,
            "truncated": step.after.truncated,
        }
        for step in replayed(batch, first, [episode.actions for episode in episodes])
    ]
    by_step = {name: np.concatenate([step[name] for step in steps]) for name in steps[0]}
    episode_after_episode = np.argsort(by_step["row"], kind="stable")
    arrays = {name: column[episode_after_episode] for name, column in by_step.items()}

    rows = arrays.pop("row")
    lineups = np.array([episode.lineup for episode in episodes])
    return arrays | {
        "reward": _earned(rows, arrays["seat"], arrays["rewards"]),
        "episode": rows + episodes[0].number,
        "agent": lineups[rows, arrays["seat"]],
    }


def _earned(episodes: np.ndarray, seats: np.ndarray, rewards: np.ndarray) -> np.ndarray:
    """An action earns what its seat receives until it next acts, so a reward goes to its last one."""
    earned = np.zeros(len(seats), np.float32)
    for seat in range(rewards.shape[1]):
        last_action = np.maximum.accumulate(np.where(seats == seat, np.arange(len(seats)), -1))
        has_acted = (last_action >= 0) & (episodes[last_action] == episodes)
        np.add.at(earned, last_action[has_acted], rewards[has_acted, seat])
    return earned
