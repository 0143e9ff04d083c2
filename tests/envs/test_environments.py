"""The AEC environment, the batch and the public rules."""

import copy
import hashlib
import pickle
import warnings

import numba
import numpy as np
import pettingzoo
import pytest
from pettingzoo.test import api_test, seed_test
from support import DOMINANCE, GAMES, GIGANTOSAURUS, VARIANTS, legal, random_steps

import dino_envs


@pytest.mark.filterwarnings("ignore::UserWarning:pettingzoo")
@pytest.mark.parametrize(("env_id", "options"), VARIANTS, ids=str)
def test_pettingzoo_accepts_every_variant(env_id, options):
    api_test(pettingzoo.make("aec", f"dino/{env_id}", **options), num_cycles=300)
    seed_test(lambda: dino_envs.make(env_id, **options), num_cycles=100)


@pytest.mark.parametrize("env_id", GAMES)
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_copies_keep_the_position_and_the_generator(env_id, duplicate):
    def future(env):
        states = []
        for _ in range(60):
            env.reset() if not legal(env) else env.step(legal(env)[-1])
            states.append(env.state())
        return states

    env = dino_envs.make(env_id, **({"opening": 2} if env_id == DOMINANCE else {}))
    env.reset(seed=3)
    future(env)
    twin = duplicate(env)
    assert np.array_equal(future(twin), future(env))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"players": 5}, "'players' should be less than or equal to 4, not 5"),
        ({"size": 4}, "'size' should be greater than or equal to 5"),
        ({"plyers": 2}, "unknown key 'plyers'. Did you mean 'players'"),
        ({"players": True}, "integer"),
        ({"players": "2"}, "integer"),
        ({"match": 2}, "boolean"),
        ({"render_mode": "rgb"}, "rgb_array"),
        ({"on_illegal": "ignore"}, "forfeit"),
    ],
)
def test_bad_options_name_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        dino_envs.make(DOMINANCE, **options)


@pytest.mark.parametrize(
    "options", [{"die": (1,) * 6}, {"die": (0,) * 6}, {"die": (0, 1)}, {"bullies": 5}, {"lair": 0}]
)
def test_bad_gigantosaurus_options_name_the_key(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        dino_envs.make(GIGANTOSAURUS, **options)


def test_names_take_any_case_and_options_take_numpy_values():
    assert dino_envs.make("Dominance-V0", players=np.int64(3), match=np.False_).max_num_agents == 3
    with pytest.raises(ValueError, match="Did you mean 'dominance-v0'"):
        dino_envs.make("dominanse")


@pytest.mark.parametrize("action", [-1, 49, 1.0, "3", None, True, [1, 2]])
def test_an_action_outside_the_space_raises_and_changes_nothing(action):
    env = dino_envs.make(DOMINANCE)
    env.reset()
    with pytest.raises(ValueError, match="integer from 0 to 48"):
        env.step(action)
    assert len(legal(env)) == 49


@pytest.mark.parametrize("reward", ["outcome", "points"])
def test_a_masked_action_forfeits(reward):
    env = dino_envs.make(DOMINANCE, players=3, reward=reward)
    env.reset()
    env.step(0)
    with pytest.warns(UserWarning, match="forfeits") as caught:
        env.step(0)
    assert len(caught) == 1
    assert list(env.rewards.values()) == [-1, 0.5, 0.5]
    assert all(env.terminations.values())


@pytest.mark.parametrize("actions", [[1, 0], [1, 49], [1, -1], [1.0, 2.0], [1], [[1, 2]], [True, True]])
def test_a_bad_action_in_a_batch_moves_no_row(actions):
    batch = dino_envs.make_batch(DOMINANCE, 2)
    batch.reset()
    batch.step([0, 0])
    before = batch.state()
    with pytest.raises(ValueError, match="action"):
        batch.step(actions)
    assert np.array_equal(batch.state(), before)


def test_a_batch_can_forfeit_instead():
    batch = dino_envs.make_batch(DOMINANCE, 2, on_illegal="forfeit")
    batch.reset()
    batch.step([0, 0])
    with pytest.warns(UserWarning, match="forfeits"):
        t = batch.step([1, 0])
    assert (t.rewards.tolist(), t.terminated.tolist(), t.episode.tolist()) == (
        [[0, 0], [-1, 1]],
        [False, True],
        [0, 3],
    )


@pytest.mark.parametrize(
    ("env_id", "options"), [(DOMINANCE, {"opening": 3}), (GIGANTOSAURUS, {"max_turns": 9})]
)
def test_an_episode_is_the_same_in_any_batch(env_id, options):
    def episodes(size):
        batch, seen = dino_envs.make_batch(env_id, size, **options), {}
        t = batch.reset(seed=5)
        while t.episode.min() < 12:
            for episode, state in zip(t.episode, batch.state()):
                seen.setdefault(episode, []).append(state.tobytes())
            t = batch.step(t.action_mask.argmax(axis=1))
        return [seen[episode] for episode in range(12)]

    assert episodes(1) == episodes(5)
    assert len({tuple(episode) for episode in episodes(5)}) == 12


def test_returned_arrays_outlive_later_steps():
    batch = dino_envs.make_batch(GIGANTOSAURUS, 8, max_turns=5)
    kept = [(t, copy.deepcopy(t)) for t in random_steps(batch, 30)]
    for t, original in kept:
        for name in (
            "observation",
            "action_mask",
            "player",
            "episode",
            "rewards",
            "truncated",
            "final_observation",
        ):
            assert np.array_equal(getattr(t, name), getattr(original, name))


def test_without_autoreset_ended_rows_wait_to_be_reset():
    batch = dino_envs.make_batch(GIGANTOSAURUS, 3, autoreset=False, max_turns=1)
    batch.reset(seed=0)
    assert batch.step([0, 0, 0]).truncated.all()
    t = batch.step([7, 7, 7])
    assert not t.done.any() and not t.action_mask.any()
    t = batch.reset(rows=[False, True, False])
    assert (t.episode.tolist(), t.action_mask.any(axis=1).tolist()) == ([0, 4, 2], [False, True, False])


def test_set_state_brings_back_the_dice_too():
    batch = dino_envs.make_batch(GIGANTOSAURUS, 4)
    batch.reset(seed=0)
    saved = pickle.loads(pickle.dumps(batch.get_state()))
    first = [batch.step([0] * 4).observation for _ in range(10)]
    batch.set_state(saved)
    assert np.array_equal([batch.step([0] * 4).observation for _ in range(10)], first)
    with pytest.raises(ValueError, match="unlike this batch"):
        dino_envs.make_batch(GIGANTOSAURUS, 4, players=3).set_state(saved)


@pytest.mark.parametrize(
    ("num_envs", "message"), [(0, "at least 1"), (10**9, "at most 4,194,304, .*: each game"), (2.5, "whole")]
)
def test_the_size_of_a_batch_is_checked(num_envs, message):
    with pytest.raises(ValueError, match=message):
        dino_envs.make_batch(DOMINANCE, num_envs)


def test_use_before_reset_says_so():
    for call in (
        lambda: dino_envs.make(DOMINANCE).step(0),
        lambda: dino_envs.make_batch(DOMINANCE, 1).step([0]),
    ):
        with pytest.raises(ValueError, match="reset"):
            call()


def test_the_rules_offer_chance_as_an_input():
    game = dino_envs.game(GIGANTOSAURUS)
    start = game.initial(6, seed=0)
    waiting, _ = game.step(start, [0] * 6)
    assert not start["chance"].any() and not game.legal_actions(waiting).any()
    assert game.chance_outcomes(waiting) == pytest.approx(np.full((6, 6), 1 / 6))
    assert game.resolve(waiting, range(6))[0]["roll"].tolist() == [0, 0, 1, 1, 2, 2]
    for call in (
        lambda: game.step(waiting, [0] * 6),
        lambda: game.resolve(waiting, [6] * 6),
        lambda: game.step(start, [9] * 6),
    ):
        with pytest.raises(ValueError, match="chance|outcomes|illegal"):
            call()


def test_keys_find_transpositions():
    game = dino_envs.game(DOMINANCE)
    states = game.step(game.step(game.initial(3), [0, 1, 0])[0], [1, 0, 2])[0]
    first, swapped, other = game.key(states)
    assert first == swapped != other


def test_states_of_other_options_are_refused():
    with pytest.raises(ValueError, match="other options"):
        dino_envs.game(DOMINANCE, size=5).observe(dino_envs.game(DOMINANCE, size=12).initial())


@pytest.mark.slow
def test_the_rules_can_be_called_from_numba():
    game = dino_envs.game(DOMINANCE, match=False)
    step, legal_actions = game.compiled.step, game.compiled.legal_actions

    @numba.njit
    def play_first_cells(states, masks, rewards):
        while states[0].status == 0:
            legal_actions(states, masks)
            step(states, masks.argmax(axis=1), False, rewards)

    rewards = np.zeros((1, 2), np.float32)
    play_first_cells(game.initial(), np.zeros((1, 49), np.int8), rewards)
    assert sorted(rewards[0]) == [-1, 1]


def test_a_seat_is_paid_all_that_it_received_since_its_last_action():
    env = dino_envs.make(DOMINANCE, players=3, reward="points")
    env.reset(seed=0)
    totals, generator = dict.fromkeys(env.agents, 0.0), np.random.default_rng(0)
    with warnings.catch_warnings(action="error"):
        for agent in env.agent_iter():
            totals[agent] += env.last()[1]
            env.step(generator.choice(legal(env)) if legal(env) else None)
    assert list(totals.values()) == env.live.states[0].points[:3].tolist()


def test_released_observations_and_rewards_never_change():
    """A new digest here needs a new version of the environment."""
    digest = hashlib.sha256()
    for env_id, options in VARIANTS:
        batch = dino_envs.make_batch(env_id, 4, **options)
        for t in random_steps(batch, 200):
            for array in (t.observation, t.action_mask, t.rewards, batch.state()):
                digest.update(array.tobytes())
    assert digest.hexdigest()[:16] == "32bb620695518d3b"
