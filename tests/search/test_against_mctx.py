"""Our Gumbel search gives mctx's very numbers wherever the two are meant to agree."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import DOMINANCE, random_steps

import dino_envs
from dino_envs.search import gumbel

OPTIONS = {"size": 5, "match": False}
ROOTS, CANDIDATES = 64, 8
# A random linear network. Its last output is the mover's value, from -1 to 1.
WEIGHTS = np.random.default_rng(0).normal(0, 0.3, (125, 26)).astype(np.float32)


def network(observations, library):
    outputs = observations.reshape(len(observations), -1).astype(library.float32) @ WEIGHTS
    return outputs[:, :-1], library.tanh(outputs[:, -1] / 3)


def as_shares(observations, players):
    logits, values = network(observations, np)
    return logits, np.stack([1 + values, 1 - values, 0 * values, 0 * values], axis=1) / 2


def mctx_search(env, states, simulations, scaling):
    import mctx  # only the slow tests install it

    def expand(parameters, key, actions, before):
        after = jax.vmap(env.step)(before, actions)
        logits, values = network(after.observation, jnp)
        sign = jnp.where(after.current_player == before.current_player, 1.0, -1.0)
        output = mctx.RecurrentFnOutput(
            reward=after.rewards[jnp.arange(ROOTS), before.current_player],
            discount=sign * ~after.terminated,
            prior_logits=jnp.where(after.legal_action_mask, logits, -1e9),
            value=values * ~after.terminated,
        )
        return output, after

    def transform(tree, node):
        # A value from -1 to 1 moves twice as far as a share does, unless both are rescaled.
        scale = scaling.value_scale if scaling.rescales else scaling.value_scale / 2
        return mctx.qtransform_completed_by_mix_value(
            tree, node, value_scale=scale, rescale_values=scaling.rescales
        )

    root = mctx.RootFnOutput(
        **dict(zip(["prior_logits", "value"], network(states.observation, jnp))), embedding=states
    )
    return mctx.gumbel_muzero_policy(
        None, jax.random.key(0), root, expand, simulations, ~states.legal_action_mask,
        qtransform=transform, max_num_considered_actions=CANDIDATES, gumbel_scale=0,
    )  # fmt: skip


def has_a_transposition(tree, row):
    """Two ways to one position share a node in our search, and not in mctx's."""
    nodes = jax.device_get(tree.embeddings)
    running = nodes.observation[row][~nodes.terminated[row]]
    return len(np.unique(running, axis=0)) < len(running)


@pytest.mark.slow
@pytest.mark.parametrize("scaling", [gumbel.AS_IN_MCTX, gumbel.PLAIN_SHARES])
@pytest.mark.parametrize("moves", [2, 5, 13])
def test_visits_actions_and_policies_equal_mctxs(scaling, moves):
    env, batch = dino_envs.make_jax(DOMINANCE, **OPTIONS), dino_envs.make_batch(DOMINANCE, ROOTS, **OPTIONS)
    for _ in random_steps(batch, moves):
        pass
    t = batch.current()
    roots = gumbel.Roots(t.observation, t.action_mask, np.arange(ROOTS), np.zeros(t.action_mask.shape))
    ours = gumbel.search(env.game, as_shares, roots, 32, CANDIDATES, scaling=scaling)
    theirs = mctx_search(env, env.from_numpy(batch.live.states), 32, scaling)

    rows = [row for row in range(ROOTS) if not has_a_transposition(theirs.search_tree, row)]
    assert len(rows) >= 16
    assert np.array_equal(ours.visits[rows], np.array(theirs.search_tree.summary().visit_counts)[rows])
    assert np.array_equal(ours.actions[rows], np.array(theirs.action)[rows])
    assert ours.policies[rows] == pytest.approx(np.array(theirs.action_weights)[rows], abs=1e-3)
