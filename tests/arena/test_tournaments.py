"""Tournaments: their format, their workers, and agents that misbehave."""

import json
import signal
from pathlib import Path

import numpy as np
import pytest
import sample_agents
from support import (
    DOMINANCE,
    GAMES,
    GIGANTOSAURUS,
    cli,
    posix_only,
    row_of,
    start_cli,
    wait_for,
    without_clocks,
)

import dino_envs
from dino_envs.agents.champion import CHAMPIONS
from dino_envs.arena.entrants import enter
from dino_envs.policies.policy import Policy


@pytest.mark.parametrize("env_id", GAMES)
def test_the_seed_alone_decides_the_standings(env_id):
    def standings(seed, agents=("greedy", "expert", "random")):
        return without_clocks(dino_envs.tournament(env_id, agents, 60, seed))

    assert standings(0) == standings(0) == standings(0, ("random", "expert", "greedy"))
    assert standings(0) != standings(1)


def test_each_deal_is_played_from_every_seat():
    result = dino_envs.tournament(GIGANTOSAURUS, ["greedy", "expert", "random"], 20, players=3)
    assert result.episodes == 21
    first = result.records[:3]
    assert len({result.replay(index).states()[0].tobytes() for index in range(3)}) == 1
    assert (np.sort([episode.lineup for episode in first], axis=0).T == [0, 1, 2]).all()


@pytest.mark.parametrize(("agents", "players", "episodes"), [(2, 4, 24), (2, 3, 24), (4, 2, 72), (4, 3, 72)])
def test_any_number_of_agents_fits_any_table(agents, players, episodes):
    result = dino_envs.tournament(
        DOMINANCE, ["random", "greedy", "mcts:2", "mcts:3"][:agents], 24, players=players
    )
    assert [row.episodes for row in result.standings] == [episodes] * agents
    assert sum(row.score * row.episodes for row in result.standings) == pytest.approx(
        result.episodes, abs=0.01
    )
    assert row_of(result, "greedy").rating == 1000
    games = sum(tally["wins"] for row in result.standings for tally in row.by_role.values())
    assert games == result.episodes * players


def test_the_json_has_the_standings_best_first_with_names_as_typed():
    done = cli("tournament", "Dominance-V0", "RANDOM", "greedy", "--episodes", "1e2", "--out", "t.json")
    data = json.loads(Path("t.json").read_text())
    assert (done.code, data["format"], data["options"]["opening"]) == (0, 1, 3)
    assert [row["agent"] for row in data["standings"]] == ["greedy", "RANDOM"]
    assert all(
        row["low"] <= row["rating"] <= row["high"] and row["episodes"] == 100 for row in data["standings"]
    )
    assert all(words in done.out for words in ("95%", "Head to head", "by seat", "pterodactyls"))
    assert [path.name for path in Path().glob("t.json*")] == ["t.json"]


def test_few_distinct_episodes_and_equal_agents_are_pointed_out():
    done = cli("tournament", DOMINANCE, "sample_agents:First", "sample_agents:First", "--option", "opening=0")
    assert "Only 2 of 1,000 episodes were distinct" in done.out
    assert "cannot be told apart" in done.out


def test_contexts_tell_seats_and_replays_of_a_deal_apart():
    watcher = sample_agents.Watcher()
    dino_envs.tournament(DOMINANCE, [watcher, "random", "greedy"], 10)
    ids, first, keys = map(np.concatenate, zip(*watcher.contexts))
    assert len(set(ids)) == first.sum() == len(set(ids[first])) == 20
    assert len(set(keys)) == len(keys)


@pytest.mark.parametrize(
    ("agent", "cause"),
    [
        ("Raises", "RuntimeError: out of ideas"),
        ("Illegal", "illegal"),
        ("Fractional", "float64"),
        ("Hangs", "hung"),
    ],
)
def test_a_failing_agent_forfeits_and_the_rest_goes_on(agent, cause):
    result = dino_envs.tournament(DOMINANCE, [f"sample_agents:{agent}", "greedy", "random"], 10, timeout=0.5)
    assert [(row.agent, row.episodes) for row in result.forfeits] == [(f"sample_agents:{agent}", 20)]
    assert cause in result.forfeits[0].cause
    assert [row.score for row in result.standings] == [1, 0.5, 0]


def test_a_forfeit_never_pays_the_offenders_other_seat():
    result = dino_envs.tournament(DOMINANCE, [sample_agents.Raises(), "random"], 12, players=4)
    assert row_of(result, "Raises").score == 0


def test_methods_are_rated_over_their_seeds_and_compared():
    weak, strong = dino_envs.Method("weak", ["mcts:1", "mcts:2"]), dino_envs.Method("strong", ["expert"] * 3)
    result = dino_envs.tournament(DOMINANCE, [weak, strong], 20)
    assert [(row.agent, row.seeds) for row in result.standings] == [("strong", 3), ("weak", 2)]
    assert result.episodes == 6 * 20
    assert (
        result.compare("weak", "strong")["difference"] == -result.compare("strong", "weak")["difference"] < 0
    )


@pytest.mark.slow
@posix_only
def test_one_job_two_jobs_ray_and_a_killed_tournament_agree():
    policy = CHAMPIONS / f"{GIGANTOSAURUS}.safetensors"
    command = [
        "tournament",
        GIGANTOSAURUS,
        policy,
        "sample_agents:Slow",
        "--episodes",
        480,
        "--option",
        "max_turns=30",
    ]
    victim = start_cli(*command, "--out", "killed.json")
    wait_for(lambda: any(Path().glob("killed.json.partial/*/*.json")), victim)
    victim.send_signal(signal.SIGKILL)
    victim.communicate()
    assert not Path("killed.json").exists()
    assert "Resuming" in cli(*command, "--out", "killed.json").err
    assert (
        cli(*command, "--out", "one.json").code == cli(*command, "--jobs", 2, "--out", "two.json").code == 0
    )
    on_ray = start_cli(*command, "--ray", "--out", "ray.json")
    assert on_ray.communicate() and on_ray.returncode == 0

    one, *others = (json.loads(Path(f"{name}.json").read_text()) for name in ("one", "two", "ray", "killed"))
    for other in others:
        assert without_clocks(other) == without_clocks(one)
        assert other["records"] == one["records"]


def test_small_tables_share_their_policies_calls_and_play_the_same_episodes(monkeypatch):
    files = [f"{seed}.safetensors" for seed in range(6)]
    for seed, file in enumerate(files):
        Policy.build(DOMINANCE, {"kind": "mlp", "width": 4}, seed=seed).save(file)
    calls, predict = [], Policy.predict
    monkeypatch.setattr(Policy, "predict", lambda *given: calls.append(1) or predict(*given))

    def played():
        calls.clear()
        return dino_envs.tournament(DOMINANCE, [*files, "random"], 2).records, len(calls)

    joined, joined_calls = played()
    monkeypatch.setattr("dino_envs.arena.shards.SHARD_EPISODES", 2)  # so that no table counts as small
    apart, calls_apart = played()
    assert joined == apart and joined_calls < calls_apart / 2.5


def test_a_shipped_policy_needs_no_file():
    game, copy = dino_envs.game(DOMINANCE), Path("policy.safetensors")
    copy.write_bytes((CHAMPIONS / f"{DOMINANCE}.safetensors").read_bytes())
    entrant = enter(copy, game)
    copy.unlink()
    t = dino_envs.make_batch(DOMINANCE, 1).reset()
    assert entrant.build(game, 0).act(t.observation, t.action_mask).shape == (1,)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([DOMINANCE, "random"], "at least two agents"),
        (["dominion-v0", "random", "greedy"], "Did you mean 'dominance-v0'"),
        ([DOMINANCE, "random", "greedy", "--episodes", "0"], "episodes must be at least 1"),
        ([DOMINANCE, "random", "greedy", "--episodes", "1.5"], "not a whole number"),
        ([DOMINANCE, "random", "greedy", "--seed", "-1"], "seed must be at least 0"),
        ([DOMINANCE, "random", "greedy", "--jobs", "0"], "jobs must be at least 1"),
        ([DOMINANCE, "random", "greedy", "--option", "players"], "KEY=VALUE"),
        ([DOMINANCE, "random", "greedy", "--option", "seed=3"], "unknown key 'seed'"),
        ([DOMINANCE, "random", "greedy", "--out", "."], "it is a folder"),
    ],
)
def test_mistakes_exit_with_status_2_and_a_message(arguments, message):
    done = cli("tournament", *arguments)
    assert done.code == 2 and message in done.err and not done.out
