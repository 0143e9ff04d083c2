"""Export games between any agents, for imitation and offline learning."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dino_envs.agents.name_syntax import stored_label
from dino_envs.arena import seating
from dino_envs.arena.entrants import Entrant, enter
from dino_envs.arena.episodes import Played
from dino_envs.arena.match import Match
from dino_envs.arena.result_file import MAX_EPISODES
from dino_envs.arena.shards import Logistics
from dino_envs.arena.tournament import game_for
from dino_envs.bridges.offline.arrays import GAMES, arrays_of, store_arrays
from dino_envs.bridges.offline.transcripts import store_transcripts
from dino_envs.common.errors import UserError, brief, require, whole_number
from dino_envs.common.files import PathLike, as_path, check_writable
from dino_envs.common.imports import decides_trust
from dino_envs.common.limits import check_memory
from dino_envs.common.terminal import printable, say
from dino_envs.common.workers import Workers
from dino_envs.engine.game import Game

MAX_BYTES = 8 * 2**30
_EPISODES_AT_ONCE = 1024
_TRIAL_EPISODES = 24  # from which the size of a large export is foreseen


def _check_size(game: Game, steps: int) -> None:
    mend = "Export fewer episodes at a time, with a different seed for each export."
    size = steps * game.layout.observation_high.size
    if size > MAX_BYTES:
        raise UserError(f"about {steps:,} steps would take more than the limit of 8 GB. {mend}")
    check_memory("the export", 4 * (size + steps * (game.num_actions + 64)), mend)


@decides_trust
def export_games(
    env_id: str,
    agents: Sequence[Any],
    episodes: int = 1000,
    seed: int = 0,
    *,
    out: PathLike | None = None,
    minari: str | None = None,
    jobs: int = 1,
    progress: bool = False,
    allow_imports: bool = False,
    options: Mapping[str, Any] | None = None,
    **more_options: Any,
) -> dict[str, np.ndarray]:
    """Play episodes between agents and return them as arrays, for imitation learning or offline RL.

    The agents are seated as in a tournament, so each deal is played once for every rotation of the seats.

    Args:
        env_id: The game's id, such as `"dominance-v0"`.
        agents: A list of agents that share the seats, as names or agent objects. Give at least one, and no
            more than there are seats.
        episodes: The number of episodes.
        seed: Seeds the deals, the dice and the agents' random keys.
        out: A file to write. A name that ends in `.jsonl` gets chat transcripts, and any other name gets the
            arrays in `.npz` format.
        minari: The id of a Minari data set to write. This needs the `minari` extra.
        jobs: The number of worker processes.
        progress: Whether to show a progress bar.
        allow_imports: Whether a policy file may import the module that defines its network.
        options: The game's options, as a dict.
        **more_options: The game's options, as keywords.

    Returns:
        A dict of arrays with one row for each step, episode after episode. `observation`, `action_mask`,
        `action` and `seat` are what the mover saw and did, and `action_probability` is the probability with
        which it chose that action, or NaN if that is unknown. `reward`, `next_observation`,
        `next_action_mask`, `terminated` and `truncated` lead to the same seat's next decision, as
        in `Transitions`. `rewards` (by seat), `step_terminated` and `step_truncated` are the results of
        the step itself. `episode` is the episode's number, and `agent` is the mover's index in `agents`. The
        extra key `metadata` holds one JSON string that describes the export.

    Raises:
        UserError: If an agent forfeits, or if the observations would take more than 8 GB.
    """
    game = game_for(env_id, agents if isinstance(agents, list | tuple) else [], options, **more_options)
    logistics = Logistics(Workers(jobs), progress=progress)
    episodes = whole_number("episodes", episodes, 1, MAX_EPISODES)
    if not isinstance(agents, list | tuple) or not 1 <= len(agents) <= game.players:
        raise UserError(f"give a list of 1 to {game.players} agents, to share the seats, not {brief(agents)}")
    as_transcripts = out is not None and as_path(out).suffix.lower() == ".jsonl"
    if out is not None:
        check_writable(out)
    if minari is not None:
        require("A Minari data set", "minari", "h5py")
        from dino_envs.bridges.offline import minari_data

        minari_data.free_folder_for(minari)
    entrants = [enter(agent, game) for agent in agents]

    if episodes > 100 * _TRIAL_EPISODES:
        trial = _play(game, entrants, _TRIAL_EPISODES, seed, Logistics())
        _check_size(game, _count_steps(trial) * episodes // _TRIAL_EPISODES)
    played = _play(game, entrants, episodes, seed, logistics)
    _check_size(game, _count_steps(played))

    parts = [
        arrays_of(game, seed, played.episodes[first : first + _EPISODES_AT_ONCE])
        for first in range(0, episodes, _EPISODES_AT_ONCE)
    ]
    arrays = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    labels = [stored_label(entrant.label, entrant.identity) for entrant in entrants]
    header = GAMES.stamped(env=game.id, options=game.options, seed=int(seed), agents=labels)
    if played.random_moves:
        header["random_moves"] = [played.random_moves.get(str(agent), 0) for agent in range(len(labels))]
        for agent, count in played.random_moves.items():
            warning = f"{labels[int(agent)]} gave no readable move {count:,} times, and played at random."
            say(printable(f"Warning: {warning}"), stderr=True)
    arrays["metadata"] = np.array(json.dumps(header))
    if out is not None and as_transcripts:
        store_transcripts(game, arrays, as_path(out))
    elif out is not None:
        store_arrays(arrays, as_path(out))
    if minari is not None:
        minari_data.store_in_minari(game, arrays, minari, entrants)
    return arrays


def _play(game: Game, entrants: list[Entrant], episodes: int, seed: int, logistics: Logistics) -> Played:
    fixtures = seating.duplicate(seating.orders(range(len(entrants)), game.players), episodes)[:episodes]
    return Match(game, entrants, [fixtures], seed).record(logistics, with_probabilities=True)


def _count_steps(played: Played) -> int:
    return sum(len(episode.actions) for episode in played.episodes)
