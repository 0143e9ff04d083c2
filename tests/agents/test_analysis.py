"""What agents make of a position, and of a recorded episode."""

from pathlib import Path

import numpy as np
import pytest
from support import DOMINANCE, GIGANTOSAURUS, cli, random_steps

import dino_envs
from dino_envs.arena.replay import Replay

# The ceratops win on d2, and lose to the plants' d1 if they dawdle.
WIN_IN_ONE = "PPP.PP./CCC..../T....../W....../......P/......./....... turn=ceratops tiles=1 game=1 points=0,0"
D2, G7 = 10, 48


@pytest.mark.parametrize("name", ["champion:64", "mcts:400"])
def test_a_search_shows_its_visits_and_the_worth_of_a_win(name):
    game, agent = (
        dino_envs.game(DOMINANCE, match=False),
        dino_envs.make_agent(name, DOMINANCE, 0, match=False),
    )
    states = game.from_position(WIN_IN_ONE)
    mask = game.legal_actions(states)
    view = agent.analyse(game.observe(states), mask)
    assert (
        view.policy.argmax() == D2 and view.action_values[0, D2] == pytest.approx(1) and view.value[0] > 0.9
    )
    assert view.visits.sum() == int(name.partition(":")[2]) and view.policy.sum() == pytest.approx(1)
    assert np.array_equal(np.isnan(view.action_values), view.visits == 0) and not view.policy[mask == 0].any()


def test_a_saved_policy_shows_its_own_outputs():
    policy = dino_envs.Policy.build(GIGANTOSAURUS, {"width": 8}, seed=0, players=3)
    policy.save("policy.safetensors")
    *_, t = random_steps(dino_envs.make_batch(GIGANTOSAURUS, 5, players=3), 9)
    agent = dino_envs.make_agent("policy.safetensors", GIGANTOSAURUS, players=3)
    view, (logits, values, _) = agent.analyse(t.observation, t.action_mask), policy.predict(t.observation)
    odds = np.exp(logits) * t.action_mask
    assert np.allclose(view.policy, odds / odds.sum(axis=1, keepdims=True)) and view.visits is None
    assert np.allclose(view.value, (2 * values[:, 0] + 1) / 3)
    with pytest.raises(dino_envs.UserError, match="no legal action"):
        agent.analyse(t.observation, 0 * t.action_mask)
    with pytest.raises(dino_envs.UserError, match="no policy or values"):
        dino_envs.make_agent("greedy", GIGANTOSAURUS).analyse(t.observation, t.action_mask)


@pytest.mark.slow
def test_the_command_finds_a_missed_win_and_draws_it():
    record = {"env": DOMINANCE, "options": {"match": False}, "seed": 0, "deal": 0, "players": ["a", "$b$"]}
    Replay(**record, position=WIN_IN_ONE, actions=[G7, 41]).save("game.json")
    done = cli("analyse", "game.json", "--agent", "mcts:400")
    assert done.out.splitlines()[3].split()[:7] == ["1", "player_1", "($b$)", "ceratops", "on", "g7", "d2"]
    assert (
        f"Before step 1: {WIN_IN_ONE}" in done.out and Path("game-analysis.png").read_bytes()[1:4] == b"PNG"
    )
    for arguments, cause in [(("--agent", "champion"), "that searches"), (("--out", "a.txt"), ".png, .pdf")]:
        refused = cli("analyse", "game.json", *arguments)
        assert refused.code == 2 and cause in refused.err
