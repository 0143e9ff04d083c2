"""Properties that hold for every game under any options."""

import numpy as np
import pytest
from hypothesis import given
from support import DOMINANCE, GIGANTOSAURUS, any_game, random_steps, seeds

import dino_envs


def varied_states(env_id, options, seed):
    batch = dino_envs.make_batch(env_id, 6, **options)
    return batch.game, np.concatenate([batch.get_state().states for _ in random_steps(batch, 80, seed)])


@given(any_game, seeds)
def test_the_batch_and_the_aec_environment_agree(game, seed):
    env_id, options = game
    env, batch = dino_envs.make(env_id, **options), dino_envs.make_batch(env_id, 1, **options)
    env.reset(seed=seed)
    t, generator = batch.reset(seed=seed), np.random.default_rng(seed)
    for _ in range(150):
        assert env.agent_selection == f"player_{t.player[0]}"
        assert np.array_equal(env.state(), batch.state()[0])
        assert np.array_equal(env.last()[0]["observation"], t.observation[0])
        for seat, agent in enumerate(env.agents):
            seen = env.observe(agent)
            assert env.observation_space(agent).contains(seen)
            assert np.array_equal(seen["observation"], batch.observe(seat)[0])
            assert np.array_equal(seen["action_mask"], t.action_mask[0] * (seat == t.player[0]))
        action = generator.choice(np.flatnonzero(t.action_mask[0]))
        env.step(action)
        t = batch.step([action])
        assert list(env.rewards.values()) == pytest.approx(t.rewards[0], abs=1e-6)
        assert (all(env.terminations.values()), all(env.truncations.values())) == (
            t.terminated[0],
            t.truncated[0],
        )
        if t.done[0]:
            assert np.array_equal(
                [env.observe(agent)["observation"] for agent in env.agents], t.final_observation[0]
            )
            assert env.state_space.contains(env.state())
            env.reset()


@given(any_game, seeds)
def test_observations_are_sealed(game, seed):
    """States that differ in all that a seat cannot see look the same to it, whether or not it is to move."""
    rules, states = varied_states(*game, seed)
    for seat in range(rules.players):
        seen = rules.observe(states, seat)
        other = rules.sample(seen, seed, seat)
        assert np.array_equal(rules.observe(other, seat), seen)
        assert np.array_equal(rules.legal_actions(other), rules.legal_actions(states))
    mover = rules.sample(rules.observe(states), seed, rules.player(states))
    assert np.array_equal(rules.public_key(mover), rules.public_key(states))


def test_sampling_really_changes_the_hidden_tokens_and_keeps_their_numbers():
    rules, states = varied_states(GIGANTOSAURUS, {"players": 3, "advanced": True}, 0)
    other = rules.sample(rules.observe(states, 0), seed=1)
    assert (rules.key(other) != rules.key(states)).mean() > 0.95
    counts = [rules.reveal(each)[:, :, :16].reshape(len(each), -1, 8).sum(axis=1) for each in (states, other)]
    assert np.array_equal(*counts)


@given(any_game, seeds)
def test_observations_are_complete(game, seed):
    """A state rebuilt from the mover's observation, given the true hidden tokens, has the same future."""
    env_id, options = game
    rules, states = varied_states(
        env_id, options | ({"max_turns": 2000} if env_id == GIGANTOSAURUS else {}), seed
    )
    seats = rules.player(states)
    rebuilt = rules.sample(rules.observe(states), seed, seats)
    left_out = ("opening_bits",) if env_id == DOMINANCE else ("items", "books", "bullies")
    for name in left_out:
        rebuilt[name] = states[name]
    agent = dino_envs.make_agent("random", env_id, seed, **rules.options)
    for step in range(40):
        actions = agent.act(rules.observe(states), rules.legal_actions(states))
        (states, rewards), (rebuilt, same_rewards) = rules.step(states, actions), rules.step(rebuilt, actions)
        states, rebuilt = rules.roll(states, step)[0], rules.roll(rebuilt, step)[0]
        assert np.array_equal(rewards, same_rewards)
        assert np.array_equal(rules.observe(states, seats), rules.observe(rebuilt, seats))


@given(any_game, seeds)
def test_symmetries_commute_with_moves(game, seed):
    rules, states = varied_states(*game, seed)
    symmetries, generator = rules.symmetries, np.random.default_rng(seed)
    chosen = generator.integers(len(symmetries.actions), size=len(states))
    turned = rules.sample(symmetries.of_observations(rules.observe(states), chosen), seed)
    masks = rules.legal_actions(turned)
    assert np.array_equal(masks, symmetries.of_actions(rules.legal_actions(states), chosen))
    if game[0] == DOMINANCE:
        actions = (masks * generator.uniform(1, 2, masks.shape)).argmax(axis=1)
        after, turned = (
            rules.step(states, symmetries.actions[chosen, actions])[0],
            rules.step(turned, actions)[0],
        )
        same_game = after["games_left"] == states["games_left"]
        expected = symmetries.of_observations(rules.observe(after, rules.player(states)), chosen)
        assert np.array_equal(rules.observe(turned, 0)[same_game], expected[same_game])


@given(any_game, seeds)
def test_outcome_rewards_come_once_and_sum_to_zero(game, seed):
    env_id, options = game
    for t in random_steps(dino_envs.make_batch(env_id, 8, **options | {"reward": "outcome"}), 300, seed):
        assert not t.rewards[~t.terminated].any()
        assert t.rewards.sum(axis=1) == pytest.approx(0, abs=1e-6)
