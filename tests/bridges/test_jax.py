"""The games as JAX functions, checked against the batch."""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from support import DOMINANCE, GAMES, GIGANTOSAURUS, any_game, seeds

import dino_envs
from dino_envs.bridges.jax.ffi import HostCall


def keys(count, seed=0):
    return jax.random.split(jax.random.key(seed), count)


def first_legal(state):
    return state.legal_action_mask.argmax(axis=-1)


@settings(max_examples=8)
@given(any_game, seeds)
def test_it_plays_the_batchs_episode_with_a_key_that_rolls_alike(game, seed):
    env_id, options = game
    env, batch = (
        dino_envs.make_jax(env_id, **options),
        dino_envs.make_batch(env_id, 1, autoreset=False, **options),
    )
    t, random = batch.reset(seed), np.random.default_rng(seed)
    state, many_keys = jax.tree.map(lambda field: field[0], env.from_numpy(batch.live.states)), keys(64)
    step_with_each_key = jax.jit(jax.vmap(env.step, (None, None, 0)))
    for _ in range(100):
        assert np.array_equal(state.observation, t.observation[0]) and state.current_player == t.player[0]
        assert (state.terminated, state.truncated) == (t.terminated[0], t.truncated[0])
        assert np.array_equal(state.rewards, t.rewards[0])
        if t.done[0]:
            break
        assert np.array_equal(state.legal_action_mask, t.action_mask[0])
        action = random.choice(np.flatnonzero(t.action_mask[0]))
        t, branches = batch.step([action]), jax.device_get(step_with_each_key(state, action, many_keys))
        alike = np.flatnonzero((branches.record == batch.live.states.view(np.uint8)).all(axis=1))[0]
        state = jax.tree.map(lambda field, row=alike: field[row], branches)


@pytest.mark.parametrize("env_id", GAMES)
@pytest.mark.slow
def test_scan_and_nested_vmap_give_what_single_steps_do(env_id):
    env = dino_envs.make_jax(env_id, players=3)

    def step(state, key):
        state = env.step(state, jax.random.categorical(key, jnp.log(state.legal_action_mask)), key)
        return state, state.rewards

    def play(key):
        return jax.lax.scan(step, env.init(key), jax.random.split(key, 30))[0]

    together = jax.jit(jax.vmap(jax.vmap(play)))(keys(6).reshape(2, 3))
    alone = env.init(keys(6)[4])
    for key in jax.random.split(keys(6)[4], 30):
        alone, _ = step(alone, key)
    assert jax.tree.all(jax.tree.map(lambda many, one: np.array_equal(many[1, 1], one), together, alone))
    assert np.array_equal(env.observe(alone, 2), env.game.observe(env.to_numpy(alone), 2)[0])
    assert np.array_equal(env.observe(alone), alone.observation)


def test_keys_of_neighbouring_seeds_deal_and_roll_fairly():
    env = dino_envs.make_jax(GIGANTOSAURUS)
    old_keys = jax.vmap(jax.random.PRNGKey)(jnp.arange(6000))
    dealt = jax.vmap(env.init)(old_keys)
    rolled = jax.vmap(env.step)(dealt, jnp.zeros(6000, int), old_keys)
    first_rolls, second_rolls = (env.to_numpy(state)["roll"] for state in (dealt, rolled))
    assert np.bincount(3 * first_rolls + second_rolls) / 6000 == pytest.approx([1 / 9] * 9, abs=0.015)
    assert len(np.unique(env.to_numpy(dealt)["items"], axis=0)) == 6000


@pytest.mark.parametrize("action", [0, -1, 49, 2**30])
def test_an_illegal_action_forfeits_and_an_ended_state_stays(action):
    env = dino_envs.make_jax(DOMINANCE, players=3)
    ended = env.step(env.step(env.init(keys(1)[0]), 0), action)
    assert ended.terminated and ended.rewards.tolist() == [-1, 0.5, 0.5] and ended.legal_action_mask.all()
    later = env.step(ended, 5)
    assert later.terminated and not later.rewards.any() and np.array_equal(later.record, ended.record)


def test_a_state_that_a_wrapper_has_truncated_does_not_move():
    env = dino_envs.make_jax(DOMINANCE)
    stopped = env.init(keys(1)[0]).replace(truncated=jnp.bool_(True))
    later = env.step(stopped, 5)
    assert later.truncated and not later.terminated and np.array_equal(later.record, stopped.record)


def test_resampling_changes_only_what_the_mover_cannot_see():
    env = dino_envs.make_jax(GIGANTOSAURUS, die="any", players="any")
    states = jax.vmap(env.init)(keys(50))
    states = jax.vmap(env.step)(states, first_legal(states), keys(50, 1))
    sampled = jax.vmap(env.resample)(states, keys(50, 2))
    assert np.array_equal(jax.vmap(env.observe)(sampled), states.observation)
    assert (env.to_numpy(sampled)["bullies"] != env.to_numpy(states)["bullies"]).all()
    assert set(env.to_numpy(states)["players"]) == {2, 3, 4}


def test_the_way_for_a_gpu_gives_the_same_states(monkeypatch):
    def played():
        env = dino_envs.make_jax(GIGANTOSAURUS)
        states = jax.vmap(env.init)(keys(5))
        return jax.vmap(env.step)(states, first_legal(states), keys(5, 1))

    in_place = played()
    monkeypatch.setattr(HostCall, "in_place", HostCall.with_copies)
    assert jax.tree.all(jax.tree.map(np.array_equal, in_place, played()))


def test_misuse_is_named_and_corrupts_nothing():
    env, key = dino_envs.make_jax(GIGANTOSAURUS), keys(1)[0]
    state, several = env.init(key), jax.vmap(env.init)(keys(2))
    for call, cause in [
        (lambda: env.step(state, 0), "has dice"),
        (lambda: env.step(state, 0.5, key), "one integer"),
        (lambda: env.step(state, True, key), "one integer"),
        (lambda: env.step(several, 0, key), "use jax.vmap"),
        (lambda: env.init(3), "jax.random.key"),
        (lambda: env.init(keys(2)), "use jax.vmap"),
    ]:
        with pytest.raises(dino_envs.UserError, match=cause):
            call()
    with pytest.raises(Exception, match="a seat at the table"):
        env.observe(state, 2).block_until_ready()
    with pytest.raises(Exception, match="other options"):
        env.step(state.replace(record=state.record * 0), 0, key).record.block_until_ready()


ON_TWO_DEVICES = """
import jax, jax.numpy as jnp, dino_envs
env = dino_envs.make_jax("dominance-v0", opening=3)
mesh, split = jax.make_mesh((2,), ("games",), (jax.sharding.AxisType.Auto,)), jax.P("games")

def tiles(keys, steps=3):
    step = lambda state, _: (jax.vmap(env.step)(state, state.legal_action_mask.argmax(axis=1)), None)
    return jax.lax.scan(step, jax.vmap(env.init)(keys), length=steps)[0].observation.sum(axis=0)

keys = jax.random.split(jax.random.key(0), 8)
gradient = jax.grad(lambda weights, keys: (weights * tiles(keys)).sum())
spread = jax.shard_map(gradient, mesh=mesh, in_specs=(jax.P(), split), out_specs=jax.P())
weights = jnp.ones(env.observation_shape)
assert (jax.jit(spread)(weights, keys) == gradient(weights, keys)).all()
jax.jit(lambda keys: tiles(keys, 20_000))(keys)  # its result is dropped, and it is still running at the end
"""


@pytest.mark.slow
def test_a_script_that_spreads_games_over_devices_is_right_and_exits():
    flags = {"XLA_FLAGS": "--xla_force_host_platform_device_count=2"}
    assert (
        subprocess.run([sys.executable, "-c", ON_TWO_DEVICES], env=os.environ | flags, timeout=200).returncode
        == 0
    )
