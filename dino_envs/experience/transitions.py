"""Keep the learner's steps until its transitions are asked for."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from dino_envs.engine.game import Game
from dino_envs.envs.pairing import SeatPairing
from dino_envs.envs.pairing import Transitions as Transitions
from dino_envs.experience.kernels import TrainingStep

FinalObservation = Callable[[TrainingStep], Tensor]


class TransitionRecorder:
    """Keeps the learner's steps until its transitions are asked for.

    It only notes the steps as they come, and pairs them when asked, since that makes a GPU wait.
    """

    def __init__(self, game: Game, num_envs: int, device: torch.device) -> None:
        self._pairing = SeatPairing(game, num_envs, torch, device)
        self._noted: list[tuple[TrainingStep, Tensor, TrainingStep]] = []  # before, the actions, after
        self._completed: list[Transitions] = []

    def start_from(self, step: TrainingStep) -> None:
        self._latest = _copy(step)

    def note(self, actions: Tensor, after: TrainingStep) -> None:
        before = self._latest
        self.start_from(after)
        self._noted.append((before, actions.clone(), self._latest))

    def drop_open_decisions(self) -> None:
        """Forget the decisions of the episodes in progress, when those are given up."""
        self._pairing.waiting.is_open.zero_()

    def pair_noted_steps(self, final_observation: FinalObservation) -> None:
        for before, actions, after in self._noted:
            rows = after.moved.nonzero()[:, 0]
            self._pairing.open(before, rows, actions[rows])
            final_views = functools.partial(_final_views, final_observation, after)
            self._completed.append(self._pairing.complete(after, final_views))
        self._noted = []

    def _joined(self) -> Transitions:
        nothing = self._pairing.transitions(self._pairing.waiting.action[:0], self._latest)
        return Transitions(*map(torch.cat, zip(nothing, *self._completed)))

    def take(self) -> Transitions:
        transitions, self._completed = self._joined(), []
        return transitions

    def state_dict(self) -> dict[str, Any]:
        """Pair the noted steps, and return what is then left to save."""
        return {"waiting": _copy(self._pairing.waiting)._asdict(), "completed": self._joined()._asdict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        waiting = self._pairing.waiting
        for name, tensor in waiting._asdict().items():
            tensor.copy_(state["waiting"][name])
        self._noted = []
        completed = {name: each.to(waiting.action.device) for name, each in state["completed"].items()}
        self._completed = [Transitions(**completed)]


def _final_views(
    final_observation: FinalObservation, step: TrainingStep, rows: Tensor, seats: Tensor
) -> Tensor:
    return final_observation(step)[rows, seats]


def _copy(tensors: Any) -> Any:
    """Copy tensors, since the user may write into those that were returned."""
    return type(tensors)(*(tensor.clone() for tensor in tensors))
