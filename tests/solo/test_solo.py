"""One seat against agents."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from sample_agents import Watcher
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from stable_baselines3.common.env_checker import check_env as sb3_check_env
from support import DOMINANCE, GAMES, GIGANTOSAURUS, VARIANTS

import dino_envs


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("env_id", "options"), VARIANTS, ids=str)
def test_gymnasium_and_sb3_accept_every_variant(env_id, options):
    env = gymnasium.make(f"dino/{env_id}", opponent="greedy", **options)
    check_env(env, skip_render_check=True)
    sb3_check_env(env)


def test_the_seat_is_drawn_for_each_episode_unless_it_is_fixed():
    def seats(**arguments):
        env = gymnasium.make(f"dino/{DOMINANCE}", players=3, **arguments)
        env.reset(seed=0)
        return {env.reset()[1]["seat"] for _ in range(30)}

    assert seats() == {0, 1, 2}
    assert seats(seat=2) == {2}


@pytest.mark.parametrize("env_id", GAMES)
def test_the_vector_view_plays_the_episodes_of_the_single_view(env_id):
    arguments = {"opponent": ["greedy", "random"], "players": 3, "reward": "points"}
    single, vector = (
        gymnasium.make(f"dino/{env_id}", **arguments),
        gymnasium.make_vec(f"dino/{env_id}", 5, **arguments),
    )
    (observation, _), (observations, _) = single.reset(seed=1), vector.reset(seed=1)
    terminated = False
    while not terminated:
        assert np.array_equal(observation, observations[0])
        observation, reward, terminated, _, _ = single.step(single.action_masks().argmax())
        observations, rewards, ended, _, info = vector.step(vector.action_masks().argmax(axis=1))
        assert (reward, terminated) == (rewards[0], ended[0])
    assert np.array_equal(info["final_obs"][0], observation)
    assert vector.action_masks()[0].any()


def test_a_loss_on_an_opponents_move_reaches_the_learner():
    envs = gymnasium.make_vec(f"dino/{DOMINANCE}", 50, opponent="greedy", match=False, seat=0)
    envs.reset(seed=0)
    steps = [envs.step(envs.action_masks().argmax(axis=1)) for _ in range(20)]
    assert -1 in np.concatenate([rewards[ended] for _, rewards, ended, _, _ in steps])
    assert not any(rewards[~ended].any() for _, rewards, ended, _, _ in steps)


def test_opponents_move_in_batches():
    watcher = Watcher()
    gymnasium.make_vec(f"dino/{DOMINANCE}", 100, opponent=watcher, seat=1).reset(seed=0)
    assert [len(context.id) for context in watcher.contexts] == [100, 100, 100]


def test_the_mask_can_be_part_of_the_observation():
    env = gymnasium.make(f"dino/{DOMINANCE}", observation_keys=("obs", "mask"))
    observation, _ = env.reset(seed=0)
    assert env.observation_space.contains(observation)
    assert np.array_equal(observation["mask"], env.action_masks())


def test_a_seat_that_never_moves_is_explained():
    with pytest.raises(ValueError, match="max_turns"):
        gymnasium.make(f"dino/{GIGANTOSAURUS}", seat=1, max_turns=1).reset()


def test_the_vec_env_tells_sb3_how_episodes_ended():
    envs = dino_envs.make_vec_env(GIGANTOSAURUS, 4, seed=0, seat=0, max_turns=4)
    first = envs.reset()
    kept = first.copy()
    envs.step(np.zeros(4, int))
    _, _, dones, infos = envs.step(np.zeros(4, int))
    assert dones.all() and np.array_equal(first, kept)
    assert all(info["TimeLimit.truncated"] and info["episode"]["l"] == 2 for info in infos)
    assert envs.observation_space.contains(infos[0]["terminal_observation"])


def test_maskable_ppo_trains_and_evaluates_without_an_illegal_move():
    envs = dino_envs.make_vec_env(DOMINANCE, 8, opponent="greedy", on_illegal="raise")
    model = MaskablePPO("MlpPolicy", envs, n_steps=32, n_epochs=1, seed=0).learn(256)
    assert len(model.ep_info_buffer) > 0
    assert evaluate_policy(model, envs, 8)[0] < 0
