"""What an agent is, and the context that comes with its observations."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from dino_envs.common.errors import UserError, brief
from dino_envs.engine.chance import AGENT_STREAM, mix_arrays, seed_key
from dino_envs.engine.game import Game, integers


class Context(NamedTuple):
    """One entry for each row of a call to `act`."""

    id: np.ndarray  # opaque, and different for each seat of each episode
    first: np.ndarray  # whether this is that seat's first action of the episode
    key: np.ndarray  # a random key for this decision


class Agent(Protocol):
    def act(self, observation: Any, action_mask: Any, context: Context | None = None, /) -> Any: ...


Act = Callable[[np.ndarray, np.ndarray, Context], Any]


class Contexts:
    """Gives the contexts for the rows of a batch. Ask once for each decision."""

    def __init__(self, rows: int, players: int, seed: int | None = 0) -> None:
        self._players = players
        self._key = mix_arrays(seed_key(seed), AGENT_STREAM)
        self._ids = np.full((rows, players), -1, np.int64)
        self._decisions = np.zeros((rows, players), np.int64)

    def next(self, player: Any, episode: Any, rows: Any = None) -> Context:
        """For the seats `player` to move in the episodes numbered `episode`, in all rows or in `rows`."""
        player = np.atleast_1d(player)
        seats = (np.arange(len(self._ids)) if rows is None else rows) * self._players + player
        all_ids, all_decisions = self._ids.reshape(-1), self._decisions.reshape(-1)
        ids = mix_arrays(self._key, np.atleast_1d(episode) * self._players + player)
        first = all_ids[seats] != ids
        decisions = all_decisions[seats] * ~first
        all_ids[seats], all_decisions[seats] = ids, decisions + 1
        return Context(ids, first, mix_arrays(ids, decisions))


def part_of(context: Context, rows: np.ndarray) -> Context:
    return Context(context.id[rows], context.first[rows], context.key[rows])


def act_function(agent: Any) -> Act:
    """An agent's `act`, callable with a context whether or not it takes one."""
    act = getattr(agent, "act", None)
    if not callable(act) or inspect.isclass(agent):
        raise UserError(
            f"an agent is a name, or an object with act(observation, action_mask): not {brief(agent)}"
        )
    try:
        inspect.signature(act).bind(None, None, None)
    except TypeError:
        if "context" in inspect.signature(act).parameters:
            return lambda observation, mask, context: act(observation, mask, context=context)
        return lambda observation, mask, context: act(observation, mask)
    return act


class Memory:
    """An array for each context id, which starts as zeros. Ids that are long out of use are dropped."""

    def __init__(self, shape: int | tuple[int, ...], dtype: Any = np.float32) -> None:
        self._blank = np.zeros(shape, dtype)
        self._recent: dict[int, np.ndarray] = {}
        self._older: dict[int, np.ndarray] = {}
        self._capacity = 2**15

    def read(self, context: Context) -> np.ndarray:
        out = np.zeros((len(context.id), *self._blank.shape), self._blank.dtype)
        for row, (name, first) in enumerate(zip(context.id.tolist(), context.first.tolist())):
            if not first:
                out[row] = self._recent[name] if name in self._recent else self._older.get(name, self._blank)
        return out

    def write(self, context: Context, values: Any) -> None:
        self._capacity = max(self._capacity, 32 * len(context.id))
        if len(self._recent) > self._capacity:
            self._older, self._recent = self._recent, {}
        self._recent.update((name, np.array(value)) for name, value in zip(context.id.tolist(), values))


class BuiltInAgent:
    """Checks what `act` is given, and supplies random keys where there is no context."""

    name: str

    def __init__(self, game: Game, seed: int | None) -> None:
        self.game = game
        self._key = seed_key(seed)
        self._decisions = 0

    def act(self, observation: Any, action_mask: Any, context: Context | None = None) -> np.ndarray:
        observations = self.game.checked_observations(observation)
        rows = len(observations)
        masks = self.game.checked_masks(action_mask, rows)
        if context is None:
            first = self._key + self._decisions
            keys = np.arange(first, first + rows, dtype=np.int64)
            self._decisions += rows
        else:
            keys = integers("the context's keys", context.key, rows)
        return self.choose(observations, masks, keys, context)

    def choose(
        self, observations: np.ndarray, masks: np.ndarray, keys: np.ndarray, context: Context | None
    ) -> np.ndarray:
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"<agent {self.name} for {self.game.id}>"
