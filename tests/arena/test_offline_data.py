"""What `export_games` gives an offline learner."""

import minari
import numpy as np
import pytest
import sample_agents
from hypothesis import given, settings
from support import DOMINANCE, GIGANTOSAURUS, any_game, cli, python, seeds

import dino_envs


@settings(max_examples=15)
@given(any_game, seeds)
def test_each_decision_leads_to_the_same_seats_next_one(game, seed):
    env_id, options = game
    arrays = dino_envs.export_games(env_id, ["greedy"], 1, seed, **options)
    batch = dino_envs.make_batch(env_id, 1, autoreset=False, **options)
    batch.reset(seed)
    for action in arrays["action"]:
        last = batch.step([action])
    for seat in np.unique(arrays["seat"]):
        rows = np.flatnonzero(arrays["seat"] == seat)
        observations = [*arrays["observation"][rows[1:]], last.final_observation[0, seat]]
        assert np.array_equal(arrays["next_observation"][rows], observations)
        assert np.array_equal(arrays["next_action_mask"][rows[:-1]], arrays["action_mask"][rows[1:]])
        assert (arrays["next_action_mask"][rows[-1]] == last.truncated[0]).all()
        for name in ("terminated", "truncated"):
            assert arrays[name][rows].tolist() == [False] * (len(rows) - 1) + [getattr(last, name)[0]]
        assert np.array_equal(arrays["reward"][rows], np.add.reduceat(arrays["rewards"][:, seat], rows))


def test_every_final_reward_is_on_a_row_that_ends_for_its_seat():
    arrays = dino_envs.export_games(GIGANTOSAURUS, ["expert", "greedy"], 20)
    is_paid = arrays["reward"] != 0
    assert np.array_equal(is_paid, arrays["terminated"]) and arrays["step_terminated"][is_paid].mean() == 0.5


class Biased:
    def act(self, observation, action_mask, context):
        return self.act_with_probabilities(observation, action_mask, context)[0]

    def act_with_probabilities(self, observation, action_mask, context):
        first_legal = np.eye(action_mask.shape[1])[action_mask.argmax(axis=1)]
        return first_legal.argmax(axis=1), first_legal


def probabilities_of(agent, episodes=40):
    arrays = dino_envs.export_games(GIGANTOSAURUS, [agent], episodes, max_turns=60)
    return arrays["action_probability"], arrays["action_mask"].sum(axis=1)


@pytest.mark.parametrize(
    "agent",
    [
        "random",
        "champion:temperature=10",
        "expert:epsilon=0.5",
        "champion:temperature=2:epsilon=0.3",
        {"random": 1, "greedy:epsilon=0.5": 1},
    ],
    ids=str,
)
def test_the_probabilities_are_those_that_the_actions_were_drawn_with(agent):
    """Only then is the importance weight of a uniform policy 1 on average."""
    probabilities, choices = probabilities_of(agent)
    assert np.mean(1 / choices / probabilities) == pytest.approx(1, abs=0.05)


@pytest.mark.slow  # the search has to be compiled for a second game
def test_a_certain_move_has_probability_one_and_an_unknown_one_nan():
    assert (probabilities_of("champion", 2)[0] == 1).all() and (probabilities_of(Biased(), 2)[0] == 1).all()
    for agent in ("greedy", "champion:2", sample_agents.First()):
        assert np.isnan(probabilities_of(agent, 2)[0]).all()


def test_recording_probabilities_changes_no_move():
    agents = ["random", {"champion:temperature=1": 1, "greedy:epsilon=0.2": 1}]
    arrays, result = dino_envs.export_games(DOMINANCE, agents, 6), dino_envs.tournament(DOMINANCE, agents, 6)
    assert arrays["action"].tolist() == [action for episode in result.records for action in episode.actions]


def test_minari_loads_an_episode_for_each_seat(monkeypatch, tmp_path):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    export = ["export", GIGANTOSAURUS, "expert", "random", "--episodes", 3, "--option", "players=3"]
    assert cli(*export, "--minari", "dino/mixed-v0", "--out", "games.npz").code == 0
    arrays, dataset = np.load("games.npz"), minari.load_dataset("dino/mixed-v0")
    assert dataset.total_episodes == 9 and dataset.total_steps == len(arrays["action"])
    assert list(minari.list_local_datasets()) == ["dino/mixed-v0"]
    env = dataset.recover_environment()
    assert env.unwrapped.solo.game.players == 3 and env.reset(seed=0)[0] in dataset.observation_space
    for episode in dataset:
        rows = (arrays["episode"] == episode.infos["episode"][0]) & (
            arrays["seat"] == episode.infos["seat"][0]
        )
        assert np.array_equal(episode.observations[:-1], arrays["observation"][rows])
        assert np.array_equal(episode.observations[1:], arrays["next_observation"][rows])
        assert np.array_equal(episode.infos["action_mask"][:-1], arrays["action_mask"][rows])
        assert np.array_equal(episode.rewards, arrays["reward"][rows]) and episode.terminations[-1]
    assert "already exists" in cli(*export, "--minari", "dino/mixed-v0").err
    for bad_id in ("../up-v0", "two words-v0", "no-version"):
        assert "a Minari id is like" in cli(*export, "--minari", bad_id).err
    assert "--out FILE or --minari ID" in cli(*export).err


@pytest.mark.slow
def test_the_core_imports_no_bridges_library_and_names_each_missing_extra():
    done = python(
        """
import sys
sys.modules.update(dict.fromkeys(["pyspiel", "jax", "minari", "torch"]))
import dino_envs
dino_envs.make_text("dominance-v0").reset(seed=0)
dino_envs.export_games("dominance-v0", ["random"], 1, out="games.jsonl")
for call in (
    lambda: dino_envs.make_openspiel("dominance-v0"),
    lambda: dino_envs.OpenSpielAgent,
    lambda: dino_envs.make_jax("dominance-v0"),
    lambda: dino_envs.export_games("dominance-v0", ["random"], 1, minari="dino/random-v0"),
):
    try:
        call()
    except dino_envs.UserError as error:
        print(str(error).split()[-1])
"""
    )
    assert done.stdout.split() == ["'.[openspiel]'", "'.[openspiel]'", "'.[jax]'", "'.[minari]'"]
