"""What agents make of a position, and of a recorded episode."""

from pathlib import Path

import numpy as np
import pytest
from support import DOMINANCE, GIGANTOSAURUS, cli, random_steps

import dino_envs
from dino_envs.arena.replay import Replay
from dino_envs.watch.analysis import review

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


def test_a_move_that_wins_by_force_is_not_blamed_for_looking_bad_to_a_short_search():
    replay = dino_envs.tournament(DOMINANCE, ["expert", "champion-v1"], 4).replay(1)
    found, analyst = review(replay, "champion-v1:16"), dino_envs.make_agent("champion-v1:16", DOMINANCE)
    attack = found.verdicts[37]
    only_that_move = np.eye(49, dtype=np.int8)[[attack.played]]
    assert analyst.analyse(replay.game().observe(found.states[37:38]), only_that_move).value[0] < 0.2
    assert attack.cost == 0 and found.chances[38, attack.seat] > 0.45


@pytest.mark.slow
@pytest.mark.parametrize(("env_id", "players"), [(DOMINANCE, 2), (DOMINANCE, 3), (GIGANTOSAURUS, 2)])
def test_no_move_is_blamed_for_more_than_the_movers_chances_then_fall(env_id, players):
    found = review(dino_envs.tournament(env_id, ["random", "greedy"], 6, players=players).replay(0))
    assert found.costliest(1)
    for verdict in found.costliest(1000):
        before, *later = found.chances[verdict.step - 1 :, verdict.seat]
        assert before - next(filter(np.isfinite, later)) >= verdict.cost - 1e-6
