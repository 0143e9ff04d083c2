"""Pair each decision with the same seat's next one, in NumPy arrays or in torch tensors.

`TrainingGames` and `export_games` both get their transitions from here.
"""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.engine.game import Game

Array = Any  # of NumPy or of torch
# From rows in which an episode has ended, and a seat in each, to that seat's view of the last position.
FinalViews = Callable[[Array, Array], Array]


class Transitions(NamedTuple):
    """A batch of B transitions, each from one decision of a seat to the same seat's next decision.

    Other seats may have moved any number of times in between.

    Attributes:
        observation: What the seat saw, int8 `(B, ...)`.
        action_mask: The seat's legal actions, int8 `(B, A)`.
        action: The action that the seat took, int64 `(B,)`.
        reward: The sum of all that the seat received between the two decisions, float32 `(B,)`.
        next_observation: What the seat saw at its next decision, int8 `(B, ...)`. If the episode ended first,
            this is the seat's view of the last position.
        next_action_mask: The legal actions at the next decision, int8 `(B, A)`. It is all zero after a
            termination. After a truncation, which gives no seat a turn, it is all ones.
        terminated: Whether the episode terminated before the seat's next decision, bool `(B,)`.
        truncated: Whether the episode was truncated before the seat's next decision, bool `(B,)`.
        row: The row of the games in which the decision was made, int64 `(B,)`.
        seat: The seat that made the decision, int64 `(B,)`.
    """

    observation: Array
    action_mask: Array
    action: Array
    reward: Array
    next_observation: Array
    next_action_mask: Array
    terminated: Array
    truncated: Array
    row: Array
    seat: Array


class Waiting(NamedTuple):
    """Each seat's latest decision, until its sequel is known. Entry `row * 4 + seat` is that seat's."""

    is_open: Array
    observation: Array
    action_mask: Array
    action: Array
    reward: Array


class SeatPairing:
    """Pairs each decision with the same seat's next one.

    `library` is the module `numpy` or `torch`. A step is a timestep of either kind that shows all rows.
    """

    def __init__(self, game: Game, num_envs: int, library: Any, device: Any = "cpu") -> None:
        def zeros(dtype: Any, *shape: int) -> Array:
            return library.zeros((num_envs * MAX_PLAYERS, *shape), dtype=dtype, device=device)

        self._library_name = library.__name__  # since a module cannot be copied or pickled
        self._seats = library.arange(MAX_PLAYERS, device=device)
        self.waiting = Waiting(
            is_open=zeros(library.bool),
            observation=zeros(library.int8, *game.observation_shape),
            action_mask=zeros(library.int8, game.num_actions),
            action=zeros(library.int64),
            reward=zeros(library.float32),
        )

    @property
    def _library(self) -> Any:
        return importlib.import_module(self._library_name)

    def open(self, step: Any, rows: Array, actions: Array) -> None:
        """Note that the mover in each of the `rows` of `step` took the action at that place of `actions`."""
        waiting, entries = self.waiting, rows * MAX_PLAYERS + step.player[rows]
        waiting.is_open[entries] = True
        waiting.observation[entries] = step.observation[rows]
        waiting.action_mask[entries] = step.action_mask[rows]
        waiting.action[entries] = actions
        waiting.reward[entries] = 0

    def complete(self, step: Any, final_views: FinalViews) -> Transitions:
        """Pay the rewards of `step`. Return the decisions whose seat moves next, or whose episode ended."""
        rewards_by_seat = self.waiting.reward.reshape(-1, MAX_PLAYERS)
        rewards_by_seat[:, : step.rewards.shape[1]] += step.rewards

        has_sequel = step.done[:, None] | (self._seats == step.player[:, None])
        entries = self._library.argwhere(self.waiting.is_open & has_sequel.reshape(-1))[:, 0]
        self.waiting.is_open[entries] = False
        transitions = self.transitions(entries, step)

        ended = self._library.argwhere(transitions.terminated | transitions.truncated)[:, 0]
        if len(ended):
            transitions.next_observation[ended] = final_views(transitions.row[ended], transitions.seat[ended])
            transitions.next_action_mask[ended] = 0
            transitions.next_action_mask[transitions.truncated] = 1
        return transitions

    def transitions(self, entries: Array, step: Any) -> Transitions:
        waiting, rows = self.waiting, entries // MAX_PLAYERS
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
