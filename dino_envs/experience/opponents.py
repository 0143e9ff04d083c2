"""The opponents of `TrainingGames`: how each one is given, and how it gets to move."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dino_envs.agents.base import BuiltInAgent, act_function, is_patched
from dino_envs.agents.compiled import Script, any_script_of
from dino_envs.agents.contexts import Context
from dino_envs.agents.memory import Memory
from dino_envs.agents.names import check_may_make, is_name
from dino_envs.agents.opponents import parse_opponents
from dino_envs.agents.policy import PolicyAgent
from dino_envs.common.errors import UserError
from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.engine.game import Game, integers
from dino_envs.envs.tensors import host_copy
from dino_envs.experience.sampling import evaluate, padded, sample_actions
from dino_envs.policies.model import SELF, NotFiniteError
from dino_envs.policies.network_calls import masked
from dino_envs.policies.policy import Policy


class Choice(NamedTuple):
    """One entry of a mixture."""

    name: str
    agent: Any  # a live agent or policy, or None if it is to be made from its name
    weight: float


class Question(NamedTuple):
    """The decisions that an opponent is asked for, a row for each."""

    rows: Tensor
    observation: Tensor
    action_mask: Tensor
    player: Tensor
    first: Tensor
    key: Tensor

    def of(self, places: Tensor) -> "Question":
        return Question(*(column[places] for column in self))


def read_mixture(
    opponents: Any, named_agents: Mapping[str, Any], name_of: Callable[[Any], str] = repr
) -> list[Choice]:
    """Give a name to each of `opponents` that can be drawn. `name_of` names the agent objects."""
    choices = []
    for opponent, weight in parse_opponents(opponents):
        if is_name(opponent):
            name = os.fspath(opponent).strip()
            name = SELF if name.lower() == SELF else name
            choices.append(Choice(name, named_agents.get(name), weight))
        else:
            choices.append(Choice(name_of(opponent), opponent, weight))
    return [choice for choice in choices if choice.weight]


def check_opponents_may_import(opponents: Any, game: Game, named_agents: Mapping[str, Any]) -> None:
    """Refuse any module:factory among opponents that a file names, unless imports are allowed."""
    for choice in read_mixture(opponents, named_agents):
        if choice.agent is None and choice.name != SELF:
            check_may_make(choice.name, game)


@dataclass(eq=False)
class Opponent:
    """An opponent at one table. The base class serves for self-play and for scripts in the kernel."""

    name: str
    table: int
    given: Any  # the live agent or policy that the user gave, if any
    script: Script | None = None
    memory_bytes: int = 0
    identity: str | None = None  # the name with its versions, if it was made from one
    fingerprint: str | None = None  # of a policy that was read from a file, whose path may be spelt otherwise

    def state_dict(self, seat_ids: np.ndarray) -> dict[str, Any]:
        """Return the memory for `seat_ids` (N * 4,), the context ids of the episodes in progress."""
        return {}

    def load_state_dict(self, state: Mapping[str, Any], seat_ids: np.ndarray) -> None:
        pass


class AskedOpponent(Opponent):
    def choose(self, question: Question, seat_ids: Any) -> Tensor:
        """A legal action for each row. `seat_ids` gives the context ids of rows and seats, on the host."""
        raise NotImplementedError


class NetworkOpponent(AskedOpponent):
    """A torch policy without search. Its positions and its memory stay in tensors."""

    def __init__(self, name: str, table: int, given: Any, agent: PolicyAgent, num_envs: int) -> None:
        super().__init__(name, table, given)
        self.agent = agent
        self.memory = torch.zeros(
            (num_envs, MAX_PLAYERS, self.policy.memory_size), dtype=torch.float32, device=self.policy.device
        )

    @property
    def policy(self) -> Policy:
        assert isinstance(self.agent.policy, Policy)
        return self.agent.policy

    def choose(self, question: Question, seat_ids: Any) -> Tensor:
        count = len(question.rows)
        question = question.of(padded(torch.arange(count, device=question.rows.device)))
        with self.policy.evaluating():
            logits = self._logits(question, count)
        if logits.isnan().any():
            raise NotFiniteError
        mask = question.action_mask
        if self.agent.temperature:
            actions, _ = sample_actions(logits / self.agent.temperature, mask, question.key)
        else:
            legal_logits = masked(logits, mask.to(logits.device))
            actions = legal_logits.argmax(dim=1).to(mask.device)
        return actions[:count]

    def _logits(self, question: Question, count: int) -> Tensor:
        if not self.policy.memory_size:
            return evaluate(self.policy, question.observation).outputs.logits
        rows, seats, first = (
            column.to(self.memory.device) for column in (question.rows, question.player, question.first)
        )
        outputs = evaluate(
            self.policy, question.observation, self.memory[rows, seats] * ~first[:, None]
        ).outputs
        assert outputs.memory is not None
        self.memory[rows[:count], seats[:count]] = outputs.memory[:count]
        return outputs.logits

    def state_dict(self, seat_ids: np.ndarray) -> dict[str, Any]:
        return {"memory": self.memory.clone()} if self.policy.memory_size else {}

    def load_state_dict(self, state: Mapping[str, Any], seat_ids: np.ndarray) -> None:
        if "memory" in state and self.policy.memory_size:
            self.memory.copy_(state["memory"])


class HostOpponent(AskedOpponent):
    """An opponent that is asked through `act`, in NumPy."""

    def __init__(self, name: str, table: int, given: Any, agent: Any) -> None:
        super().__init__(name, table, given)
        self.agent = agent

    def choose(self, question: Question, seat_ids: Any) -> Tensor:
        rows, observation, mask, player, first, key = map(host_copy, question)
        context = Context(seat_ids(rows, player), first, key)
        chosen = act_function(self.agent)(observation, mask.copy(), context)
        actions = integers(f"the actions of the opponent {self.name}", chosen, len(rows))
        is_in_range = (actions >= 0) & (actions < mask.shape[1])
        is_legal = is_in_range & (mask[np.arange(len(rows)), actions * is_in_range] != 0)
        if not is_legal.all():
            raise UserError(f"the opponent {self.name} chose the illegal action {actions[is_legal.argmin()]}")
        return torch.tensor(actions, device=question.rows.device)

    @property
    def _memory(self) -> Memory | None:
        """The memory of a built-in agent, which is all of its state. It is None for any other agent."""
        return self.agent.memory if isinstance(self.agent, BuiltInAgent) else None

    def state_dict(self, seat_ids: np.ndarray) -> dict[str, Any]:
        if self._memory is None:
            return {}
        remembered = torch.from_numpy(self._memory.read(_continuing(seat_ids)))
        return {"memory": remembered.unflatten(0, (-1, MAX_PLAYERS))}

    def load_state_dict(self, state: Mapping[str, Any], seat_ids: np.ndarray) -> None:
        if "memory" in state and self._memory is not None:
            self._memory.write(_continuing(seat_ids), host_copy(state["memory"]))


def _continuing(seat_ids: np.ndarray) -> Context:
    return Context(seat_ids, np.zeros(len(seat_ids), bool), seat_ids)


def _plays_by_its_network(agent: Any) -> bool:
    is_unchanged = type(agent) is PolicyAgent and not is_patched(agent)
    return is_unchanged and isinstance(agent.policy, Policy) and not agent.simulations


def opponent_for(choice: Choice, table: int, agent: Any, num_envs: int, script_memory: int) -> Opponent:
    """The quickest way for `agent` to play. A script has `script_memory` bytes a seat in the kernel."""
    script = any_script_of(agent)
    if script is not None:
        needed = 0 if agent.memory is None else agent.game.layout.memory
        if needed <= script_memory:
            return Opponent(choice.name, table, choice.agent, script, needed)
    if _plays_by_its_network(agent):
        return NetworkOpponent(choice.name, table, choice.agent, agent, num_envs)
    return HostOpponent(choice.name, table, choice.agent, agent)
