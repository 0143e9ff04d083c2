"""Our trainers' games in a checkpoint, and the upgrade of those that format 2 stored."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from dino_envs.agents.seat_draws import LEARNER
from dino_envs.engine.chance import AGENT_STREAM, SEAT_STREAM, mix_arrays, seed_key
from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.envs.kernels import EPISODE
from dino_envs.experience.games import TrainingGames
from dino_envs.policies.state_trees import STRUCTURE, flatten_state, unflatten_state
from dino_envs.policies.tensor_files import Tensors, first_mismatch, under
from dino_envs.policies.values import SELF

# The streams of an episode's key in format 2.
_OPPONENT_DRAW, _SYMMETRY_DRAW, _SEAT_DRAWS = range(3)


def as_tensors(arrays: Mapping[str, np.ndarray]) -> Tensors:
    return {name: torch.from_numpy(np.ascontiguousarray(array)) for name, array in arrays.items()}


def as_arrays(tensors: Tensors) -> dict[str, np.ndarray]:
    return {name: tensor.numpy() for name, tensor in tensors.items()}


def board_key(name: str, index: int) -> str:
    """Where a checkpoint keeps one board's tensors."""
    return f"{name}-{index}" if index else name


def check_shapes(found: Tensors, expected: Tensors) -> None:
    if mismatch := first_mismatch(found, expected):
        raise ValueError(mismatch)


def games_tensors(games: TrainingGames) -> Tensors:
    return flatten_state(games.state_dict())


def restore_games(games: TrainingGames, tensors: Tensors) -> None:
    """Format 1 kept no games, so new ones are dealt."""
    if STRUCTURE in tensors:
        games.load_state_dict(unflatten_state(tensors))
    elif tensors:
        games.load_state_dict(_from_format_2(games, tensors))
    else:
        games.reset()


def _from_format_2(games: TrainingGames, tensors: Tensors) -> dict[str, Any]:
    """It kept a batch for each table, with its own seed. Seats and symmetries followed from the episodes."""
    state, first_row = games.state_dict(), 0
    for index, table in enumerate(games.tables):
        rows = slice(first_row, first_row + table.num_envs)
        _upgrade_table(state, index, rows, as_arrays(under(str(index), tensors)), table.game.players)
        first_row = rows.stop
    if "is_new" in tensors:
        is_learners = state["seats"].cpu() == LEARNER
        state["decisions"][is_learners] = (~tensors["is_new"]).long()[is_learners].to(games.device)
    else:  # AlphaZero's, in which the learner holds every seat
        state["decisions"].fill_(1)

    # All tables now share one seed, so their episodes are numbered apart from here on.
    rounds = int(state["rng_state"][:, EPISODE].max()) + 1
    state["rng_state"][:, EPISODE] = rounds * games.num_envs + torch.arange(games.num_envs)
    return state


def _upgrade_table(
    state: dict[str, Any], table: int, rows: slice, old: dict[str, np.ndarray], players: int
) -> None:
    seed, episodes = int(old["seed"][0]), old["luck"][:, EPISODE]
    keys = mix_arrays(mix_arrays(seed, SEAT_STREAM), episodes)
    members = state["opponents"]["members"]
    own = [index for index, member in enumerate(members) if member["table"] == table]
    seats = _old_seats(
        keys, [members[index] for index in own], own, players, state["identity"]["mixed_tables"]
    )

    # A seat's count, and its memory, were left over from an earlier episode unless its id was of this one.
    seat_numbers = episodes[:, None] * players + np.arange(players)
    has_moved = old["ids"] == mix_arrays(mix_arrays(seed_key(seed), AGENT_STREAM), seat_numbers)

    state["states"][rows] = torch.from_numpy(old["states"]).view(len(keys), -1)
    state["rng_state"][rows] = torch.from_numpy(old["luck"])
    state["key"][rows] = torch.from_numpy(keys)
    state["symmetry"][rows] = torch.from_numpy(
        mix_arrays(keys, _SYMMETRY_DRAW) % state["identity"]["symmetries"]
    )
    state["seats"][rows] = torch.from_numpy(seats)
    state["decisions"][rows] = 0
    state["decisions"][rows, :players] = torch.from_numpy(old["decisions"] * has_moved)
    state["script_memory"][rows] = 0
    for old_index, index in enumerate(own):
        if f"memory/{old_index}" in old:
            memory = old[f"memory/{old_index}"].reshape(len(keys), players, -1)
            is_its_own = has_moved & (seats[:, :players] == index)
            home = members[index].get("memory", state["script_memory"])
            home[rows, :players, : memory.shape[2]] += torch.from_numpy(memory * is_its_own[:, :, None]).to(
                home.device
            )


def _old_seats(
    keys: np.ndarray, members: list[Any], indexes: list[int], players: int, is_mixed: bool
) -> np.ndarray:
    odds = np.cumsum([member["weight"] for member in members])
    streams = _SEAT_DRAWS + np.arange(players) if is_mixed else np.full(players, _OPPONENT_DRAW)
    drawn = np.searchsorted(odds / odds[-1], mix_arrays(keys[:, None], streams) / 2**62, side="right")
    seated_as = np.array(
        [LEARNER if member["name"] == SELF else index for member, index in zip(members, indexes)]
    )
    seats = np.full((len(keys), MAX_PLAYERS), LEARNER)
    seats[:, :players] = seated_as[np.minimum(drawn, len(odds) - 1)]
    seats[np.arange(len(keys)), keys % players] = LEARNER
    return seats
