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
    """One game, as a value. Under `vmap`, every field gains a leading dimension."""

    current_player: jax.Array  # int32
    observation: jax.Array  # int8, the view of `current_player`
    legal_action_mask: jax.Array  # bool (A,), all True once the episode is over
    rewards: jax.Array  # float32 (players,), what the last step paid each seat
    terminated: jax.Array
    truncated: jax.Array
    record: jax.Array  # uint8: the bytes of the state, with the hidden tokens and without any dice to come
    _step_count: jax.Array  # the name by which Pgx's wrappers read it

    def replace(self, **changes: Any) -> "JaxState":
        """A copy with other values in some fields."""
        return dataclasses.replace(self, **changes)


class JaxEnv:
    """See `dino_envs.make_jax`. Each method takes one game: use `jax.vmap` for many."""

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
        """A fresh episode, whose deal and first roll are drawn by `key`."""
        return _state_of(self._init(_words_of(key)))

    def step(self, state: JaxState, action: Any, key: jax.Array | None = None) -> JaxState:
        """The state after `action`, and after any roll that follows it, which `key` draws.

        A game without dice needs no key. An illegal action forfeits the episode: its player gets -1, and the
        others share +1. A state whose episode is over stays as it is, with rewards of zero.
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
        """What the seat `player_id` sees of `state`. By default that is the seat to move."""
        seat = state.current_player if player_id is None else player_id
        return self._observe(self._record_of(state), _one_integer("player_id", seat))[0]

    def resample(self, state: JaxState, key: jax.Array) -> JaxState:
        """A state that the seat to move cannot tell from `state`. `key` draws all that the seat cannot see.

        Start a search from this, since one that starts from the true state finds the hidden tokens.
        """
        return state.replace(record=self._resample(self._record_of(state), _words_of(key))[0])

    def from_numpy(self, states: np.ndarray) -> JaxState:
        """A batch of JAX states from `states` of `dino_envs.game`, (N,), that do not wait for chance."""
        states = self.game.checked_states(states)
        if states["chance"][~self.game.done(states)].any():
            raise UserError("a state waits for chance: call game.roll first")
        records = states.view(np.uint8).reshape(len(states), self.game.template.nbytes)
        return jax.vmap(lambda record: _state_of(self._show(record)))(records)

    def to_numpy(self, state: JaxState) -> np.ndarray:
        """The games of `state`, one or a batch, as states (N,) for `dino_envs.game`. Not under `jit`."""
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
        _step_count=jnp.int32(0),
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
