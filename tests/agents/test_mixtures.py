"""Agents with an epsilon, and mixtures."""

import numpy as np
import pytest
import sample_agents
from support import DOMINANCE, GIGANTOSAURUS, MEMORY_TASK, cli, row_of

import dino_envs

ROWS = 4000


class Last:
    def act(self, observation, action_mask):
        return action_mask.shape[1] - 1 - action_mask[:, ::-1].argmax(axis=1)


def empty_boards():
    step = dino_envs.make_batch(DOMINANCE, ROWS).reset(seed=0)
    return step.observation, step.action_mask, dino_envs.Contexts(ROWS, 2)


@pytest.mark.parametrize("epsilon", [0, 0.25, 1])
def test_epsilon_is_the_share_of_moves_that_are_uniformly_random(epsilon):
    observations, masks, _ = empty_boards()
    agent = dino_envs.make_agent(f"sample_agents:First:epsilon={epsilon}", DOMINANCE, seed=0)
    actions = agent.act(observations, masks)
    assert masks[np.arange(ROWS), actions].all()
    expected = epsilon * (1 - 1 / masks[0].sum())
    assert (actions != masks.argmax(axis=1)).mean() == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("name", ["random", "greedy", "expert", "mcts:4", "champion-v1"])
def test_every_agent_takes_it_and_plays_as_before_at_zero(name):
    def moves(agent):
        result = dino_envs.tournament(GIGANTOSAURUS, {"one": agent, "other": "greedy"}, 4, **MEMORY_TASK)
        return [episode.actions for episode in result.records]

    assert moves(name) == moves(f"{name}:epsilon=0")
    assert name == "random" or moves(name) != moves(f"{name}:epsilon=0.5")


def test_a_mixture_draws_by_its_weights_once_an_episode():
    observations, masks, contexts = empty_boards()
    agent = dino_envs.make_agent({sample_agents.First(): 3, Last(): 1}, DOMINANCE)

    def plays_first(episodes):
        return agent.act(observations, masks, contexts.next(0, episodes)) == masks.argmax(axis=1)

    episodes = np.arange(ROWS)
    drawn = plays_first(episodes)
    assert drawn.mean() == pytest.approx(0.75, abs=0.02)
    assert (plays_first(episodes) == drawn).all() and (plays_first(episodes + ROWS) != drawn).any()


@pytest.mark.slow
def test_a_mixture_goes_wherever_an_agent_does():
    mixture = {"greedy": 1, "random": 1}
    result = dino_envs.tournament(DOMINANCE, {"mixture": mixture, "random": "random"}, 400)
    assert row_of(result, "mixture").score == pytest.approx(0.75, abs=0.06)
    assert dino_envs.evaluate(mixture, "dominance-2p-v0", episodes=2).episodes
    assert len(dino_envs.export_games(DOMINANCE, [mixture], 2)["action"])
    assert dino_envs.make_vec_env(DOMINANCE, 2, opponent=mixture).reset().shape[0] == 2
    done = cli("tournament", DOMINANCE, "{greedy: 3, expert:epsilon=0.1: 1}", "random", "--episodes", 4)
    assert done.code == 0 and "expert:epsilon=0.1: 1" in done.out


def test_training_games_keep_a_mixtures_draws_in_their_state():
    def made():
        mixture = {"expert": 1, "random:epsilon=0.5": 1}
        return dino_envs.TrainingGames(GIGANTOSAURUS, 32, opponents=[(mixture, 1)], seed=0, **MEMORY_TASK)

    def played_on(games, step):
        for _ in range(20):
            step = games.step(step.action_mask.argmax(dim=1))
        return step

    games, restored = made(), made()
    step = played_on(games, games.reset())
    restored.load_state_dict(games.state_dict())
    assert (played_on(games, step).observation == played_on(restored, step).observation).all()


@pytest.mark.parametrize(
    "agent, cause",
    [
        ("greedy:epsilon=2", "epsilon"),
        ("greedy:epsilon=often", "epsilon"),
        ({"greedy": -1}, "the weight of"),
        ({"greedy": 0}, "above 0"),
        ({}, "above 0"),
        ({"gredy": 1}, "greedy"),
    ],
    ids=str,
)
def test_bad_ones_are_refused(agent, cause):
    with pytest.raises(dino_envs.UserError, match=cause):
        dino_envs.make_agent(agent, DOMINANCE)
