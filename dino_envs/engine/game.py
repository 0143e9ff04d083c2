"""The rules of a game under given options, for searches and for the environments."""

import copy
import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from dino_envs.common.errors import UserError, brief, text, whole_number
from dino_envs.engine.chance import VARIANT_STREAM, mix_arrays, seed_key
from dino_envs.engine.contract import MAX_PLAYERS, RUNNING, TERMINATED, GameSpec, Symmetries
from dino_envs.engine.kernels import Kernels, kernels
from dino_envs.engine.notation import AS_BYTES, MAX_LENGTH, require
from dino_envs.engine.registry import find_spec
from dino_envs.engine.variants import (
    CERTAIN,
    Draws,
    draws_of,
    fixed_options,
    with_draws,
    write_settings,
)

MAX_GAMES = 2**22
WHY_MAX_GAMES = "each game takes up to 2 kB with its outputs, and larger batches are no faster"


def as_array(what: str, values: Any) -> np.ndarray:
    try:
        return np.asarray(values)
    except (ValueError, TypeError, RuntimeError):
        raise UserError(f"{what} must be an array of numbers, not {brief(values)}") from None


def integers(what: str, values: Any, rows: int) -> np.ndarray:
    """Return `values` as a contiguous int64 array of shape (rows,), or refuse what is not integers."""
    array = as_array(what, values)
    if array.dtype.kind not in "iu" and array.size:
        raise UserError(f"{what} must be integers, not {array.dtype}")
    if array.shape != (rows,):
        raise UserError(f"{what} must have shape ({rows},), not {array.shape}")
    # Among integers, NumPy would turn True into 1.
    if isinstance(values, list | tuple) and any(np.asarray(value).dtype == bool for value in values):
        raise UserError(f"{what} must be integers, not True or False")
    if _is_plain(array, np.int64):
        return array
    if array.dtype == np.uint64 and (array >= 2**63).any():
        raise UserError(f"{what} must be below 2**63, not {array.max()}")
    return np.require(array, np.int64, ["C", "W"])


def _is_plain(array: np.ndarray, dtype: Any) -> bool:
    """Whether compiled code can take the array as it is."""
    return array.dtype == dtype and array.flags.carray


def win_shares(states: np.ndarray, players: int) -> np.ndarray:
    """Each seat's share of the win, (N, players). Where nobody has won, all the seats at the table share."""
    winners = np.where(states["status"] == TERMINATED, states["winners"], 0)  # a bit for each seat
    every_seat = (1 << states["players"]) - 1
    sharers = np.where(winners, winners, every_seat)
    has_a_share = (sharers[:, None] >> np.arange(players)) & 1
    return has_a_share / has_a_share.sum(axis=1, keepdims=True)


class Game:
    """The rules of a game under given options, as `dino_envs.game` returns them.

    States are NumPy record arrays of shape `(N,)`, which can be copied, indexed and repeated. No method
    changes the states that it is given. Every method checks its input, and raises a `UserError` for an array
    of the wrong shape, or for a state that has other options or a field out of range.

    Attributes:
        id: The game's versioned id.
        players: The number of seats. With variants, this is the largest number that an episode can have.
        num_actions: The number of actions, A.
        observation_shape: The shape of one observation.
        template: A state before the deal, of shape `(1,)`. It holds what the options fix, and zeros
            elsewhere.
        layout: The game's `Layout` under these options.
        spec: The `GameSpec` that defines the game.
    """

    def __init__(self, env_id: str, /, **options: Any) -> None:
        self.spec: GameSpec = find_spec(env_id)
        self.id = self.spec.id
        for key, value in options.items():
            if isinstance(value, np.ndarray):
                options[key] = value.tolist()
        self._drawn = with_draws(self.spec, options)
        if self._drawn is None:
            draws = None
            self.parsed_options = fixed_options(self.spec, options)
        else:  # the first variant with the most players stands for all
            draws = draws_of(self.spec, self._drawn)
            self.parsed_options = draws.options[draws.templates["players"].argmax()]
        self.layout = self.spec.layout(self.parsed_options)
        self.players: int = self.parsed_options.players
        if not isinstance(self.players, int) or not 2 <= self.players <= MAX_PLAYERS:
            raise UserError(f"a game has 2 to {MAX_PLAYERS} players, and {self.id} asks for {self.players}")
        self.pay_points = self.parsed_options.reward == "points"
        self.num_actions = self.layout.actions
        self.observation_shape = self.layout.observation_high.shape
        state_high = self.layout.state_high
        self.state_high = self.layout.observation_high if state_high is None else state_high
        # A state (1,) before the deal: it holds what the options fix, and zeros elsewhere.
        self.template = np.zeros(1, self.spec.dtype)
        write_settings(self.template, self.parsed_options, self.layout)
        if draws is None:
            self.draws = Draws((self.parsed_options,), self.template, np.array([CERTAIN]), self.layout.memory)
        else:  # the arrays are copied, so that an edit cannot reach other games
            self.draws = replace(draws, templates=draws.templates.copy(), thresholds=draws.thresholds.copy())
            self.layout = replace(self.layout, memory=draws.memory)
        self.fewest_players = int(self.draws.templates["players"].min())

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (self.id, self.options)

    def __repr__(self) -> str:
        return f"<game {self.id} with {self.options}>"

    @property
    def options(self) -> dict[str, Any]:
        """A dict of every option with its value, which can be written as JSON."""
        if self._drawn is not None:
            return copy.deepcopy(self._drawn)
        return self.parsed_options.model_dump(mode="json")

    @property
    def has_variants(self) -> bool:
        return self._drawn is not None

    @functools.cached_property
    def variants(self) -> list[dict[str, Any]]:
        """The combinations of options that an episode can draw. Without variants the list has one item."""
        return [options.model_dump(mode="json") for options in self.draws.options]

    def with_options(self, changes: Mapping[str, Any]) -> "Game":
        if not changes:
            return self
        return Game(self.id, **(self.options | dict(changes)))

    def with_fixed_players(self, what: str) -> "Game":
        """Internal: return this game, or raise if its variants differ in their number of players.

        `what` names, for the error, the thing that needs a fixed number.
        """
        if self.fewest_players < self.players:
            raise UserError(
                f"{what} has a fixed number of players: give players one value, "
                "not several in variants or any"
            )
        return self

    @property
    def compiled(self) -> Kernels:
        """The rules as Numba functions, which can be called from Python or from your own compiled code.

        The functions are `deal`, `sample`, `legal_actions`, `step`, `resolve`, `roll`, `observe`, `reveal`,
        `key` and `public_key`. They work in place on contiguous arrays and check nothing, so an illegal
        action or a wrong shape corrupts memory.
        """
        return kernels(self.spec)

    @property
    def symmetries(self) -> Symmetries:
        """The game's `Symmetries`. A game that declares none has only the identity."""
        if self.layout.symmetries is not None:
            return self.layout.symmetries
        entries, actions = np.arange(self.layout.observation_high.size), np.arange(self.num_actions)
        return Symmetries(entries[None], actions[None])  # only the one that changes nothing

    def generators(self, count: int, seed: int | None = None) -> np.ndarray:
        """Create random generators in the form that the `compiled` functions take.

        Args:
            count: The number of generators, one for each row.
            seed: The seed. By default a fresh one is drawn.

        Returns:
            The generators, int64 `(count,)`.
        """
        key = seed_key(seed)
        rows = np.arange(whole_number("count", count, 0, MAX_GAMES))
        return mix_arrays(key, rows)

    def initial(self, count: int = 1, seed: int | None = None) -> np.ndarray:
        """Deal new episodes.

        Args:
            count: The number of episodes.
            seed: Seeds the deals and any first rolls. By default a fresh seed is drawn.

        Returns:
            States of shape `(count,)`, each ready for its first action.
        """
        count = whole_number("count", count, 1, MAX_GAMES, WHY_MAX_GAMES)
        states = np.zeros(count, self.spec.dtype)
        generators = self.generators(count, seed)
        drawn = self.draws.of_keys(mix_arrays(generators, VARIANT_STREAM)) if self.has_variants else [0]
        self.compiled.deal(states, self.draws.templates[drawn], generators)
        self.compiled.roll(states, generators, False, self._no_rewards(states))
        return states

    def sample(self, observations: Any, seed: int | None = None, seat: Any = 0) -> np.ndarray:
        """Sample a state that is consistent with each observation, guessing whatever is hidden.

        Args:
            observations: The observations, `(N, ...)`.
            seed: Seeds the guesses. By default a fresh seed is drawn.
            seat: The seat in which to put the observer, as one integer or as one for each row.

        Returns:
            States of shape `(N,)`.

        Raises:
            UserError: If an observation could not occur in this game.
        """
        observations = self.checked_observations(observations)
        states = np.zeros(len(observations), self.spec.dtype)
        seats = self.checked_seats(seat, len(states))
        self.compiled.sample(states, self.template, observations, seats, self.generators(len(states), seed))
        self.check_possible(self.compiled.first_invalid(states) < 0)
        self.check_possible(np.array_equal(self.observe(states, seats), observations))
        return states

    def legal_actions(self, states: np.ndarray) -> np.ndarray:
        """Return the action mask of the seat to move in each state.

        Args:
            states: The states, `(N,)`.

        Returns:
            Masks, int8 `(N, A)`. A row is all zero if its episode is over or waits for chance.
        """
        states = self.checked_states(states)
        masks = np.empty((len(states), self.num_actions), np.int8)
        self.compiled.legal_actions(states, masks)
        return masks

    def step(self, states: np.ndarray, actions: Any) -> tuple[np.ndarray, np.ndarray]:
        """Play one action in each state.

        A new state may wait for chance, such as a roll of the die. Call `roll` or `resolve` before stepping
        it again. States whose episode is over stay as they are.

        Args:
            states: The states, `(N,)`.
            actions: The actions, integers `(N,)`.

        Returns:
            The new states, `(N,)`, and each seat's reward, float32 `(N, players)`.

        Raises:
            UserError: If an action is illegal, or if a state waits for chance.
        """
        after = self.checked_states(states).copy()
        actions = integers("actions", actions, len(after))
        running = after["status"] == RUNNING
        if (running & (after["chance"] != 0)).any():
            raise UserError("a state waits for chance: call roll or resolve before step")
        in_range = (actions >= 0) & (actions < self.num_actions)
        masks = self.legal_actions(after)
        is_legal = in_range & (masks[np.arange(len(after)), np.where(in_range, actions, 0)] != 0)
        wrong_rows = np.flatnonzero(running & ~is_legal)
        if len(wrong_rows):
            row = wrong_rows[0]
            raise UserError(f"action {actions[row]} is illegal in row {row}")
        rewards = self._no_rewards(after)
        self.compiled.step(after, actions, self.pay_points, rewards)
        return after, rewards

    def chance_outcomes(self, states: np.ndarray) -> np.ndarray:
        """Return the probability of each chance outcome that the states wait for.

        Args:
            states: The states, `(N,)`.

        Returns:
            Probabilities of shape `(N, outcomes)`, where `outcomes` is the largest number that any of the
            states has. A state that does not wait for chance has a row of zeros.
        """
        counts = np.where(self.done(states), 0, states["chance"])[:, None]
        is_possible = np.arange(counts.max(initial=0)) < counts
        return is_possible / np.maximum(counts, 1)

    def resolve(self, states: np.ndarray, outcomes: Any) -> tuple[np.ndarray, np.ndarray]:
        """Apply a chosen outcome to each state that waits for chance. The other states stay as they are.

        Args:
            states: The states, `(N,)`.
            outcomes: Integers `(N,)`, each a column of `chance_outcomes`.

        Returns:
            The new states, `(N,)`, and each seat's reward, float32 `(N, players)`.
        """
        after = self.checked_states(states).copy()
        outcomes = integers("outcomes", outcomes, len(after))
        waits = after["chance"] > 0
        in_range = (outcomes >= 0) & (outcomes < after["chance"])
        wrong_rows = np.flatnonzero(waits & ~in_range)
        if len(wrong_rows):
            row = wrong_rows[0]
            raise UserError(
                f"the state in row {row} has outcomes 0 to {after['chance'][row] - 1}, not {outcomes[row]}"
            )
        rewards = self._no_rewards(after)
        self.compiled.resolve(after, outcomes, self.pay_points, rewards)
        return after, rewards

    def roll(self, states: np.ndarray, seed: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Apply random outcomes to each state until it no longer waits for chance.

        Args:
            states: The states, `(N,)`. Those that do not wait for chance stay as they are.
            seed: Seeds the outcomes. By default a fresh seed is drawn.

        Returns:
            The new states, `(N,)`, and each seat's reward, float32 `(N, players)`.
        """
        after = self.checked_states(states).copy()
        rewards = self._no_rewards(after)
        self.compiled.roll(after, self.generators(len(after), seed), self.pay_points, rewards)
        return after, rewards

    def observe(self, states: np.ndarray, seat: Any = None) -> np.ndarray:
        """Return what a seat can see of each state.

        Args:
            states: The states, `(N,)`.
            seat: The observer, as one integer or as one for each row. The default is the seat to move.

        Returns:
            Observations, int8 `(N, ...)`.
        """
        states = self.checked_states(states)
        seats = states["player"].astype(np.int64) if seat is None else self.checked_seats(seat, len(states))
        wrong_rows = np.flatnonzero(seats >= states["players"])
        if len(wrong_rows):
            row = wrong_rows[0]
            raise UserError(f"row {row} has {states['players'][row]} players, and so no seat {seats[row]}")
        observations = np.empty((len(states), *self.observation_shape), np.int8)
        self.compiled.observe(states, seats, observations)
        return observations

    def reveal(self, states: np.ndarray) -> np.ndarray:
        """Return each whole state as an array, hidden parts included, as an environment's `state()` does.

        Args:
            states: The states, `(N,)`.

        Returns:
            An int8 array of shape `(N, ...)`.
        """
        states = self.checked_states(states)
        out = np.empty((len(states), *self.state_high.shape), np.int8)
        self.compiled.reveal(states, out)
        return out

    def key(self, states: np.ndarray) -> np.ndarray:
        """Hash each position, for transposition tables.

        Args:
            states: The states, `(N,)`.

        Returns:
            Hashes, int64 `(N,)`.
        """
        states = self.checked_states(states)
        keys = np.empty(len(states), np.int64)
        self.compiled.key(states, keys)
        return keys

    def public_key(self, states: np.ndarray) -> np.ndarray:
        """Hash each position, leaving out whatever the seat to move cannot see.

        Args:
            states: The states, `(N,)`.

        Returns:
            Hashes, int64 `(N,)`.
        """
        states = self.checked_states(states)
        keys = np.empty(len(states), np.int64)
        self.compiled.public_key(states, np.empty(self.observation_shape, np.int8), keys)
        return keys

    def player(self, states: np.ndarray) -> np.ndarray:
        """Return the seat to move in each state.

        Args:
            states: The states, `(N,)`.

        Returns:
            Seats, int64 `(N,)`.
        """
        return self.checked_states(states)["player"].astype(np.int64)

    def done(self, states: np.ndarray) -> np.ndarray:
        """Return whether each state's episode has terminated or been truncated.

        Args:
            states: The states, `(N,)`.

        Returns:
            A bool array of shape `(N,)`.
        """
        return self.checked_states(states)["status"] != RUNNING

    def shares(self, states: np.ndarray) -> np.ndarray:
        """Return each seat's share of the win.

        The winners split a total of 1 equally. Where nobody has won, all the seats split it.

        Args:
            states: The states, `(N,)`.

        Returns:
            Shares, float64 `(N, players)`.
        """
        return win_shares(self.checked_states(states), self.players)

    def describe(self, state: Any) -> str:
        """Return one state as text for a player to read.

        Args:
            state: A single state, such as `states[0]`.
        """
        state = self.checked_state(state)
        if self.spec.describe:
            return self.spec.describe(state)
        return f"player_{state.player} sees:\n{self.observe(np.array([state], self.spec.dtype))[0]}"

    def action_name(self, state: Any, action: int) -> str:
        """Return the name that an action has in one state.

        Args:
            state: A single state, such as `states[0]`.
            action: The action's number.
        """
        state = self.checked_state(state)
        action = whole_number("action", action, 0, self.num_actions - 1)
        return self.spec.action_name(state, action) if self.spec.action_name else f"action {action}"

    def position(self, state: Any) -> str:
        """Return one state as a line of text, which `from_position` reads back.

        The line includes hidden information, but not the rolls that are still to come.

        Args:
            state: A single state, such as `states[0]`.
        """
        return (self.spec.notation or AS_BYTES).write(self.checked_state(state))

    def positions(self, states: np.ndarray) -> list[str]:
        """Return a list with a line of text for each state, as `position` writes it.

        Args:
            states: The states, `(N,)`.
        """
        notation = self.spec.notation or AS_BYTES
        return [notation.write(state) for state in self.checked_states(states)]

    def from_position(self, position: str) -> np.ndarray:
        """Read a state from a line of text.

        Args:
            position: A line in the game's notation, as the method `position` writes it.

        Returns:
            States of shape `(1,)`.

        Raises:
            UserError: If the position could not occur under these options, or if the game has variants. The
                message gives the reason.
        """
        if self.has_variants:
            raise UserError("a position needs fixed options: give them without variants")
        line = text("a position", position).strip()
        line = line.removeprefix("\ufeff").strip()  # the byte-order mark of a file that held the line
        states = self.template.copy()
        try:
            require(0 < len(line) <= MAX_LENGTH, "it is empty, or too long")
            (self.spec.notation or AS_BYTES).read(states[0], line)
            return self.checked_states(states)
        except UserError as error:
            raise UserError(f"the position cannot be set up in {self.id}: {error}") from None

    def _no_rewards(self, states: np.ndarray) -> np.ndarray:
        return np.zeros((len(states), self.players), np.float32)

    # Compiled code checks no bounds, so whatever a user hands over passes through one of these.

    def checked_states(self, states: Any) -> np.ndarray:
        if not isinstance(states, np.ndarray) or states.dtype != self.spec.dtype or states.ndim != 1:
            raise UserError(f"states must be a 1-D array of {self.id} states; for one row, use states[i:i+1]")
        for name in ("players", *self.layout.settings):
            if not self.draws.can_have(name, states[name]):
                raise UserError(f"the states come from a game with other options ({name} differs)")
        states = np.require(states, self.spec.dtype, ["C", "W", "E"])
        row = self.compiled.first_invalid(states)
        if row >= 0:
            raise UserError(f"the state in row {row} could not occur in {self.id}: a field is out of range")
        return states

    def checked_state(self, state: Any) -> Any:
        if not isinstance(state, np.void) or state.dtype != self.spec.dtype:
            raise UserError(f"a state is one record of {self.id}, such as states[0], not {brief(state)}")
        return self.checked_states(np.array([state], self.spec.dtype))[0]

    def checked_observations(self, observations: Any) -> np.ndarray:
        array = as_array("observations", observations)
        if array.shape[1:] != self.observation_shape or array.dtype.kind not in "biuf":
            raise UserError(
                f"observations must be a batch of shape (N, {', '.join(map(str, self.observation_shape))}) "
                f"for {self.id} with these options, not {array.shape}. For one, pass observation[None]."
            )
        if array.dtype == np.int8:
            return array if array.flags.carray else array.copy()
        with np.errstate(invalid="ignore"):
            whole = array.astype(np.int8, order="C")
        if array.dtype == bool and self.layout.observation_high.max() > 1:
            raise UserError(
                "observations hold counts, which Booleans have lost: "
                "pass them as they came from the environment"
            )
        if (whole != array).any():
            raise UserError(
                f"observations hold small whole numbers, not {array[whole != array][0]:g}: "
                "pass them as they came from the environment, not scaled or normalised"
            )
        return whole

    def _restored(self, observations: np.ndarray) -> np.ndarray:
        states = np.zeros(len(observations), self.spec.dtype)
        seats = np.zeros(len(observations), np.int64)
        generators = np.zeros(len(observations), np.int64)
        self.compiled.sample(states, self.template, observations, seats, generators)
        return states

    def could_occur(self, observations: np.ndarray) -> bool:
        """Internal: whether checked observations describe valid states, under any options that they show."""
        return self.compiled.first_invalid(self._restored(observations)) < 0

    def as_seen(self, observations: np.ndarray) -> np.ndarray:
        """Internal: a state for each checked observation, with its options and the observer in seat 0."""
        states = self._restored(observations)
        self.check_possible(self.compiled.first_invalid(states) < 0)
        return states

    def players_in(self, observations: np.ndarray) -> np.ndarray:
        return self.as_seen(observations)["players"].astype(np.int64)

    def check_possible(self, possible: Any) -> None:
        if not possible:
            raise UserError(
                f"an observation could not occur in {self.id}. Do not edit observations: "
                "pass them as they came from the environment."
            )

    def checked_masks(self, masks: Any, rows: int) -> np.ndarray:
        array = as_array("action masks", masks)
        if array.shape != (rows, self.num_actions) or array.dtype.kind not in "biuf":
            raise UserError(f"action masks must have shape ({rows}, {self.num_actions}), not {array.shape}")
        if _is_plain(array, np.int8):
            return array
        if array.dtype != bool and ((array != 0) & (array != 1)).any():
            raise UserError("action masks hold 1 for a legal action and 0 for the others, and nothing else")
        return array.astype(np.int8, order="C")

    def checked_seats(self, seat: Any, rows: int) -> np.ndarray:
        is_one_for_all = as_array("seat", seat).ndim == 0
        seats = integers("seat", np.full(rows, seat) if is_one_for_all else seat, rows)
        if ((seats < 0) | (seats >= self.players)).any():
            raise UserError(f"seat must be from 0 to {self.players - 1}, not {brief(seat)}")
        return seats


def _rebuild(env_id: str, options: dict[str, Any]) -> Game:
    return Game(env_id, **options)
