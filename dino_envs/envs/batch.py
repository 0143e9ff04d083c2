"""Thousands of games, stepped in one compiled call."""

import copy
import functools
import warnings
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from dino_envs.common.errors import UserError, brief, one_of, whole_number
from dino_envs.common.limits import check_memory
from dino_envs.common.threads import thread_count
from dino_envs.engine.chance import seed_key
from dino_envs.engine.contract import RUNNING
from dino_envs.engine.game import MAX_GAMES, WHY_MAX_GAMES, Game, as_array, integers
from dino_envs.envs.batch_state import BatchState, empty_outputs
from dino_envs.envs.kernels import (
    ALL_LEGAL,
    BAD_ROWS,
    EPISODE,
    Endings,
    Moves,
    Shown,
    env_kernels,
    first_illegal,
)
from dino_envs.envs.spaces import ILLEGAL_MODES, action_space, observation_space

FORFEIT_WARNING = "An illegal action forfeits its episode: choose from action_mask."
_NEVER_HALTED = np.zeros(1, bool)  # this batch checks its actions before it steps


def refusal(action: int, row: int, num_actions: int) -> str:
    if 0 <= action < num_actions:
        return f"action {action} in row {row} is illegal: see action_mask."
    return f"action {action} in row {row} is outside the action space, 0 to {num_actions - 1}."


@dataclass(eq=False)
class Timestep:
    """What a `Batch` returns: the positions to move in, and the results of the step that led to them.

    With `autoreset`, a row whose episode has just ended already shows its next episode in `observation`,
    `action_mask`, `player` and `episode`. The batch never writes to these arrays again.

    Attributes:
        observation: What the seat to move sees, int8 `(N, ...)`.
        action_mask: 1 for each legal action of that seat, int8 `(N, A)`.
        player: The seat to move, int64 `(N,)`.
        episode: The number of the episode in each row, int64 `(N,)`. By default row `i` plays episodes `i`,
            `i + N` and so on.
        rewards: What the step paid each seat, float32 `(N, players)`. The columns are absolute seats.
        terminated: Whether the step ended the episode by the game's rules or by a forfeit, bool `(N,)`.
        truncated: Whether the step cut the episode short, bool `(N,)`.
        final_states: The last state of each episode that ended in this step, in the order of the rows.
        game: The batch's rules, as a `Game`.
    """

    observation: np.ndarray
    action_mask: np.ndarray
    player: np.ndarray
    episode: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    final_states: np.ndarray = field(repr=False)
    game: Game = field(repr=False)

    @property
    def done(self) -> np.ndarray:
        """Whether the step ended each row's episode, as `terminated | truncated`, bool `(N,)`."""
        return self.terminated | self.truncated

    def arrays(self) -> Shown:
        return Shown(
            self.observation,
            self.action_mask,
            self.player,
            self.episode,
            self.rewards,
            self.terminated,
            self.truncated,
        )

    def of_rows(self, chosen: np.ndarray) -> "Timestep":
        """Internal: return the rows that a Boolean mask marks."""
        shown = Shown(*(array[chosen] for array in self.arrays()))
        return Timestep(*shown, self.final_states[chosen[self.done]], self.game)

    def update(self, rows: np.ndarray, later: "Timestep") -> None:
        """Internal: overwrite `rows` with a later step of those rows, adding its rewards to theirs."""
        self.observation[rows], self.action_mask[rows] = later.observation, later.action_mask
        self.player[rows], self.episode[rows] = later.player, later.episode
        self.rewards[rows] += later.rewards
        self.terminated[rows], self.truncated[rows] = later.terminated, later.truncated

    @functools.cached_property
    def final_observation(self) -> np.ndarray:
        """Every seat's last observation where `done`, and zeros elsewhere, int8 `(N, players, ...)`."""
        game, done = self.game, self.done
        final = np.zeros((len(done), game.players, *game.observation_shape), np.int8)
        for seat in range(game.players):
            is_taken = seat < self.final_states["players"]
            final[done.nonzero()[0][is_taken], seat] = game.observe(self.final_states[is_taken], seat)
        return final


class _DrawnVariants(NamedTuple):
    seed: int
    episodes: np.ndarray
    variants: np.ndarray


class Batch:
    """Many games that are stepped together in NumPy arrays, as `dino_envs.make_batch` returns them.

    Each game is one row of the arrays, and a step plays one decision in every row. Episode `i` of a seed has
    the same deal and dice in any batch. Use a batch from one thread at a time.

    Attributes:
        game: The rules, as a `Game`.
        num_envs: The number of games, N.
        players: The number of seats. With variants, this is the largest number that an episode can have.
        single_observation_space: The Gymnasium space of one game's observation.
        single_action_space: The Gymnasium space of one game's action.
        autoreset: Whether a game that ends restarts within the same step.
        on_illegal: What a masked-out action does, `"raise"` or `"forfeit"`.
        threads: The most threads that a step uses.
    """

    _drawn: _DrawnVariants | None = None

    def __init__(
        self,
        game: Game,
        num_envs: int,
        *,
        autoreset: bool = True,
        on_illegal: str = "raise",
        threads: int | None = None,
    ) -> None:
        if not isinstance(autoreset, bool):
            raise UserError(f"autoreset must be True or False, not {brief(autoreset)}")
        self.game = game
        self.players = game.players
        self.num_envs = whole_number("num_envs", num_envs, 1, MAX_GAMES, WHY_MAX_GAMES)
        outputs = 2 * (game.layout.observation_high.size + game.num_actions)
        check_memory("the batch", self.num_envs * (game.template.nbytes + outputs), "Lower num_envs.")
        self.autoreset = autoreset
        self.on_illegal = one_of("on_illegal", on_illegal, ILLEGAL_MODES)
        self.threads = thread_count(threads)
        self.single_observation_space = observation_space(game)
        self.single_action_space = action_space(game)
        self._all_rows = np.arange(self.num_envs)
        self._live: BatchState | None = None

    @property
    def is_reset(self) -> bool:
        return self._live is not None

    @property
    def live(self) -> BatchState:
        if self._live is None:
            raise UserError("call reset() first")
        return self._live

    def reset(
        self, seed: int | None = None, options: Any = None, *, rows: Any = None, episodes: Any = None
    ) -> Timestep:
        """Start new episodes, in all rows or in some.

        Args:
            seed: Starts episodes 0 to N - 1 of this seed. Without a seed, a batch that has been reset before
                moves each row on to its next episode.
            options: A dict whose key `"setup"` fixes how every row's first episode starts.
            rows: Moves only these rows on to their next episodes. Give row numbers or a Boolean mask `(N,)`,
                and no other argument.
            episodes: The number of the episode to start in each row, integers `(N,)`.

        Returns:
            A `Timestep` of all N rows, with zero rewards and no row marked as done.
        """
        if rows is not None:
            if seed is not None or options is not None or episodes is not None:
                raise UserError("reset(rows=...) keeps the seed, and takes no other argument")
            self.restart_rows(rows)
            return self.current()
        if seed is None and self._live is not None:
            key, numbers = self._live.seed, self._live.rng_state[:, EPISODE] + self.num_envs
        else:
            key, numbers = seed_key(seed), self._all_rows
        if episodes is not None:
            numbers = integers("episodes", episodes, self.num_envs)
            if ((numbers < 0) | (numbers >= 2**62)).any():
                raise UserError(f"episodes must be from 0 to 2**62 - 1, not {brief(episodes)}")
        self._live = BatchState.dealt(self.game, key, numbers, options)
        return self.current()

    def current(self) -> Timestep:
        """Return the current positions as a `Timestep`, with zero rewards and no row marked as done."""
        return self._view(self._all_rows)

    def restart_rows(self, rows: np.ndarray) -> Timestep:
        """Internal: like `reset(rows=...)`, but the result has only those rows, in ascending order."""
        rows = self._checked_rows(rows)
        self.live.rng_state[rows, EPISODE] += self.num_envs
        self.live.deal(rows)
        return self._view(rows)

    def restart_into(self, t: Timestep, rows: np.ndarray) -> None:
        """Internal: like `restart_rows`, for rows that are known to exist.

        The new positions overwrite those rows of `t`, which must show all rows.
        """
        env_kernels(self.game.spec).restart(len(rows), self.live.for_kernels(), rows, t.arrays())

    def _view(self, rows: np.ndarray) -> Timestep:
        return self._without_endings(self.live.show(rows))

    def _without_endings(self, shown: Shown) -> Timestep:
        return Timestep(*shown, self.game.template[:0], self.game)

    def step(self, actions: Any) -> Timestep:
        """Play one action in every game.

        Args:
            actions: The action of the seat to move in each row, integers `(N,)`. Without `autoreset`, a row
                whose episode has ended ignores its action.

        Returns:
            The next `Timestep`.

        Raises:
            UserError: If an action is outside the action space, or if it is masked out and `on_illegal` is
                `"raise"`. No row has moved then.
        """
        return self.step_rows(self._all_rows, actions)

    def step_rows(self, rows: np.ndarray, actions: Any) -> Timestep:
        """Play one action in some of the games, as `step` does in all.

        Args:
            rows: The numbers of the rows to step, in ascending order.
            actions: One action for each of `rows`.

        Returns:
            A `Timestep` of only those rows.
        """
        live, game = self.live, self.game
        if rows is not self._all_rows:
            rows = integers("rows", rows, as_array("rows", rows).size)
        count = len(rows)
        actions = integers("actions", actions, count)
        self._check_actions(rows, actions)

        shown = empty_outputs(game, count)
        endings = Endings(
            np.empty(count, live.states.dtype), np.empty(count, np.int64), np.zeros(1, np.int64)
        )
        moves = Moves(rows, actions, _NEVER_HALTED, game.pay_points, self.autoreset)
        env_kernels(game.spec).step(count, live.for_kernels(), moves, shown, endings, threads=self.threads)

        if not endings.count[0]:
            return self._without_endings(shown)
        ended = (shown.terminated | shown.truncated).nonzero()[0]
        return Timestep(*shown, endings.states.take(endings.places.take(ended)), game)

    def checked_actions(self, actions: Any) -> np.ndarray:
        """Internal: check one action for every row, and return them in a form that a kernel may play."""
        actions = integers("actions", actions, self.num_envs)
        self._check_actions(self._all_rows, actions)
        return actions

    def unfilled_timestep(self) -> Timestep:
        """Internal: a timestep for a kernel to fill in. It has episode numbers, and no rewards or endings."""
        shown = empty_outputs(self.game, self.num_envs)
        shown.episode[:] = self.live.rng_state[:, EPISODE]
        for array in (shown.rewards, shown.terminated, shown.truncated):
            array.fill(0)
        return self._without_endings(shown)

    @property
    def rows(self) -> np.ndarray:
        return self._all_rows

    @property
    def variant(self) -> np.ndarray:
        """The options that each row's episode has drawn, as an index into `game.variants`, `(N,)`."""
        seed, episodes = self.live.seed, self.live.rng_state[:, EPISODE]
        # Kept, since users write `batch.variant[row]` in a loop.
        drawn = self._drawn
        if drawn is None or drawn.seed != seed or not np.array_equal(drawn.episodes, episodes):
            drawn = _DrawnVariants(seed, episodes.copy(), self.game.draws.of_episodes(seed, episodes))
            self._drawn = drawn
        return drawn.variants.copy()

    def running(self) -> np.ndarray:
        """Return whether each row's episode is still in progress, bool `(N,)`."""
        return self.live.states["status"] == RUNNING

    def _check_actions(self, rows: np.ndarray, actions: np.ndarray) -> None:
        legal_bits, limit = self.live.legal_bits, self.game.num_actions
        index = first_illegal(legal_bits, rows, actions, limit, True)
        if index == ALL_LEGAL:
            return
        unplayable = first_illegal(legal_bits, rows, actions, limit, False)
        if unplayable == BAD_ROWS:
            raise UserError(f"rows must be ascending numbers from 0 to {self.num_envs - 1}")
        if unplayable != ALL_LEGAL:
            index = unplayable
        if unplayable != ALL_LEGAL or self.on_illegal == "raise":
            raise UserError(f"{refusal(actions[index], rows[index], limit)} No row has moved.")
        warnings.warn(FORFEIT_WARNING, stacklevel=4)

    def _checked_rows(self, rows: Any) -> np.ndarray:
        array = as_array("rows", rows)
        if array.dtype == bool and array.shape == (self.num_envs,):
            return np.flatnonzero(array)
        numbers = integers("rows", array, array.size)
        if ((numbers < 0) | (numbers >= self.num_envs)).any():
            raise UserError(f"rows must be from 0 to {self.num_envs - 1}, not {brief(rows)}")
        return np.unique(numbers)

    def observe(self, seat: Any) -> np.ndarray:
        """Return what a seat sees in each game, whether or not that seat is to move.

        Args:
            seat: The observer, as one integer or as one for each row.

        Returns:
            Observations, int8 `(N, ...)`.
        """
        return self.game.observe(self.live.states, seat)

    def state(self) -> np.ndarray:
        """Return each game's whole state, hidden parts included, for centralised critics, int8 `(N, ...)`."""
        return self.game.reveal(self.live.states)

    def positions(self) -> list[str]:
        """Return a list with each game's position as a line of text, as `Game.position` writes it."""
        return self.game.positions(self.live.states)

    def get_state(self) -> BatchState:
        """Return a copy of every position and its future dice, for `set_state`. The copy can be pickled."""
        return replace(self.live.copy(), game=copy.copy(self.game))

    def set_state(self, saved: BatchState) -> Timestep:
        """Restore the positions and dice that `get_state` saved.

        Args:
            saved: What `get_state` returned, from a batch with the same game, options and `num_envs`.

        Returns:
            A `Timestep` of the restored positions.

        Raises:
            UserError: If `saved` is damaged, or comes from another kind of batch.
        """
        if not isinstance(saved, BatchState):
            raise UserError(f"set_state takes what get_state returned, not {brief(saved)}")
        if not isinstance(saved.game, Game) or repr(saved.game) != repr(self.game):
            raise UserError(
                f"the state was saved from {saved.game}, unlike this batch, which plays {self.game}"
            )
        saved = replace(saved, game=self.game)
        saved.check()
        if len(saved.states) != self.num_envs:
            raise UserError(f"the state has {len(saved.states)} games, and this batch has {self.num_envs}")
        self._live = saved.copy()
        return self.current()
