"""Games between any agents as arrays, for imitation and offline learning."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dino_envs.arena import seating
from dino_envs.arena.entrants import enter
from dino_envs.arena.episodes import Episode
from dino_envs.arena.shards import Logistics, played_in_shards
from dino_envs.arena.tournament import MAX_EPISODES, rated_game
from dino_envs.common.errors import UserError, brief, whole_number
from dino_envs.common.files import PathLike, atomic_file, check_writable, stamped
from dino_envs.engine.game import Game
from dino_envs.envs.batch import Batch

MAX_BYTES = 8 * 2**30
_EPISODES_AT_ONCE = 1024


def export_games(
    env_id: str,
    agents: Sequence[Any],
    episodes: int = 1000,
    seed: int = 0,
    *,
    out: PathLike | None = None,
    jobs: int = 1,
    progress: bool = False,
    options: Mapping[str, Any] | None = None,
    **more_options: Any,
) -> dict[str, np.ndarray]:
    """One row for each step, episode after episode, seated as in a tournament. `out` is an .npz file."""
    game = rated_game(env_id, {**(options or {}), **more_options})
    episodes = whole_number("episodes", episodes, 1, MAX_EPISODES)
    if not isinstance(agents, list | tuple) or not 1 <= len(agents) <= game.players:
        raise UserError(f"give a list of 1 to {game.players} agents, to share the seats, not {brief(agents)}")
    if out is not None:
        check_writable(out)
    entrants = [enter(agent, game) for agent in agents]
    fixtures = seating.duplicate(seating.orders(range(len(agents)), game.players), episodes)[:episodes]
    with played_in_shards(game, entrants, [fixtures], seed, Logistics(jobs, progress=progress)) as played:
        records = played.episodes
    for episode in records:
        if episode.forfeit_seat is not None:
            raise UserError(f"{entrants[episode.lineup[episode.forfeit_seat]].label} {episode.forfeit_cause}")
    steps = sum(len(episode.actions) for episode in records)
    if steps * game.layout.observation_high.size > MAX_BYTES:
        raise UserError(
            f"{steps:,} steps would take more than 8 GB: export fewer episodes, with several seeds"
        )
    parts = [
        _arrays(game, seed, records[first : first + _EPISODES_AT_ONCE])
        for first in range(0, episodes, _EPISODES_AT_ONCE)
    ]
    arrays = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    header = stamped(
        "games", env=game.id, options=game.options, seed=int(seed), agents=[each.label for each in entrants]
    )
    arrays["metadata"] = np.array(json.dumps(header))
    if out is not None:
        with atomic_file(out) as file:
            np.savez_compressed(file, allow_pickle=False, **arrays)
    return arrays


def _arrays(game: Game, seed: int, episodes: list[Episode]) -> dict[str, np.ndarray]:
    batch = Batch(game, len(episodes), autoreset=False)
    t = batch.reset(seed, episodes=[episode.deal for episode in episodes])
    lengths, lineups = np.array([len(e.actions) for e in episodes]), np.array([e.lineup for e in episodes])
    live = np.arange(len(episodes))
    before, steps = (t.observation, t.action_mask, t.player), []
    for step in range(lengths.max()):
        actions = np.array([episodes[row].actions[step] for row in live])
        t = batch.step_rows(live, actions)
        steps.append((live, *before, actions, t.rewards, t.terminated, t.truncated))
        live, before = live[~t.done], (t.observation[~t.done], t.action_mask[~t.done], t.player[~t.done])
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
