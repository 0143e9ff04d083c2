"""Agents that are made of others: one that errs at random, and a mixture that draws who plays."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dino_envs.agents.base import (
    Analysis,
    BuiltInAgent,
    act_function,
    files_of,
    is_ours,
    label_of,
    provenance_of,
    runs_only_our_code,
)
from dino_envs.agents.contexts import Context, part_of, required
from dino_envs.agents.memory import Memory
from dino_envs.agents.scripts import random_kernel
from dino_envs.common.errors import real_number
from dino_envs.common.files import PathLike
from dino_envs.engine.chance import mix_arrays, uniform_numbers
from dino_envs.engine.game import Game, integers
from dino_envs.policies.provenance import Provenance

# Each draw has a stream of its own, apart from the small numbers with which the members mix their keys.
_WHETHER_TO_ERR, _WHICH_ERROR, _WHICH_MEMBER = _STREAMS = range(2**40, 2**40 + 3)


def ask(agent: Any, observations: np.ndarray, masks: np.ndarray, context: Context | None) -> np.ndarray:
    chosen = act_function(agent)(observations, masks, context)  # type: ignore[arg-type]
    return integers(f"the actions of {label_of(agent)}", chosen, len(masks))


def _memory_of(agent: Any) -> Memory | None:
    return agent.memory if isinstance(agent, BuiltInAgent) else None


class CompositeAgent(BuiltInAgent):
    """An agent whose moves are, at least at times, those of its `members`."""

    def __init__(self, game: Game, seed: int | None, members: Sequence[Any]) -> None:
        super().__init__(game, seed)
        self.members = list(members)
        self.calls_user_code = not all(map(runs_only_our_code, members))
        self._depth = max(_depth_of(type(self), member) for member in members)

    def _stream(self, draw: int) -> int:
        """Return the stream for a draw. Nested agents get the same keys, and so need other streams."""
        return draw + len(_STREAMS) * self._depth

    def played_files(self) -> list[PathLike]:
        return [file for member in self.members for file in files_of(member)]

    def with_members(self, members: Sequence[Any], game: Game) -> "CompositeAgent":
        """An agent like this one, made of the same agents as they are fitted to another `game`."""
        raise NotImplementedError


def _depth_of(kind: type, agent: Any) -> int:
    """Count how deeply agents of one kind are nested in `agent`, itself included."""
    if not isinstance(agent, CompositeAgent):
        return 0
    return isinstance(agent, kind) + max(_depth_of(kind, member) for member in agent.members)


def plain_agents_in(agent: Any) -> list[Any]:
    """The agent itself, or all those that it is made of."""
    if not isinstance(agent, CompositeAgent):
        return [agent]
    return [plain for member in agent.members for plain in plain_agents_in(member)]


class EpsilonAgent(CompositeAgent):
    """Plays as `agent` does, except that a share `epsilon` of its moves are uniformly random."""

    def __init__(self, agent: Any, epsilon: float, game: Game, seed: int | None) -> None:
        super().__init__(game, seed, [agent])
        self.epsilon = self._epsilon_as_made = real_number("epsilon", epsilon, 0, 1)
        self.name = f"{label_of(agent)}:epsilon={self.epsilon:g}"
        self._memory = _memory_of(agent)

    @property
    def agent(self) -> Any:
        return self.members[0]

    def with_members(self, members: Sequence[Any], game: Game) -> "EpsilonAgent":
        agent = EpsilonAgent(members[0], self.epsilon, game, 0)
        agent.made_as = self.made_as if self.plays_as_named(self.game) else None
        return agent

    def plays_as_named(self, game: Game) -> bool:
        is_as_made = self.epsilon == self._epsilon_as_made and is_ours(self.agent)
        return is_as_made and self.agent.plays_as_named(game) and super().plays_as_named(game)

    def provenance(self) -> Provenance:
        return provenance_of(self.agent)

    def choose(
        self, observations: np.ndarray, masks: np.ndarray, keys: np.ndarray, context: Context | None
    ) -> np.ndarray:
        # The agent is asked in every row, so that its memory misses nothing.
        return self.with_errors(ask(self.agent, observations, masks, context), masks, keys)

    def with_errors(self, intended: np.ndarray, masks: np.ndarray, keys: np.ndarray) -> np.ndarray:
        errs = uniform_numbers(keys, self._stream(_WHETHER_TO_ERR)) < self.epsilon
        random_actions = np.empty(len(masks), np.int64)
        random_kernel(len(masks), masks, mix_arrays(keys, self._stream(_WHICH_ERROR)), random_actions)
        return np.where(errs, random_actions, intended)

    def appraise(
        self, observations: np.ndarray, masks: np.ndarray, keys: np.ndarray, context: Context | None
    ) -> Analysis:
        if not hasattr(self.agent, "analyse"):
            return super().appraise(observations, masks, keys, context)
        analysis = self.agent.analyse(observations, masks, context)
        return analysis._replace(policy=self.policy_with_errors(analysis.policy, masks))

    def policy_with_errors(self, intended: np.ndarray, masks: np.ndarray) -> np.ndarray:
        uniform = masks / masks.sum(axis=1, keepdims=True)
        return (1 - self.epsilon) * intended + self.epsilon * uniform


class _JoinedMemory(Memory):
    """Several memories as one row of bytes, so that a checkpoint keeps them all."""

    def __init__(self, parts: Sequence[Memory]) -> None:
        self._parts = parts
        self._blank = np.zeros(sum(part._blank.nbytes for part in parts), np.uint8)

    def read(self, context: Context) -> np.ndarray:
        arrays = [part.read(context) for part in self._parts]
        return np.hstack([array.reshape(len(array), -1).view(np.uint8) for array in arrays])

    def write(self, context: Context, values: Any) -> None:
        remaining = np.asarray(values).reshape(len(context.id), -1)
        for part in self._parts:
            width = part._blank.nbytes
            part.write(context, np.ascontiguousarray(remaining[:, :width]).view(part._blank.dtype))
            remaining = remaining[:, width:]


class MixtureAgent(CompositeAgent):
    """Each seat of each episode draws one of the `members` by their `weights`, which plays it to the end."""

    def __init__(
        self, members: Sequence[Any], weights: Sequence[float], name: str, game: Game, seed: int | None
    ) -> None:
        super().__init__(game, seed, members)
        self.name = name
        self.weights = np.array(weights) / max(weights)  # so that their sum cannot overflow
        self._drawn = Memory(1, np.int32)  # the member's number from 1, or 0 before the draw
        memories = [memory for memory in map(_memory_of, members) if memory is not None]
        self._memory = _JoinedMemory([self._drawn, *memories])

    def with_members(self, members: Sequence[Any], game: Game) -> "MixtureAgent":
        return MixtureAgent(members, self.weights.tolist(), self.name, game, 0)

    def members_for(self, keys: np.ndarray, context: Context) -> np.ndarray:
        """The index of the member that plays each row. A seat that has none yet draws one, and keeps it."""
        thresholds = np.cumsum(self.weights)[:-1] / self.weights.sum()
        fresh = np.searchsorted(thresholds, uniform_numbers(keys, self._stream(_WHICH_MEMBER)), side="right")
        remembered = self._drawn.read(context)[:, 0]
        drawn = np.where(remembered > 0, remembered - 1, fresh)
        self._drawn.write(context, drawn + 1)
        return drawn

    def choose(
        self, observations: np.ndarray, masks: np.ndarray, keys: np.ndarray, context: Context | None
    ) -> np.ndarray:
        actions = np.zeros(len(masks), np.int64)
        for member, rows, own_context in self.turns(keys, required(context, "a mixture")):
            actions[rows] = ask(member, observations[rows], masks[rows], own_context)
        return actions

    def turns(self, keys: np.ndarray, context: Context) -> Iterator[tuple[Any, np.ndarray, Context]]:
        """Each member that is to move, with its rows and their part of the context."""
        drawn = self.members_for(keys, context)
        for index in np.unique(drawn).tolist():
            rows = np.flatnonzero(drawn == index)
            yield self.members[index], rows, part_of(context, rows)
