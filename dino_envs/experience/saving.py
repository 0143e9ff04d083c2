"""The check of saved training games. Compiled code checks no bounds, so it has to be able to trust them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from dino_envs.agents.seat_draws import LEARNER
from dino_envs.common.errors import UserError
from dino_envs.engine.contract import RUNNING
from dino_envs.envs.kernels import DRAWS, NOT_ENDED, SCRIPTED
from dino_envs.envs.tensors import Records, host_copy
from dino_envs.experience.kernels import TrainingStep
from dino_envs.experience.tables import Table


def check_shapes(saved: Mapping[str, Any], own: Mapping[str, Tensor]) -> None:
    for name, tensor in own.items():
        found = saved[name]
        if not isinstance(found, Tensor) or (found.shape, found.dtype) != (tensor.shape, tensor.dtype):
            raise UserError(f"the saved games are damaged: {name} should have shape {tuple(tensor.shape)}")


def check_episodes(
    saved: Mapping[str, Tensor], tables: Sequence[Table], opponents: int, symmetries: int
) -> None:
    """Refuse saved games unless they are valid, with the learner to move in every row."""
    states = Records(saved["states"], tables[0].game.spec.dtype).numpy()
    ends = np.cumsum([table.num_envs for table in tables])
    for table, own_states in zip(tables, np.split(states, ends[:-1])):
        table.game.checked_states(own_states)

    seats, symmetry, rng_state = (host_copy(saved[name]) for name in ("seats", "symmetry", "rng_state"))
    movers = seats[np.arange(len(states)), states["player"]]
    problems = {
        "an episode is not waiting for the learner": (states["status"] != RUNNING) | (movers != LEARNER),
        "a seat is held by nobody": (seats < LEARNER) | (seats >= opponents),
        "a symmetry is out of range": (symmetry < 0) | (symmetry >= symmetries),
        "the dice are out of range": (rng_state[:, DRAWS] < 0) | (rng_state[:, SCRIPTED] != 0),
    }
    for problem, is_found in problems.items():
        if is_found.any():
            raise UserError(f"the saved games are damaged: {problem}")


def results_of(step: TrainingStep) -> dict[str, Tensor]:
    """Return a copy of what the last actions led to, which the games' positions do not tell."""
    names = "moved", "rewards", "points", "shares", "terminated", "truncated", "final_symmetry"
    results = {name: getattr(step, name).clone() for name in names}
    has_ended = step.final_symmetry != NOT_ENDED
    return results | {"final_states": step.final_states * has_ended[:, None]}


def check_endings(results: Mapping[str, Tensor], tables: Sequence[Table], symmetries: int) -> None:
    """Check the last states of the episodes that had just ended, as `results_of` gave them."""
    states = Records(results["final_states"], tables[0].game.spec.dtype).numpy()
    symmetry = host_copy(results["final_symmetry"])
    if ((symmetry < NOT_ENDED) | (symmetry >= symmetries)).any():
        raise UserError("the saved games are damaged: a symmetry is out of range")
    of_row = np.arange(len(tables)).repeat([table.num_envs for table in tables])
    for index, table in enumerate(tables):
        table.game.checked_states(states[(of_row == index) & (symmetry != NOT_ENDED)])
