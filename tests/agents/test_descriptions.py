"""Agents say who they are and what they cost, and none can pass for a baseline."""

import hashlib
from pathlib import Path

import pytest
from support import DOMINANCE

import dino_envs
from dino_envs.agents.base import Description, description_of, provenance_of
from dino_envs.agents.baselines import MctsAgent
from dino_envs.policies.provenance import UNTRAINED, Provenance

GAME = dino_envs.game(DOMINANCE)


@pytest.mark.parametrize(
    ("name", "change", "changed_identity"),
    [
        ("greedy-v0", {"act": print}, "live:ScriptedAgent"),
        ("mcts-v0:10", {"simulations": 1000}, "live:MctsAgent"),
        ("champion-v0:temperature=0.5", {"temperature": 0.0}, "live:PolicyAgent"),
        ("champion-v0:4", {"simulations": 400}, "live:PolicyAgent"),
    ],
)
def test_an_agent_goes_by_its_name_until_it_is_changed(name, change, changed_identity):
    agent = dino_envs.make_agent(name, DOMINANCE)
    assert description_of(agent, GAME).identity == name
    vars(agent).update(change)
    assert description_of(agent, GAME).identity == changed_identity


def test_a_users_agent_cannot_take_a_baselines_name_or_its_budget():
    class Mine(MctsAgent):
        made_as = "mcts-v0:10"

    mine = Mine(GAME, 0, 10)
    assert description_of(mine, GAME) == Description("Mine", "live:Mine", None)
    assert provenance_of(mine) == Provenance()
    speaker = dino_envs.TextAgent(str, GAME, name="expert")
    assert description_of(speaker, GAME).label == "TextAgent" and provenance_of(speaker) == Provenance()


def test_baselines_cost_only_their_search():
    assert provenance_of(dino_envs.make_agent("expert", DOMINANCE)) == UNTRAINED
    search = provenance_of(dino_envs.make_agent("mcts:10", DOMINANCE))
    assert (search.total_steps, search.simulations) == (0, 10)


def test_a_users_agent_has_the_digest_of_the_file_that_it_lists():
    class Mine:
        weight_files = "weights.bin"

    Path("weights.bin").write_bytes(b"weights")
    assert description_of(Mine(), GAME).digest == hashlib.sha256(b"weights").hexdigest()


def test_a_live_policy_goes_by_its_weights_of_now_and_not_by_its_file():
    dino_envs.Policy.build(DOMINANCE, {"width": 4}, seed=0).save("mine.safetensors")
    agent = dino_envs.make_agent("mine.safetensors", DOMINANCE)
    Path("mine.safetensors").unlink()
    before = description_of(agent, GAME)
    agent.policy.network.value_head.bias.data += 1
    after = description_of(agent, GAME)
    assert after.digest != before.digest and after.identity == f"live:policy-{after.digest[:12]}"
