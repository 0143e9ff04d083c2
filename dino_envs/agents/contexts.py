"""The context that comes with an agent's observations: whose decision each row is, and a random key."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from dino_envs.common.errors import UserError, brief, flag, whole_number
from dino_envs.engine.chance import AGENT_STREAM, mix_arrays, seed_key
from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.engine.game import MAX_GAMES, as_array, integers


class Context(NamedTuple):
    """One entry for each row of a call to `act`."""

    id: np.ndarray  # opaque, and different for each seat of each episode
    first: np.ndarray  # whether this is that seat's first action of the episode
    key: np.ndarray  # a random key for this decision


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
    """`count` numbers from 0 to `limit - 1`. A single number is repeated."""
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
        raise UserError(f"a context is what dino_envs.Contexts gives, not {brief(context)}")
    rows = len(ids) if rows is None else rows
    ids = integers("the context's ids", ids, rows)
    keys = integers("the context's keys", keys, rows)
    return Context(ids, first != 0, keys)


def part_of(context: Context, rows: np.ndarray) -> Context:
    return Context(context.id[rows], context.first[rows], context.key[rows])
