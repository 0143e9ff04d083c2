"""Whole episodes from an independent implementation of the rules."""

import json
from pathlib import Path

import numpy as np
import pytest

import dino_envs

CASES = [
    json.loads(line)
    for line in (Path(__file__).parents[1] / "data/rule-cases.jsonl").read_text().splitlines()
]
each_case = pytest.mark.parametrize("case", CASES, ids=[f"{n}-{case['env']}" for n, case in enumerate(CASES)])


def expected_rewards(step, players):
    return pytest.approx(step.get("rewards") or [0] * players, abs=1e-6)


@each_case
def test_aec_replays(case):
    env = dino_envs.make(case["env"], on_illegal="raise", **case["options"])
    env.reset(seed=0, options={"setup": case["setup"]})
    for step in case["steps"]:
        observation, _, terminated, truncated, _ = env.last()
        assert not terminated and not truncated
        assert env.agent_selection == f"player_{step['player']}"
        assert np.flatnonzero(observation["action_mask"]).tolist() == step["legal"]
        env.step(step["action"])
        assert list(env.rewards.values()) == expected_rewards(step, env.max_num_agents)
    assert set(env.terminations.values()) == {case["end"] == "terminated"}
    assert set(env.truncations.values()) == {case["end"] == "truncated"}


@each_case
def test_batch_replays(case):
    batch = dino_envs.make_batch(case["env"], 2, **case["options"])
    t = batch.reset(seed=0, options={"setup": case["setup"]})
    for step in case["steps"]:
        assert not t.done.any()
        assert t.player.tolist() == [step["player"]] * 2
        assert np.flatnonzero(t.action_mask[1]).tolist() == step["legal"]
        t = batch.step([step["action"]] * 2)
        assert t.rewards[1].tolist() == expected_rewards(step, batch.players)
    assert getattr(t, case["end"]).all()
