"""The learner at its games: it remembers for each seat, samples its moves, and values what lies ahead."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from dino_envs.algorithms.numpy_interface import NumpyActor
from dino_envs.algorithms.stored_games import games_tensors, restore_games
from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.experience.games import TrainingGames
from dino_envs.experience.kernels import TrainingStep
from dino_envs.experience.sampling import Evaluation, evaluate, padded, sample_actions
from dino_envs.policies.policy import Policy
from dino_envs.policies.tensor_files import Tensors

MAX_LOOKAHEAD = 200  # moves within which every seat is expected to have its turn


class Choices(NamedTuple):
    """The learner's decisions. The network's inputs are on its own device, and the rest on the games'."""

    observation: Tensor
    features: Tensor | None
    action: Tensor
    log_prob: Tensor
    value: Tensor


class Turn(NamedTuple):
    """One step of all the games."""

    before: TrainingStep
    decision: Choices
    after: TrainingStep
    memory: Tensor  # every seat's, after the decision


Pay = Callable[[Sequence[Turn]], Tensor]  # the rewards of T turns, (T, N, 4)


class Actor(NumpyActor):
    def __init__(self, policy: Policy, games: TrainingGames) -> None:
        self.policy, self.training_games = policy, games
        self.seat_memory = torch.zeros(
            (games.num_envs, MAX_PLAYERS, policy.memory_size), device=policy.device
        )
        self._all_rows = torch.arange(games.num_envs, device=games.device)

    def play(self) -> Turn:
        """Decide in every game, and play on to the next decisions."""
        before = self.training_games.current()
        decision, self.seat_memory = self._decide(before, self.seat_memory)
        return Turn(before, decision, self.training_games.step(decision.action), self.seat_memory)

    def _decide(
        self, step: TrainingStep, memory: Tensor, rows: Tensor | None = None
    ) -> tuple[Choices, Tensor]:
        """In all rows, or in `rows`. Also return the memory that follows, which is a new tensor."""
        columns = (step.observation, step.action_mask, step.player, step.players, step.first, step.key)
        if rows is not None:
            columns = tuple(column[rows] for column in columns)
        observation, mask, seats, players, first, keys = columns

        if self.policy.memory_size:
            places = (self._all_rows if rows is None else rows).to(memory.device), seats.to(memory.device)
            seen = evaluate(self.policy, observation, memory[places] * ~first.to(memory.device)[:, None])
            assert seen.outputs.memory is not None
            memory = memory.index_put(places, seen.outputs.memory)
        else:
            seen = evaluate(self.policy, observation)
        actions, log_probs = sample_actions(seen.outputs.logits, mask, keys)
        return Choices(
            seen.observation, seen.features, actions, log_probs, self._value(seen, players)
        ), memory

    def _value(self, seen: Evaluation, players: Tensor) -> Tensor:
        return self.policy.own_return(seen.outputs.values, players.to(self.policy.device)).to(players.device)

    def final_values(self, turns: Sequence[Turn]) -> Tensor:
        """(T, N, 4): where an episode was truncated, every seat's value of its last position."""
        truncated = torch.stack([turn.after.truncated for turn in turns])
        values = torch.zeros((*truncated.shape, MAX_PLAYERS), device=truncated.device)
        for index in truncated.any(dim=1).nonzero()[:, 0].tolist():
            turn = turns[index]
            is_seated = torch.arange(MAX_PLAYERS, device=values.device) < turn.before.players[:, None]
            rows, seats = padded((truncated[index, :, None] & is_seated).nonzero()).unbind(dim=1)
            observation = self.training_games.final_observation(turn.after)[rows, seats]
            memory = turn.memory[rows.to(turn.memory.device), seats.to(turn.memory.device)]
            seen = evaluate(self.policy, observation, memory if self.policy.memory_size else None)
            values[index, rows, seats] = self._value(seen, turn.before.players[rows])
        return values

    def bootstrap(self, pay: Pay) -> tuple[Tensor, Tensor]:
        """For each seat that has moved, what it earns until its next decision, and its value there: (N, 4).

        A network knows only positions in which it is to move. So where the learner holds several seats, a
        copy of the games is played on until each has had its turn.
        """
        step, waiting = self.training_games.current(), self.training_games.seats_in_play()
        earned = torch.zeros(waiting.shape, device=waiting.device)
        values = torch.zeros_like(earned)
        decision, memory = self._decide(step, self.seat_memory)
        values[self._all_rows, step.player] = decision.value
        waiting[self._all_rows, step.player] = False
        if not waiting.any():
            return earned, values

        games, actions = self.training_games.copy_in_self_play(), decision.action
        for _ in range(MAX_LOOKAHEAD):
            turn = Turn(step, decision, games.step(actions, only=waiting.any(dim=1)), memory)
            step = turn.after
            earned += pay([turn])[0] * waiting
            values += self.final_values([turn])[0] * waiting
            waiting &= ~step.done[:, None]
            rows = waiting.any(dim=1).nonzero()[:, 0]
            if not len(rows):
                break

            rows = padded(rows)
            decision, memory = self._decide(step, memory, rows)
            actions[rows], seats = decision.action, step.player[rows]
            values[rows, seats] = torch.where(waiting[rows, seats], decision.value, values[rows, seats])
            waiting[rows, seats] = False
            if not waiting.any():
                break
        return earned, values

    def tensors(self) -> Tensors:
        return games_tensors(self.training_games) | {"memory": self.seat_memory}

    def restore(self, tensors: Tensors) -> None:
        restore_games(self.training_games, tensors)
        if tensors:  # format 1 kept none
            self.seat_memory = torch.empty_like(self.seat_memory).copy_(tensors["memory"])
