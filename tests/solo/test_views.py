"""What Gymnasium's and SB3's conventions ask of the views is honoured, or refused."""

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import vector as wrappers
from sample_agents import Watcher
from support import DOMINANCE, GAMES, GIGANTOSAURUS

import dino_envs


def vector(env_id=DOMINANCE, count=4, **arguments):
    return gymnasium.make_vec(f"dino/{env_id}", count, **arguments)


def first_legal(envs):
    return envs.unwrapped.action_masks().argmax(axis=1)


@pytest.mark.parametrize("limit", [None, 5])
@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_restarts_and_time_limits_are_those_of_gymnasiums_own_vector(mode, limit):
    arguments = {"opponent": "greedy", "opening": 2, "max_episode_steps": limit}
    ours = vector(count=1, autoreset_mode=mode, **arguments)
    theirs = SyncVectorEnv([lambda: gymnasium.make(f"dino/{DOMINANCE}", **arguments)], autoreset_mode=mode)
    ours.reset(seed=3), theirs.reset(seed=3)
    endings = 0
    for _ in range(60):
        actions = first_legal(ours)
        (*step, info), (*expected, their_info) = ours.step(actions), theirs.step(actions)
        assert all(map(np.array_equal, step, expected))
        if "final_obs" in their_info:
            assert np.array_equal(info["final_obs"][0], their_info["final_obs"][0])
            assert info["final_info"]["seat"] == their_info["final_info"]["seat"]
        endings += step[3 if limit else 2].sum()
    assert endings > 2


def test_gymnasiums_observation_wrappers_accept_next_step():
    envs = wrappers.NormalizeObservation(wrappers.FlattenObservation(vector(autoreset_mode="NextStep")))
    envs.reset(seed=0)
    assert sum(envs.step(first_legal(envs))[2].sum() for _ in range(60)) > 0


def test_reset_mask_restarts_only_the_marked_games():
    envs = vector(seat=0, autoreset_mode=AutoresetMode.DISABLED)
    fresh, _ = envs.reset(seed=0)
    before = envs.step(first_legal(envs))[0]
    kept = before.copy()
    after, _ = envs.reset(options={"reset_mask": np.array([True, False, False, False])})
    assert np.array_equal(after, [fresh[0], *kept[1:]]) and np.array_equal(before, kept)
    with pytest.raises(dino_envs.UserError, match="has ended"):
        for _ in range(100):
            envs.step(first_legal(envs))


def test_options_and_seeds_for_each_game_are_refused():
    with pytest.raises(dino_envs.UserError, match="give no list"):
        vector().reset(seed=[0, 1, 2, 3])
    envs = dino_envs.make_vec_env(DOMINANCE, 2)
    envs.set_options([{"setup": {"moves": [0]}}, {"setup": {"moves": [1]}}])
    with pytest.raises(dino_envs.UserError, match="share their options"):
        envs.reset()


@pytest.mark.parametrize("make", [dino_envs.make, dino_envs.make_batch, vector])
def test_other_options_of_reset_get_a_warning(make):
    with pytest.warns(UserWarning, match=r"ignores \['players'\]"):
        make(DOMINANCE).reset(options={"players": 3})


@pytest.mark.parametrize("make", [vector, lambda: dino_envs.make_vec_env(DOMINANCE, 4)], ids=["gym", "sb3"])
def test_set_attr_swaps_the_opponent_at_once_and_nothing_else(make):
    envs, watcher = make(), Watcher()
    envs.reset()
    envs.set_attr("opponent", watcher)
    for _ in range(4):
        envs.step(first_legal(envs))
    assert len({each for context in watcher.contexts for each in context.id}) == 4
    assert envs.get_attr("opponent")[0] is watcher
    with pytest.raises(dino_envs.UserError, match="only 'opponent'"):
        envs.set_attr("players", 3)


@pytest.mark.parametrize("make", [gymnasium.make, gymnasium.make_vec])
def test_np_random_seed_replays_an_unseeded_episode(make):
    env = make(f"dino/{DOMINANCE}", opening=7)
    assert np.array_equal(env.reset()[0], env.reset(seed=env.np_random_seed)[0])


@pytest.mark.parametrize("env_id", GAMES)
def test_the_sb3_view_renders_in_every_mode(env_id):
    frames = {}
    for mode in ("ansi", "rgb_array", "human"):
        envs = dino_envs.make_vec_env(env_id, 2, render_mode=mode)
        envs.reset()
        frames[mode] = envs.render()
        envs.close()
    assert isinstance(frames["ansi"], str) and frames["rgb_array"].ndim == 3 and frames["human"] is None


def test_the_seat_of_an_ended_episode_is_its_own():
    envs = dino_envs.make_vec_env(GIGANTOSAURUS, 16, seed=0, max_turns=2)
    envs.reset()
    seats = envs.solo.seat.tolist()
    assert [info["seat"] for info in envs.step(np.zeros(16, int))[3]] == seats != envs.solo.seat.tolist()
