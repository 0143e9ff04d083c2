"""The context that comes with an agent's observations: whose decision each row is, and a random key."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from dino_envs.common.errors import UserError, brief, flag, whole_number
from dino_envs.engine.chance import AGENT_STREAM, mix_arrays, seed_key
from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.engine.game import MAX_GAMES, as_array, integers


class Context(NamedTuple):
    """The optional third argument of an agent's `act`, which says whose decision each row is.

    Tournaments and the single-seat environments always pass it. In your own loop, `Contexts` makes it.

    Attributes:
        id: An opaque number that differs for each seat of each episode, int64 `(N,)`.
        first: Whether this is the seat's first action of the episode, bool `(N,)`.
        key: A random number for this decision, int64 `(N,)`. An agent that seeds its choices from the key
            plays the same move whatever else is in the batch.
    """

    id: np.ndarray
    first: np.ndarray
    key: np.ndarray


class Contexts:
    """Makes the `Context` for each step of a batch, for agents that you call in your own loop.

    A random key depends only on the seed, the episode's number, the seat, and how many decisions that seat
    has made. An id also depends on the row, so rows that play the same deal keep separate memories. To replay
    an episode in the same row, make a new `Contexts`.

    Args:
        rows: The number of games in the batch.
        players: The number of seats.
        seed: Seeds the ids and the random keys.
        unique_episodes: Whether an episode has the same ids in whichever row it is played. Set this only if
            no two rows ever play the same episode number.
    """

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
        """Return the context of the next decision in each row. Call this once for each decision.

        Args:
            player: The seat to move in each row, integers `(N,)`.
            episode: The number of each row's episode, integers `(N,)`.
            rows: The numbers of the N rows that are to move. The default is all rows.

        Returns:
            A `Context` of N rows.
        """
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
        """Internal: the latest id of every seat of every row, row after row."""
        seat_keys = self._ids.flatten()
        ids = self._ids_of(seat_keys, np.arange(len(seat_keys)) // self._players)
        return Context(ids, np.zeros(len(ids), bool), seat_keys)

    def arrays(self) -> dict[str, np.ndarray]:
        """Internal: the arrays of this object's state, not copied, so that a kernel can update them."""
        return {"ids": self._ids, "decisions": self._decisions}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._ids[:] = arrays["ids"]
        self._decisions[:] = arrays["decisions"]


def _indices(what: str, values: Any, count: int | None, limit: int) -> np.ndarray:
    """Check for `count` numbers from 0 to `limit - 1`. A single number is repeated."""
    array = np.atleast_1d(as_array(what, values))
    if count is not None and array.shape == (1,):
        array = array.repeat(count)
    array = integers(what, array, len(array) if count is None else count)
    if len(array) and array.view(np.uint64).max() >= limit:  # a negative one reads as huge
        raise UserError(f"{what} must be from 0 to {limit - 1}, not {brief(values)}")
    return array


def checked_context(context: Any, rows: int | None = None) -> Context:
    ids, first, keys = (as_array("a context", getattr(context, name, None)) for name in Context._fields)
    if ids.ndim != 1 or first.dtype.kind not in "biu" or first.shape != ids.shape:
        raise UserError(f"a context must come from dino_envs.Contexts, not {brief(context)}")
    rows = len(ids) if rows is None else rows
    ids = integers("the context's ids", ids, rows)
    keys = integers("the context's keys", keys, rows)
    return Context(ids, first != 0, keys)


def part_of(context: Context, rows: np.ndarray) -> Context:
    return Context(context.id[rows], context.first[rows], context.key[rows])


def required(context: Context | None, who: str) -> Context:
    """Refuse to play without a context, for an agent that would otherwise play worse in silence."""
    if context is None:
        raise UserError(
            f"{who} needs a context as act's third argument, to tell the episodes apart. "
            "Make one for each step with dino_envs.Contexts."
        )
    return context
