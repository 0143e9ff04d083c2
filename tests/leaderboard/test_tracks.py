"""Mixed tables, several boards, transfer, budgets, and the entries that ship."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import sample_agents
from support import DOMINANCE, GIGANTOSAURUS, cli, train

import dino_envs
from dino_envs.arena.replay import load_replay
from dino_envs.arena.standings import Row
from dino_envs.leaderboard.pages import rating_axis
from dino_envs.leaderboard.ranking import HELD_OUT, UNSTATED, build_leaderboard
from dino_envs.leaderboard.tracks import find_track

TRANSFER = "gigantosaurus-transfer-v0"
RACE = {"env": GIGANTOSAURUS, "evaluation.opponents": []}


def test_a_mixed_track_seats_every_mix_equally_often_in_every_seat():
    track = find_track("dominance-4p-v1")
    (table,) = track.fixtures(track.episodes)
    counts = Counter(map(tuple, table.lineups.tolist()))
    assert (
        len(counts) == 4 * 4**3
        and len(set(counts.values())) == 1
        and all(each.count(0) == 1 for each in counts)
    )


def test_a_live_policy_plays_every_board_and_each_episode_replays_on_its_own():
    small = dino_envs.Track(
        "boards-v0", DOMINANCE, {"opening": 2}, ["random"], 8, 1, boards=[{"size": 5}, {"size": 6}]
    )
    dino_envs.register_track(small)
    policy = dino_envs.Policy.build(DOMINANCE, {"kind": "lines", "width": 4}, seed=0)
    result = dino_envs.evaluate(policy, "boards", out="a.json")
    assert dino_envs.verify("a.json")["episodes"] == 8
    finals = [load_replay("a.json", index).states()[-1] for index in range(8)]
    assert [state.width for state in finals] == [5] * 4 + [6] * 4 and all(state.status for state in finals)
    assert result.replay(7) == load_replay("a.json", 7)
    dino_envs.Policy.build(DOMINANCE, size=5).save("fixed.safetensors")
    with pytest.raises(dino_envs.UserError, match="does not fit these options"):
        dino_envs.evaluate("fixed.safetensors", "boards")


@pytest.mark.slow  # the search has to be compiled for a second game
def test_a_run_folder_fills_in_its_budget_with_all_that_it_started_from():
    first = train("first", RACE | {"options": {"bullies": 8}}, steps=1)
    second = train("second", RACE | {"options": {}, "start_from": str(first), "keep_every": 1}, steps=1)
    before, after = (
        dino_envs.evaluate(agent, TRANSFER, episodes=2).budget for agent in (first, f"{second}:2")
    )
    policy = dino_envs.Policy.load(second)
    assert after["steps"] == before["steps"] + policy.facts["steps"] and after["held_out"]
    assert policy.facts["cpu_seconds"] > dino_envs.Policy.load(f"{second}@0").facts["cpu_seconds"] > 0
    assert (after["parameters"], after["features"], after["simulations"]) == (policy.num_parameters, True, 2)
    policy.network.policy_head.bias.data += 1  # trained on by its user, in ways that no folder knows
    assert dino_envs.evaluate(policy, TRANSFER, episodes=2).budget["steps"] is None


def test_entries_that_may_have_seen_held_out_options_are_ranked_apart():
    for name, options in {
        "honest": {"die": {"any": "without-3"}},
        "peeked": {"lair": {"any": [8, 9]}},
    }.items():
        run = train(name, RACE | {"options": options}, steps=1)
        assert cli("evaluate", run, "--track", TRANSFER, "--episodes", 2).code == 0
    cli("evaluate", "honest", "--track", "gigantosaurus-transfer-training-v0", "--episodes", 2)
    done = cli("evaluate", "sample_agents:First", "--name", "silent", "--track", TRANSFER, "--episodes", 2)
    assert "budget lacks steps" in done.err
    declared = {"held_out": False, "steps": "2e6"}
    dino_envs.evaluate(
        sample_agents.First(), TRANSFER, name="stated", episodes=2, budget=declared, out="results/s.json"
    )
    (board,) = build_leaderboard(["results"]).boards
    rows = {row.name: row for row in board.rows if row.episodes}
    assert {name: row.apart for name, row in rows.items()} == {
        "honest": "",
        "stated": "",
        "peeked": HELD_OUT,
        "silent": UNSTATED,
    }
    assert {row.name for row in board.rows[-2:]} == {"peeked", "silent"}
    assert rows["stated"].budget.steps == 2e6
    assert rows["honest"].beside is not None and rows["stated"].beside is None
    with pytest.raises(dino_envs.UserError, match="but peeked has held_out=True"):
        dino_envs.evaluate("peeked", TRANSFER, budget={"held_out": False})


def test_a_budget_that_cannot_be_right_is_refused():
    for budget, cause in [
        ({"step": 1}, "Did you mean 'steps'"),
        ({"held_out": False}, "holds no options out"),
    ]:
        with pytest.raises(dino_envs.UserError, match=cause):
            dino_envs.evaluate("random", "gigantosaurus-2p-v0", budget=budget)
    data = dino_envs.evaluate("mcts:4", "gigantosaurus-2p-v0", episodes=2).data
    Path("a.json").write_text(json.dumps(data | {"budget": data["budget"] | {"simulations": 0}}))
    with pytest.raises(dino_envs.UserError, match="should have simulations=4"):
        dino_envs.verify("a.json")


def test_a_first_result_stands_among_our_entries_and_saturated_tracks_come_last():
    for track in ("gigantosaurus-2p-v0", "gigantosaurus-memory-v0"):
        cli("evaluate", "random", "--name", "mine", "--track", track, "--episodes", 2)
    cli("leaderboard")
    _, memory, saturated = Path("leaderboard/leaderboard.md").read_text().split("\n## ")
    assert "| mine |" in memory and "| champion-v1 |" in memory and "**Saturated.** Luck" in saturated
    assert "Rating against CPU minutes" in Path("leaderboard/index.html").read_text()
    cli("leaderboard", "--no-references")
    assert "champion" not in Path("leaderboard/leaderboard.md").read_text()


def test_a_hopeless_entry_does_not_squash_the_axis():
    axis = rating_axis(
        [Row(rating=rating, low=rating - 10, high=rating + 10) for rating in (1080, 1050, 1000, 200)]
    )
    assert np.ptp([axis.place(1000), axis.place(1080)]) > 50 and axis.place(200) == 0


def test_leaders_far_ahead_do_not_push_the_rest_off_the_axis():
    ratings = (2130, 2090, 1660, 1340, 1000)
    axis = rating_axis([Row(rating=rating, low=rating - 10, high=rating + 10) for rating in ratings])
    assert axis.first < 1000 and axis.last > 2130
