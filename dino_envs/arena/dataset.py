"""Games between any agents as arrays, for imitation and offline learning."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dino_envs.arena import seating
from dino_envs.arena.entrants import enter
from dino_envs.arena.episodes import Episode
from dino_envs.arena.packing import MAX_EPISODES
from dino_envs.arena.replay import replayed
from dino_envs.arena.shards import Logistics, played_in_shards
from dino_envs.arena.tournament import rated_game
from dino_envs.common.errors import UserError, brief, whole_number
from dino_envs.common.files import PathLike, atomic_file, check_writable
from dino_envs.common.formats import Format
from dino_envs.common.limits import check_memory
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
        check_writable(out)
    entrants = [enter(agent, game) for agent in agents]

    def records_of(count: int, logistics: Logistics) -> list[Episode]:
        fixtures = seating.duplicate(seating.orders(range(len(agents)), game.players), count)[:count]
        with played_in_shards(game, entrants, [fixtures], seed, logistics) as played:
            for episode in played.episodes:
                if episode.forfeit_seat is not None:
                    offender = entrants[episode.lineup[episode.forfeit_seat]]
                    raise UserError(f"{offender.label} {episode.forfeit_cause}")
            _check_size(game, sum(len(episode.actions) for episode in played.episodes) * episodes // count)
            return played.episodes

    if episodes > 100 * _TRIAL_EPISODES:
        records_of(_TRIAL_EPISODES, Logistics())
    records = records_of(episodes, logistics)
    parts = [
        _arrays(game, seed, records[first : first + _EPISODES_AT_ONCE])
        for first in range(0, episodes, _EPISODES_AT_ONCE)
    ]
    arrays = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    header = GAMES.stamped(
        env=game.id, options=game.options, seed=int(seed), agents=[each.label for each in entrants]
    )
    arrays["metadata"] = np.array(json.dumps(header))
    if out is not None:
        with atomic_file(out) as file:
            np.savez_compressed(file, **arrays)  # type: ignore[arg-type]
    return arrays


def _arrays(game: Game, seed: int, episodes: list[Episode]) -> dict[str, np.ndarray]:
    batch = Batch(game, len(episodes), autoreset=False)
    first = batch.reset(seed, episodes=[episode.deal for episode in episodes])
    lineups = np.array([episode.lineup for episode in episodes])
    steps = [
        (
            rows,
            shown.observation,
            shown.action_mask,
            shown.player,
            actions,
            t.rewards,
            t.terminated,
            t.truncated,
        )
        for _, rows, shown, actions, t in replayed(batch, first, [episode.actions for episode in episodes])
    ]
    columns = [np.concatenate(column) for column in zip(*steps)]
    order = np.argsort(columns[0], kind="stable")
    rows, observations, masks, seats, actions, rewards, terminated, truncated = (
        column[order] for column in columns
    )
    # An action earns what its seat receives until it next acts: add each reward to its seat's last action.
    earned, indices = np.zeros(len(rows), np.float32), np.arange(len(rows))
    for seat in range(game.players):
        last = np.maximum.accumulate(np.where(seats == seat, indices, -1))
        has_acted = (last >= 0) & (rows[last] == rows)
        np.add.at(earned, last[has_acted], rewards[has_acted, seat])
    return {
        "observation": observations,
        "action_mask": masks,
        "action": actions,
        "seat": seats,
        "reward": earned,
        "rewards": rewards,
        "terminated": terminated,
        "truncated": truncated,
        "episode": rows + episodes[0].number,
        "agent": lineups[rows, seats],
    }
