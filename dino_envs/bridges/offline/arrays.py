"""Episodes as arrays, with a row for each step."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dino_envs.arena.episodes import Episode
from dino_envs.arena.replay import replayed
from dino_envs.common.formats import Format
from dino_envs.common.output import output_file
from dino_envs.engine.game import Game
from dino_envs.envs.batch import Batch
from dino_envs.envs.pairing import SeatPairing, Transitions

# In format 1, `terminated` and `truncated` were the step's. Its header is the same.
GAMES = Format("games", upgrades=(lambda old: old,))
Arrays = dict[str, np.ndarray]
# The export's name for each field that it takes from the transitions.
_FROM_TRANSITIONS = {field: field for field in Transitions._fields if field != "row"} | {
    "seat_terminated": "terminated",
    "seat_truncated": "truncated",
}


def arrays_of(game: Game, seed: int, episodes: list[Episode]) -> Arrays:
    """Replay the episodes, whose records have only the actions."""
    lengths = np.array([len(episode.actions) for episode in episodes])
    first_places, total = np.cumsum(lengths) - lengths, lengths.sum()
    arrays: Arrays = {}

    def write(name: str, places: np.ndarray, values: np.ndarray) -> None:
        if name not in arrays:
            arrays[name] = np.zeros((total, *values.shape[1:]), values.dtype)
        arrays[name][places] = values

    batch = Batch(game, len(episodes), autoreset=False)
    first = batch.reset(seed, episodes=[episode.deal for episode in episodes])
    now, pairing = batch.current(), SeatPairing(game, len(episodes), np)
    place_of_open_decision = np.zeros((len(episodes), game.players), np.int64)
    for step in replayed(batch, first, [episode.actions for episode in episodes]):
        places = first_places[step.rows] + step.number - 1
        place_of_open_decision[step.rows, step.before.player] = places
        pairing.open(now, step.rows, step.actions)
        now.rewards[:] = 0
        now.update(step.rows, step.after)
        completed = pairing.complete(now, lambda rows, seats: game.observe(batch.live.states[rows], seats))
        for name, field in _FROM_TRANSITIONS.items():
            write(name, place_of_open_decision[completed.row, completed.seat], getattr(completed, field))
        write("rewards", places, step.after.rewards)
        write("step_terminated", places, step.after.terminated)
        write("step_truncated", places, step.after.truncated)

    rows = np.arange(len(episodes)).repeat(lengths)
    arrays["episode"] = rows + episodes[0].number
    arrays["agent"] = np.array([episode.lineup for episode in episodes])[rows, arrays["seat"]]
    arrays["action_probability"] = np.full(total, np.nan, np.float32)
    for episode, start, length in zip(episodes, first_places, lengths):
        seats = arrays["seat"][start : start + length]
        for seat, probabilities in enumerate(episode.probabilities or ()):
            if probabilities:
                arrays["action_probability"][start + np.flatnonzero(seats == seat)] = probabilities
    return arrays


def header_of(arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    return GAMES.opened(json.loads(str(arrays["metadata"])), "the export")


def store_arrays(arrays: Arrays, path: Path) -> None:
    with output_file(path) as file:
        np.savez_compressed(file, **arrays)  # type: ignore[arg-type]
