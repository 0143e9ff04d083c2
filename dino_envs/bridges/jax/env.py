"""A game as pure functions of a state, as Pgx's environments are."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from dino_envs.bridges.jax.ffi import HostCall
from dino_envs.bridges.jax.host import Host
from dino_envs.common.errors import UserError, brief
from dino_envs.engine.contract import TERMINATED, TRUNCATED
from dino_envs.engine.game import Game


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class JaxState:
    """The state of one game of a `JaxEnv`, as an immutable pytree.

    Under `vmap`, every field gains a leading dimension.

    Attributes:
        current_player: The seat to move, an int32 scalar.
        observation: What `current_player` sees, int8 in the game's observation shape.
        legal_action_mask: The legal actions, bool `(A,)`. It is all true once the episode is over.
        rewards: What the last step paid each seat, float32 `(players,)`.
        terminated: Whether the episode has terminated, a bool scalar.
        truncated: Whether the episode was truncated, a bool scalar.
        record: The bytes of the game's state, as a uint8 vector. They include hidden tokens, but not the
            rolls that are still to come.
    """

    current_player: jax.Array
    observation: jax.Array
    legal_action_mask: jax.Array
    rewards: jax.Array
    terminated: jax.Array
    truncated: jax.Array
    record: jax.Array
    _step_count: jax.Array  # the name by which Pgx's wrappers read it

    def replace(self, **changes: Any) -> "JaxState":
        """Return a copy of the state with some fields changed.

        Args:
            **changes: The new values, by field name.
        """
        return dataclasses.replace(self, **changes)


class JaxEnv:
    """A game as pure functions of a `JaxState`, in the style of Pgx, as `dino_envs.make_jax` returns it.

    `init`, `step`, `observe` and `resample` each handle one game. Use `jax.vmap` for a batch.

    Attributes:
        id: The game's versioned id.
        num_actions: The number of actions, A.
        num_players: The number of seats.
        observation_shape: The shape of one observation.
        game: The rules, as a `Game`.
    """

    def __init__(self, game: Game) -> None:
        self.game, self.id = game, game.id
        self.num_actions, self.num_players = game.num_actions, game.players
        self.observation_shape = game.observation_shape
        host, shaped = Host(game), jax.ShapeDtypeStruct
        record, observation = (
            shaped((game.template.nbytes,), jnp.uint8),
            shaped(game.observation_shape, jnp.int8),
        )
        number = shaped((), jnp.int32)
        mask, rewards = shaped((game.num_actions,), jnp.bool_), shaped((game.players,), jnp.float32)
        outputs = [record, number, number, observation, mask, rewards]
        self._init = jax.jit(HostCall(host.init, outputs))
        self._step = jax.jit(HostCall(host.step, outputs))
        self._show = jax.jit(HostCall(host.show, outputs))
        self._resample = jax.jit(HostCall(host.resample, [record]))
        self._observe = jax.jit(HostCall(host.observe, [observation]))

    def __reduce__(self) -> tuple[Any, ...]:
        return JaxEnv, (self.game,)

    def init(self, key: jax.Array) -> JaxState:
        """Start an episode.

        Args:
            key: A JAX random key, which draws the deal and any first roll.

        Returns:
            The first `JaxState`.
        """
        return _state_of(self._init(_words_of(key)))

    def step(self, state: JaxState, action: Any, key: jax.Array | None = None) -> JaxState:
        """Play an action, and any roll that follows it.

        An illegal action forfeits the episode: the offender gets -1, and the other seats share +1. A state
        whose episode is over stays as it is, with rewards of zero.

        Args:
            state: The current state.
            action: The action of `state.current_player`, an integer scalar.
            key: A JAX random key, which draws the roll. A game without dice needs no key.

        Returns:
            The next `JaxState`.
        """
        if key is None and self.game.spec.resolve is not None:
            raise UserError(f"{self.id} has dice: call step(state, action, key)")
        words = jnp.zeros(2, jnp.uint32) if key is None else _words_of(key)
        record, action = self._record_of(state), _one_integer("action", action)
        is_over = jnp.asarray(state.terminated | state.truncated, jnp.bool_)
        after = _state_of(self._step(record, action, is_over, words))
        return after.replace(
            terminated=after.terminated | state.terminated,
            truncated=after.truncated | state.truncated,
            _step_count=state._step_count + ~is_over,
        )

    def observe(self, state: JaxState, player_id: Any = None) -> jax.Array:
        """Return what a seat sees, as int8 in the game's observation shape.

        Args:
            state: The current state.
            player_id: The observer's seat. The default is the seat to move.
        """
        seat = state.current_player if player_id is None else player_id
        return self._observe(self._record_of(state), _one_integer("player_id", seat))[0]

    def resample(self, state: JaxState, key: jax.Array) -> JaxState:
        """Draw anew everything that the seat to move cannot see.

        Start a search from the result. A search that starts from the true state would find the hidden tokens.

        Args:
            state: The current state.
            key: A JAX random key, which draws the hidden information.

        Returns:
            A `JaxState` that looks the same as `state` to the seat to move.
        """
        return state.replace(record=self._resample(self._record_of(state), _words_of(key))[0])

    def from_numpy(self, states: np.ndarray) -> JaxState:
        """Convert the NumPy states of a `Game` to JAX.

        Args:
            states: The states, `(N,)`. None of them may wait for chance, so call `Game.roll` first.

        Returns:
            A `JaxState` whose fields have a leading dimension of N.
        """
        states = self.game.checked_states(states)
        if states["chance"][~self.game.done(states)].any():
            raise UserError("a state waits for chance: call game.roll first")
        records = states.view(np.uint8).reshape(len(states), self.game.template.nbytes)
        return jax.vmap(lambda record: _state_of(self._show(record)))(records)

    def to_numpy(self, state: JaxState) -> np.ndarray:
        """Convert a JAX state to the NumPy states of a `Game`. This does not work under `jit`.

        Args:
            state: One game's state, or a batch of states.

        Returns:
            States of shape `(N,)`, where N is 1 for a single game.
        """
        return self.game.checked_states(np.array(state.record).reshape(-1).view(self.game.spec.dtype))

    def _record_of(self, state: JaxState) -> jax.Array:
        """The host trusts the shapes and types of all that it is given."""
        if not isinstance(state, JaxState):
            raise UserError(f"state must come from init or step, not {brief(state)}")
        if state.record.shape != (self.game.template.nbytes,) or jnp.shape(
            state.terminated | state.truncated
        ):
            raise UserError(f"state must be one game of {self.id}. For a batch, use jax.vmap.")
        return state.record.astype(jnp.uint8)


def _state_of(outputs: Sequence[jax.Array]) -> JaxState:
    record, player, status, observation, mask, rewards = outputs
    return JaxState(
        current_player=player,
        observation=observation,
        legal_action_mask=mask,
        rewards=rewards,
        terminated=status == TERMINATED,
        truncated=status == TRUNCATED,
        record=record,
        _step_count=jnp.zeros_like(player),
    )


def _words_of(key: Any) -> jax.Array:
    """The last 64 bits of one of JAX's random keys, of the old kind or the new."""
    try:
        words = jax.random.key_data(key)
    except (TypeError, ValueError):
        raise UserError(f"key must come from jax.random.key, not {brief(key)}") from None
    if words.ndim != 1:
        raise UserError("key must be one key. For a batch, use jax.vmap.")
    return words[-2:]


def _one_integer(what: str, value: Any) -> jax.Array:
    is_number = isinstance(value, int | np.generic | np.ndarray | jax.Array)
    if not is_number or not jnp.issubdtype(jnp.result_type(value), jnp.integer) or jnp.shape(value):
        raise UserError(f"{what} must be one integer, not {brief(value)}. For a batch, use jax.vmap.")
    return jnp.asarray(value, jnp.int32)
