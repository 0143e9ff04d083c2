"""Episodes as a Minari data set, in which each seat of each episode is an episode of its own."""

import secrets
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from minari import __version__ as minari_version
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_dataset import parse_dataset_id
from minari.dataset.minari_storage import MinariStorage
from minari.namespace import create_namespace, list_local_namespaces
from minari.storage import get_dataset_path

from dino_envs.agents.scripts import RANDOM
from dino_envs.arena.entrants import Entrant
from dino_envs.bridges.offline.arrays import Arrays, header_of
from dino_envs.common.errors import UserError, brief, text
from dino_envs.engine.game import Game
from dino_envs.envs.spaces import action_space, observation_space


def free_folder_for(dataset_id: Any) -> Path:
    text("minari", dataset_id)
    try:
        parse_dataset_id(dataset_id)
    except (ValueError, TypeError):
        raise UserError(f"a Minari id is like dino/expert-v0, not {brief(dataset_id)}") from None
    folder = Path(get_dataset_path(dataset_id))
    if folder.exists():
        raise UserError(f"the Minari data set {dataset_id} already exists, in {folder}. Choose another id.")
    return folder


def _seat_episodes(game: Game, arrays: Arrays) -> Iterator[EpisodeBuffer]:
    """Yield each seat's part of each episode.

    Observations and infos have one entry more than the actions, for the position after the last.
    """
    owners = arrays["episode"] * game.players + arrays["seat"]
    by_owner = np.argsort(owners, kind="stable")
    for rows in np.split(by_owner, np.flatnonzero(np.diff(owners[by_owner])) + 1):
        own = {name: array[rows] for name, array in arrays.items() if array.ndim}
        infos = {name: own[name][:1].repeat(len(rows) + 1) for name in ("episode", "seat", "agent")}
        infos["action_mask"] = np.concatenate([own["action_mask"], own["next_action_mask"][-1:]])
        infos["action_probability"] = np.append(own["action_probability"], np.float32("nan"))
        yield EpisodeBuffer(
            observations=np.concatenate([own["observation"], own["next_observation"][-1:]]),
            actions=own["action"],
            rewards=own["reward"],
            terminations=own["terminated"],
            truncations=own["truncated"],
            infos=infos,
        )


def _env_spec(game: Game, entrants: Sequence[Entrant]) -> EnvSpec:
    """Describe the single-seat environment, against those of the agents that anyone can make again."""
    built_in = [each.identity for each in entrants if each.name is not None and each.name.is_built_in]
    spec = gymnasium.spec(f"dino/{game.id}")
    return replace(spec, kwargs=spec.kwargs | game.options | {"opponent": built_in or RANDOM})


def store_in_minari(game: Game, arrays: Arrays, dataset_id: str, entrants: Sequence[Entrant]) -> None:
    """Write the arrays as a Minari data set, which appears only once it is whole."""
    folder, header = free_folder_for(dataset_id), header_of(arrays)
    draft = folder.with_name(f".{folder.name}.{secrets.token_hex(4)}.tmp")
    metadata = {
        "dataset_id": dataset_id,
        "minari_version": minari_version,
        "algorithm_name": ", ".join(header["agents"]),
        "description": f"{game.id}, with an episode for each seat, and the action masks in the infos.",
        "dino_envs": header,
    }
    try:
        namespace = parse_dataset_id(dataset_id)[0]
        if namespace is not None and namespace not in list_local_namespaces():
            create_namespace(namespace)
        (draft / "data").mkdir(parents=True)
        storage = MinariStorage.new(
            draft / "data", observation_space(game), action_space(game), _env_spec(game, entrants)
        )
        storage.update_metadata(metadata)
        storage.update_episodes(_seat_episodes(game, arrays))
        draft.rename(folder)
    except OSError as error:
        raise UserError(f"cannot write {folder}: {error.strerror or error}") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)
