"""The tables that share the rows of `TrainingGames`, and the tensors that hold their games."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.engine.game import Game
from dino_envs.envs.batch_state import legal_blocks
from dino_envs.envs.kernels import RNG_COLUMNS, Games
from dino_envs.envs.tensors import games_on
from dino_envs.experience.kernels import Episodes, Tables, TrainingStep


class Table(NamedTuple):
    """Some rows that play one game, under its options, against their own mixture of opponents."""

    game: Game
    num_envs: int
    opponents: Any


def new_games(tables: Sequence[Table], device: torch.device) -> Games:
    """Allocate games that are not dealt yet."""
    rows, game = sum(table.num_envs for table in tables), tables[0].game
    draws = [table.game.draws for table in tables]
    games = Games(
        states=np.zeros(rows, game.spec.dtype),
        rng_state=np.zeros((rows, RNG_COLUMNS), np.int64),
        legal_bits=np.zeros((rows, legal_blocks(game)), np.int64),
        script=np.zeros(1, np.int64),  # training games have no set-up, so it is never read
        templates=np.concatenate([each.templates for each in draws]).view(game.spec.dtype),
        thresholds=np.concatenate([each.thresholds for each in draws]),
        seed=np.zeros(1, np.int64),
    )
    return games_on(device, games)


def table_arrays(tables: Sequence[Table], symmetries: int, is_mixed: bool, device: torch.device) -> Tables:
    sizes = [table.num_envs for table in tables]
    variants = [len(table.game.draws.templates) for table in tables]
    return Tables(
        of_row=torch.tensor(np.arange(len(tables)).repeat(sizes), device=device),
        first_template=torch.tensor(np.cumsum([0, *variants]), device=device),
        pays_points=torch.tensor(
            np.repeat([table.game.pay_points for table in tables], sizes), device=device
        ),
        symmetries=symmetries,
        is_mixed=is_mixed,
    )


def new_episodes(rows: int, script_memory: int, device: torch.device) -> Episodes:
    def zeros(*shape: int, dtype: torch.dtype = torch.int64) -> Tensor:
        return torch.zeros((rows, *shape), dtype=dtype, device=device)

    return Episodes(
        key=zeros(),
        symmetry=zeros(),
        seats=zeros(MAX_PLAYERS) - 1,
        decisions=zeros(MAX_PLAYERS),
        script_memory=zeros(MAX_PLAYERS, max(script_memory, 1), dtype=torch.int8),
        empty_streak=zeros(),
        opponent_moves=zeros(),
    )


def empty_step(game: Game, rows: int, device: torch.device) -> TrainingStep:
    """Allocate the step that the kernel fills in."""

    def empty(dtype: torch.dtype, *shape: int) -> Tensor:
        return torch.empty((rows, *shape), dtype=dtype, device=device)

    return TrainingStep(
        observation=empty(torch.int8, *game.observation_shape),
        action_mask=empty(torch.int8, game.num_actions),
        player=empty(torch.int64),
        players=empty(torch.int64),
        episode=empty(torch.int64),
        first=empty(torch.bool),
        key=empty(torch.int64),
        moved=empty(torch.bool),
        rewards=empty(torch.float32, MAX_PLAYERS),
        points=empty(torch.float32, MAX_PLAYERS),
        shares=empty(torch.float32, MAX_PLAYERS),
        terminated=empty(torch.bool),
        truncated=empty(torch.bool),
        final_states=empty(torch.uint8, game.spec.dtype.itemsize),
        final_symmetry=empty(torch.int64),
    )
