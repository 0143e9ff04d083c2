"""What an agent is, and the context that comes with its observations."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from dino_envs.common.errors import UserError, brief, flag, whole_number
from dino_envs.common.limits import check_memory
from dino_envs.engine.chance import AGENT_STREAM, mix_arrays, seed_key
from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.engine.game import MAX_GAMES, Game, as_array, integers


class Context(NamedTuple):
    """One entry for each row of a call to `act`."""

    id: np.ndarray  # opaque, and different for each seat of each episode
    first: np.ndarray  # whether this is that seat's first action of the episode
    key: np.ndarray  # a random key for this decision


class Analysis(NamedTuple):
    """What an agent makes of N positions. Values are the mover's expected share of the win, from 0 to 1."""

    policy: np.ndarray  # (N, A), the probability of each action; 0 where it is masked
    value: np.ndarray  # (N,)
    visits: np.ndarray | None = None  # (N, A), from a search
    action_values: np.ndarray | None = None  # (N, A), from a search; NaN for an action that it did not try


class Agent(Protocol):
    """From `observation` (N, ...) and `action_mask` (N, A) to N actions. `act` need not take a context."""

    def act(self, observation: Any, action_mask: Any, context: Context | None = None, /) -> Any: ...


Act = Callable[[np.ndarray, np.ndarray, Context], Any]


class Contexts:
    """Gives the contexts for the rows of a batch. Ask once for each decision.

    Random keys depend only on the `seed`, the episode's number, the seat and its decisions so far. Ids also
    depend on the row, so rows that play one deal keep separate memories. If no two rows ever get the same
    number, `unique_episodes=True` makes an episode's ids the same in whichever row it is played.
    """

    _unique_episodes = True  # for one that was pickled without it, beside memories under its old ids

    def __init__(
        self, rows: int, players: int, seed: int | None = 0, *, unique_episodes: bool = False
    ) -> None:
        rows = whole_number("rows", rows, 0, MAX_GAMES)
        self._players = whole_number("players", players, 1, MAX_PLAYERS)
        self._unique_episodes = flag("unique_episodes", unique_episodes)
        self._key = mix_arrays(seed_key(seed), AGENT_STREAM)
        # For each seat of each row: the key of the episode in which it last moved, and its decisions there.
        self._ids = np.full((rows, self._players), -1, np.int64)
        self._decisions = np.zeros((rows, self._players), np.int64)

    def next(self, player: Any, episode: Any, rows: Any = None) -> Context:
        """For the seats `player` to move in the episodes numbered `episode`, in all rows or in `rows`."""
        row_count = len(self._ids)
        rows = np.arange(row_count) if rows is None else _indices("rows", rows, None, row_count)
        player = _indices("player", player, len(rows), self._players)
        episode = _indices("episode", episode, len(rows), 2**63 - 1)

        seats = rows * self._players + player
        last_keys, decision_counts = self._ids.reshape(-1), self._decisions.reshape(-1)
        seat_keys = mix_arrays(self._key, episode * self._players + player)
        first = last_keys[seats] != seat_keys
        decisions = np.where(first, 0, decision_counts[seats])
        last_keys[seats] = seat_keys
        decision_counts[seats] = decisions + 1
        return Context(self._ids_of(seat_keys, rows), first, mix_arrays(seat_keys, decisions))

    def _ids_of(self, seat_keys: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return seat_keys if self._unique_episodes else seat_keys ^ rows

    @property
    def key(self) -> int:
        return int(self._key[0])

    def current(self) -> Context:
        """The id that each seat of each row last had, row after row."""
        seat_keys = self._ids.flatten()
        ids = self._ids_of(seat_keys, np.arange(len(seat_keys)) // self._players)
        return Context(ids, np.zeros(len(ids), bool), seat_keys)

    def arrays(self) -> dict[str, np.ndarray]:
        """Its state, not copied, so that a kernel can keep it up to date."""
        return {"ids": self._ids, "decisions": self._decisions}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._ids[:] = arrays["ids"]
        self._decisions[:] = arrays["decisions"]


def _indices(what: str, values: Any, count: int | None, limit: int) -> np.ndarray:
    """Numbers from 0 to `limit - 1`. One stands for `count` of it."""
    array = np.atleast_1d(as_array(what, values))
    if count is not None and array.shape == (1,):
        array = array.repeat(count)
    array = integers(what, array, len(array) if count is None else count)
    if len(array) and array.view(np.uint64).max() >= limit:  # a negative one reads as huge
        raise UserError(f"{what} must be from 0 to {limit - 1}, not {brief(values)}")
    return array


def checked_context(context: Any, rows: int | None = None) -> Context:
    fields = [as_array("a context", getattr(context, name, None)) for name in Context._fields]
    ids, first, keys = fields
    if ids.ndim != 1 or first.dtype.kind not in "biu" or first.shape != ids.shape:
        raise UserError(f"a context is what dino_envs.Contexts gives, not {brief(context)}")
    rows = len(ids) if rows is None else rows
    return Context(
        integers("the context's ids", ids, rows), first != 0, integers("the context's keys", keys, rows)
    )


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
        try:
            self._blank = np.broadcast_to(np.zeros((), dtype), shape)
        except (TypeError, ValueError, SyntaxError) as error:
            raise UserError(f"Memory takes a shape and a NumPy dtype: {error}") from None
        check_memory("one id's array", self._blank.nbytes, "Use a smaller shape.")
        self._recent: dict[int, np.ndarray] = {}
        self._older: dict[int, np.ndarray] = {}
        self._capacity = 2**15

    def read(self, context: Context) -> np.ndarray:
        """A copy of each row's array, (N, *shape). It is zeros at a seat's first action."""
        context = checked_context(context)
        out = np.zeros((len(context.id), *self._blank.shape), self._blank.dtype)
        for row, (name, first) in enumerate(zip(context.id.tolist(), context.first.tolist())):
            if not first:
                out[row] = self._recent[name] if name in self._recent else self._older.get(name, self._blank)
        return out

    def write(self, context: Context, values: Any) -> None:
        """Keep `values`, (N, *shape), until each row's next action."""
        context, values = checked_context(context), as_array("values", values)
        shape = (len(context.id), *self._blank.shape)
        if values.dtype.kind not in "biuf" + self._blank.dtype.kind or values.size != np.prod(shape):
            raise UserError(f"values must be numbers of shape {shape}, not {values.dtype} of {values.shape}")
        values = values.reshape(shape)
        self._capacity = max(self._capacity, 32 * len(context.id))
        if len(self._recent) > self._capacity:
            self._older, self._recent = self._recent, {}
        self._recent.update((name, np.array(value)) for name, value in zip(context.id.tolist(), values))


class BuiltInAgent:
    """Checks what `act` is given, and supplies random keys where there is no context."""

    name: str
    made_as: str | None = None  # its full name with its settings, if it was made from one
    is_untrained = False  # whether it plays by rules or search alone, so that its budget is zero
    _memory: Memory | None = None

    @property
    def memory(self) -> Memory | None:
        return self._memory

    def __init__(self, game: Game, seed: int | None) -> None:
        self.game = game
        self._key = seed_key(seed)
        self._decisions = 0

    def act(self, observation: Any, action_mask: Any, context: Context | None = None) -> np.ndarray:
        """One action for each row of `observation` (N, ...) and `action_mask` (N, A): int64 (N,).

        With a `context` it remembers, and its draws do not depend on the other rows. Arrays of another shape,
        or observations that were scaled, are a `UserError`.
        """
        checked = self._checked(observation, action_mask, context)
        self._decisions += len(checked[0]) * (context is None)
        return self.choose(*checked)

    def analyse(self, observation: Any, action_mask: Any, context: Context | None = None) -> Analysis:
        """The `Analysis` of each row of `observation` (N, ...) and `action_mask` (N, A).

        It changes nothing, not even the memory that it reads by `context`. A script, or a row without a
        legal action, is a `UserError`.
        """
        checked = self._checked(observation, action_mask, context)
        for row in np.flatnonzero(~checked[1].any(axis=1))[:1]:
            raise UserError(f"row {row} has no legal action: analyse a position as its mover sees it")
        return self.appraise(*checked)

    def _checked(
        self, observation: Any, action_mask: Any, context: Context | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, Context | None]:
        observations = self.game.checked_observations(observation)
        rows = len(observations)
        masks = self.game.checked_masks(action_mask, rows)
        if context is None:
            first = self._key + self._decisions
            keys = np.arange(first, first + rows, dtype=np.int64)
        else:
            context = checked_context(context, rows)
            keys = context.key
        return observations, masks, keys, context

    def appraise(
        self, observations: np.ndarray, masks: np.ndarray, keys: np.ndarray, context: Context | None
    ) -> Analysis:
        raise UserError(f"{self.name} has no policy or values to show. Use a policy, a champion or mcts:N.")

    def choose(
        self, observations: np.ndarray, masks: np.ndarray, keys: np.ndarray, context: Context | None
    ) -> np.ndarray:
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"<agent {self.name} for {self.game.id}>"
