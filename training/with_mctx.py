"""JAX: mctx's Gumbel search on Dominance, with random playouts as its values, then a tournament."""

import jax
import jax.numpy as jnp
import mctx
import numpy as np

import dino_envs

OPTIONS = {"size": 5, "match": False, "opening": 3}
SIMULATIONS, ROWS = 64, 32
env = dino_envs.make_jax("dominance-v0", **OPTIONS)


def uniform_logits(state: dino_envs.JaxState) -> jax.Array:
    return jnp.where(state.legal_action_mask, 0.0, -1e9)


def playout_value(state: dino_envs.JaxState, key: jax.Array) -> jax.Array:
    """What random play from here pays the seat that is to move. A value network would go here."""

    def move(carried: tuple) -> tuple:
        now, total, key = carried
        key, action_key, dice_key = jax.random.split(key, 3)
        now = env.step(now, jax.random.categorical(action_key, uniform_logits(now)), dice_key)
        return now, total + now.rewards[state.current_player], key

    def is_running(carried: tuple) -> jax.Array:
        return ~(carried[0].terminated | carried[0].truncated)

    return jax.lax.while_loop(is_running, move, (state, 0.0, key))[1]


def expand(before: dino_envs.JaxState, action: jax.Array, key: jax.Array) -> tuple:
    dice_key, playout_key = jax.random.split(key)
    after = env.step(before, action, dice_key)
    # A player often moves several times in a row, so the sign flips only when the mover changes.
    sign = jnp.where(after.current_player == before.current_player, 1.0, -1.0)
    output = mctx.RecurrentFnOutput(
        reward=after.rewards[before.current_player],
        discount=jnp.where(after.terminated | after.truncated, 0.0, sign),
        prior_logits=uniform_logits(after),
        value=playout_value(after, playout_key),
    )
    return output, after


@jax.jit
def search(states: dino_envs.JaxState, key: jax.Array) -> jax.Array:
    def expand_all(_: None, key: jax.Array, actions: jax.Array, states: dino_envs.JaxState) -> tuple:
        return jax.vmap(expand)(states, actions, jax.random.split(key, ROWS))

    root = mctx.RootFnOutput(prior_logits=uniform_logits(states), value=jnp.zeros(ROWS), embedding=states)
    return mctx.gumbel_muzero_policy(
        None, key, root, expand_all, SIMULATIONS, ~states.legal_action_mask
    ).action


class MctxAgent:
    name = "mctx"

    def act(self, observation: np.ndarray, action_mask: np.ndarray, context: dino_envs.Context) -> np.ndarray:
        actions = []
        for first in range(0, len(observation), ROWS):
            rows = np.arange(first, first + ROWS) % len(observation)  # always ROWS, so that JAX compiles once
            seed = int(context.key[first]) % 2**31
            states = env.from_numpy(env.game.sample(observation[rows], seed))
            actions.append(search(states, jax.random.key(seed)))
        return np.concatenate(actions)[: len(observation)]


print(
    dino_envs.tournament("dominance-v0", [MctxAgent(), "random"], 64, out="mctx_tournament.json", **OPTIONS)
)
