"""Pair each of the learner's decisions with the next decision of the same seat."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.engine.game import Game
from dino_envs.experience.kernels import TrainingStep


class Transitions(NamedTuple):
    """A row for each decision. "Next" is the same seat's next decision, however many moves later it came."""

    observation: Tensor
    action_mask: Tensor
    action: Tensor
    reward: Tensor  # all that the seat received in between
    next_observation: Tensor  # where the episode ended, the seat's view of its last position
    next_action_mask: Tensor  # all zero where the episode ended
    terminated: Tensor
    truncated: Tensor
    row: Tensor
    seat: Tensor


class _Waiting(NamedTuple):
    """Each seat's latest decision, until its sequel is known. Entry `row * 4 + seat` is that seat's."""

    is_open: Tensor
    observation: Tensor
    action_mask: Tensor
    action: Tensor
    reward: Tensor


class TransitionRecorder:
    """It only notes the steps as they come, and pairs them when asked, since that makes a GPU wait."""

    def __init__(self, game: Game, num_envs: int, device: torch.device) -> None:
        def zeros(dtype: torch.dtype, *shape: int) -> Tensor:
            return torch.zeros((num_envs * MAX_PLAYERS, *shape), dtype=dtype, device=device)

        self._waiting = _Waiting(
            is_open=zeros(torch.bool),
            observation=zeros(torch.int8, *game.observation_shape),
            action_mask=zeros(torch.int8, game.num_actions),
            action=zeros(torch.int64),
            reward=zeros(torch.float32),
        )
        self._noted: list[tuple[TrainingStep, Tensor, TrainingStep]] = []  # before, the actions, after
        self._completed: list[Transitions] = []

    def start_from(self, step: TrainingStep) -> None:
        self._latest = _copy(step)

    def note(self, actions: Tensor, after: TrainingStep) -> None:
        before = self._latest
        self.start_from(after)
        self._noted.append((before, actions.clone(), self._latest))

    def drop_open_decisions(self) -> None:
        """For when the episodes in progress are given up."""
        self._waiting.is_open.zero_()

    def pair_noted_steps(self, final_observation: Callable[[TrainingStep], Tensor]) -> None:
        for before, actions, after in self._noted:
            self._open(before, actions, after.moved)
            self._waiting.reward.add_(after.rewards.flatten())
            self._complete(after, final_observation)
        self._noted = []

    def _open(self, step: TrainingStep, actions: Tensor, moved: Tensor) -> None:
        waiting, rows = self._waiting, moved.nonzero()[:, 0]
        entries = rows * MAX_PLAYERS + step.player[rows]
        waiting.is_open[entries] = True
        waiting.observation[entries] = step.observation[rows]
        waiting.action_mask[entries] = step.action_mask[rows]
        waiting.action[entries] = actions[rows]
        waiting.reward[entries] = 0

    def _complete(self, step: TrainingStep, final_observation: Callable[[TrainingStep], Tensor]) -> None:
        """An open decision is complete when its seat is to move again, or its episode has ended."""
        seats = torch.arange(MAX_PLAYERS, device=step.player.device)
        has_sequel = step.done[:, None] | (seats == step.player[:, None])
        entries = (self._waiting.is_open & has_sequel.flatten()).nonzero()[:, 0]
        self._waiting.is_open[entries] = False
        transitions = self._transitions(entries, step)

        ended = (transitions.terminated | transitions.truncated).nonzero()[:, 0]
        if len(ended):
            transitions.next_observation[ended] = final_observation(step).flatten(0, 1)[entries[ended]]
            transitions.next_action_mask[ended] = 0
        self._completed.append(transitions)

    def _transitions(self, entries: Tensor, step: TrainingStep) -> Transitions:
        waiting, rows = self._waiting, entries // MAX_PLAYERS
        return Transitions(
            observation=waiting.observation[entries],
            action_mask=waiting.action_mask[entries],
            action=waiting.action[entries],
            reward=waiting.reward[entries],
            next_observation=step.observation[rows],
            next_action_mask=step.action_mask[rows],
            terminated=step.terminated[rows],
            truncated=step.truncated[rows],
            row=rows,
            seat=entries % MAX_PLAYERS,
        )

    def _joined(self) -> Transitions:
        nothing = self._transitions(self._waiting.action[:0], self._latest)
        return Transitions(*map(torch.cat, zip(nothing, *self._completed)))

    def take(self) -> Transitions:
        transitions, self._completed = self._joined(), []
        return transitions

    def state_dict(self) -> dict[str, Any]:
        """Once the noted steps have been paired."""
        return {"waiting": _copy(self._waiting)._asdict(), "completed": self._joined()._asdict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        device = self._waiting.action.device
        for name, tensor in self._waiting._asdict().items():
            tensor.copy_(state["waiting"][name])
        self._noted = []
        self._completed = [
            Transitions(**{name: each.to(device) for name, each in state["completed"].items()})
        ]


def _copy(tensors: Any) -> Any:
    """Our own, since the user may write into those that were returned."""
    return type(tensors)(*(tensor.clone() for tensor in tensors))
