"""A script inside the kernel plays exactly as it does when asked through `act`."""

import numpy as np
import pytest
from support import GAMES

import dino_envs
from dino_envs.agents.compiled import script_of


class Asked:
    def __init__(self, agent):
        self.agent = agent

    def act(self, observation, action_mask, context):
        return self.agent.act(observation, action_mask, context)


def history(env_id, opponents, threads):
    envs = dino_envs.make_vec_env(env_id, 300, opponent=opponents, seed=0, players=3, threads=threads)
    steps = [envs.reset()]
    for _ in range(60):
        steps += envs.step(envs.action_masks().argmax(axis=1))[:3]
    return steps


@pytest.mark.parametrize("names", [["greedy"], ["random", "expert"]], ids=str)
@pytest.mark.parametrize("env_id", GAMES)
def test_the_kernel_and_act_give_the_same_games_on_any_number_of_threads(env_id, names):
    agents = [dino_envs.make_agent(name, env_id, 0, players=3) for name in names]
    assert script_of(agents[0]) and not script_of(Asked(agents[0]))
    expected = history(env_id, [Asked(agent) for agent in agents], threads=1)
    assert any(done.any() for done in expected[3::3])
    for threads in (1, 2):
        assert all(map(np.array_equal, history(env_id, agents, threads), expected))
