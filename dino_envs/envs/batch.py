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
    """The positions to move in, and the results of the step that led to them."""

    observation: np.ndarray
    action_mask: np.ndarray
    player: np.ndarray
    episode: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    final_states: np.ndarray = field(repr=False)  # of the rows that ended, in order
    game: Game = field(repr=False)

    @property
    def done(self) -> np.ndarray:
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
        """The rows that a Boolean mask marks."""
        shown = Shown(*(array[chosen] for array in self.arrays()))
        return Timestep(*shown, self.final_states[chosen[self.done]], self.game)

    def update(self, rows: np.ndarray, later: "Timestep") -> None:
        """Show a later step of some rows in place, and add its rewards and endings to theirs."""
        self.observation[rows], self.action_mask[rows] = later.observation, later.action_mask
        self.player[rows], self.episode[rows] = later.player, later.episode
        self.rewards[rows] += later.rewards
        self.terminated[rows], self.truncated[rows] = later.terminated, later.truncated

    @functools.cached_property
    def final_observation(self) -> np.ndarray:
        """Every seat's last observation, (N, players, ...). Rows that did not end are zero."""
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
    """See `dino_envs.make_batch`."""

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

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"_live" if name == "_tables" else name: value for name, value in state.items()})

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
        """Start episodes 0 to N - 1 of `seed`, or those numbered in `episodes`.

        Without a seed, a batch that has been reset before goes on to each row's next episode.
        With `rows` (numbers or a Boolean mask), only those rows do. `options` may hold a "setup".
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
                raise UserError(f"episodes must be from 0 to 2**62, not {brief(episodes)}")
        self._live = BatchState.dealt(self.game, key, numbers, options)
        return self.current()

    def current(self) -> Timestep:
        """The positions as they stand, with no rewards or endings."""
        return self._view(self._all_rows)

    def restart_rows(self, rows: np.ndarray) -> Timestep:
        """`reset(rows=...)` with a result that has only those rows, in ascending order."""
        rows = self._checked_rows(rows)
        self.live.rng_state[rows, EPISODE] += self.num_envs
        self.live.deal(rows)
        return self._view(rows)

    def restart_into(self, t: Timestep, rows: np.ndarray) -> None:
        """`restart_rows` for rows that are known to exist, written over them in `t`, which shows all rows."""
        env_kernels(self.game.spec).restart(len(rows), self.live.for_kernels(), rows, t.arrays())

    def _view(self, rows: np.ndarray) -> Timestep:
        return self._without_endings(self.live.show(rows))

    def _without_endings(self, shown: Shown) -> Timestep:
        return Timestep(*shown, self.game.template[:0], self.game)

    def step(self, actions: Any) -> Timestep:
        """Play `actions`, integers (N,), and return the next `Timestep`. Ended rows ignore theirs.

        An action outside the space is a `UserError`, as by default a masked-out one is. Then no row has
        moved.
        """
        return self.step_rows(self._all_rows, actions)

    def step_rows(self, rows: np.ndarray, actions: Any) -> Timestep:
        """`step` for some rows alone, given as ascending numbers. The result has only those rows."""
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
        """One for every row, which a kernel may play."""
        actions = integers("actions", actions, self.num_envs)
        self._check_actions(self._all_rows, actions)
        return actions

    def unfilled_timestep(self) -> Timestep:
        """For a kernel to fill in. It has the episodes, and no rewards or endings yet."""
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
        """What the episode in each row has drawn, as an index into `game.variants`."""
        seed, episodes = self.live.seed, self.live.rng_state[:, EPISODE]
        # Kept, since users write `batch.variant[row]` in a loop.
        drawn = self._drawn
        if drawn is None or drawn.seed != seed or not np.array_equal(drawn.episodes, episodes):
            drawn = _DrawnVariants(seed, episodes.copy(), self.game.draws.of_episodes(seed, episodes))
            self._drawn = drawn
        return drawn.variants.copy()

    def running(self) -> np.ndarray:
        """Which rows have not ended."""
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
        """The observations (N, ...) of one `seat`, or of one for each row, whether or not it is to move."""
        return self.game.observe(self.live.states, seat)

    def state(self) -> np.ndarray:
        """The full truth of each game, int8 (N, ...), for central critics."""
        return self.game.reveal(self.live.states)

    def positions(self) -> list[str]:
        """Each game as one line, as `game.position` writes it."""
        return self.game.positions(self.live.states)

    def get_state(self) -> BatchState:
        """A copy of every position and of the dice to come."""
        return replace(self.live.copy(), game=copy.copy(self.game))

    def set_state(self, saved: BatchState) -> Timestep:
        """Go back to `saved`, from `get_state` of a like batch. Any other is a `UserError`."""
        if not isinstance(saved, BatchState):
            raise UserError(f"set_state takes what get_state returned, not {brief(saved)}")
        if not isinstance(saved.game, Game) or repr(saved.game) != repr(self.game):
            raise UserError(f"the state is of {saved.game}, unlike this batch")
        saved = replace(saved, game=self.game)
        saved.check()
        if len(saved.states) != self.num_envs:
            raise UserError(f"the state has {len(saved.states)} games, and this batch has {self.num_envs}")
        self._live = saved.copy()
        return self.current()
