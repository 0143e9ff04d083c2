"""The shipped networks: strong, small, unchanging, and honest about what they are."""

import hashlib
import itertools
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import DOMINANCE, GAMES, GIGANTOSAURUS, MEMORY_TASK, random_steps, row_of

import dino_envs
from dino_envs.agents.base import provenance_of
from dino_envs.agents.champion import CHAMPIONS
from dino_envs.arena.entrants import enter


def sha256(file):
    return hashlib.sha256(file.read_bytes()).hexdigest()


@pytest.mark.parametrize("players", [2, *(pytest.param(more, marks=pytest.mark.slow) for more in (3, 4))])
@pytest.mark.parametrize(
    ("env_id", "options"), [(DOMINANCE, {}), (DOMINANCE, {"opening": 0}), (GIGANTOSAURUS, {})]
)
def test_champions_beat_greedy_at_every_table(env_id, options, players):
    episodes = 48 if env_id == DOMINANCE else 720
    result = dino_envs.tournament(env_id, ["champion-v0", "greedy"], episodes, players=players, **options)
    assert row_of(result, "champion-v0").score_low > 0.5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env_id", "episodes", "options", "least"),
    [(DOMINANCE, 20, {"size": 9}, 0.7), (GIGANTOSAURUS, 600, MEMORY_TASK, 0.46)],
)
def test_champion_v1_is_strong_on_other_boards_and_without_recall(env_id, episodes, options, least):
    result = dino_envs.tournament(env_id, ["champion-v1", "expert"], episodes, **options)
    assert row_of(result, "champion-v1").score > least


@pytest.mark.slow
def test_champion_v2_beats_champion_v1():
    result = dino_envs.tournament(DOMINANCE, ["champion-v2", "champion-v1"], 1000)
    assert row_of(result, "champion-v2").score_low > 0.5


@pytest.mark.parametrize("env_id", [DOMINANCE, pytest.param(GIGANTOSAURUS, marks=pytest.mark.slow)])
def test_a_champion_can_search(env_id):
    result = dino_envs.tournament(env_id, ["champion:16", "random"], 12, players=3)
    assert not result.forfeits and row_of(result, "champion:16").score > 0.8


def test_champions_are_small():
    files = [path for path in CHAMPIONS.rglob("*") if path.is_file()]
    assert CHAMPIONS / "v1" / f"{DOMINANCE}.onnx" in files
    assert sum(file.stat().st_size for file in files) < 10**7


def digest_of_play(name, env_id, options):
    """Of its choices in the positions of random games, where one other choice changes no later position."""
    agent = dino_envs.make_agent(name, env_id, **options)
    batch = dino_envs.make_batch(env_id, 4, **options)
    contexts = dino_envs.Contexts(4, batch.game.players)
    digest = hashlib.sha256()
    for t in random_steps(batch, 60):
        actions = agent.act(t.observation, t.action_mask, contexts.next(t.player, t.episode))
        digest.update(bytes(actions.tolist()))
    return digest.hexdigest()[:16]


PLAY = [
    ("champion-v2", DOMINANCE, {"opening": 7}, "216551b832924ccb"),
    ("champion-v2", DOMINANCE, {"opening": 7, "size": 10, "players": 3}, "3f593f8af7fd674c"),
    ("champion-v1", DOMINANCE, {"opening": 7}, "150d5aa3f9d1321f"),
    ("champion-v1", DOMINANCE, {"opening": 7, "size": 10, "players": 3}, "a6a62b13c1e4f429"),
    ("champion-v1", GIGANTOSAURUS, {"players": 4}, "2f1de1d19803c42b"),
    ("champion-v1", GIGANTOSAURUS, MEMORY_TASK, "3e263a18fb52ee03"),
]


@pytest.mark.parametrize(("name", "env_id", "options", "released"), PLAY)
def test_a_released_champion_never_changes_its_play(name, env_id, options, released):
    """A new digest here needs a new version of the champion."""
    assert digest_of_play(name, env_id, options) == released


def test_temperature_is_the_agents_own_setting():
    t = dino_envs.make_batch(DOMINANCE, 50).reset()

    def choices(**settings):
        agent = dino_envs.make_agent("champion", DOMINANCE, 0, settings=settings)
        return set(agent.act(t.observation, t.action_mask))

    assert len(choices()) == 1 < len(choices(temperature=5))
    with pytest.raises(ValueError, match="Did you mean 'temperature'"):
        choices(temprature=1)


@pytest.mark.parametrize("name", ["champion-v0", "champion-v1", "champion-v2"])
def test_its_digest_is_that_of_the_file_that_plays(name):
    game, live = dino_envs.game(DOMINANCE), dino_envs.make_agent(name, DOMINANCE)
    (weights,) = live.weight_files
    assert dino_envs.Policy.load(weights).num_parameters == live.policy.num_parameters
    for agent in (name, live):
        entrant = enter(agent, game)
        assert (entrant.identity, entrant.digest) == (name, sha256(weights.with_suffix(".onnx")))


def test_a_result_verifies_with_the_digest_of_either_of_its_files_and_no_other():
    dino_envs.evaluate("champion-v0", "dominance-2p-v0", episodes=2, out="result.json")
    result = json.loads(Path("result.json").read_text())

    def verify_with(file):
        result["agents"][0]["sha256"] = sha256(CHAMPIONS / file)
        Path("result.json").write_text(json.dumps(result))
        return dino_envs.verify("result.json")

    assert verify_with(f"{DOMINANCE}.onnx")["identity_checked"]
    assert verify_with(f"{DOMINANCE}.safetensors")["identity_checked"]  # as 0.2.0 recorded it
    with pytest.raises(dino_envs.UserError, match="digest"):
        verify_with(f"v1/{DOMINANCE}.onnx")


@pytest.mark.parametrize(
    ("name", "env_id"),
    [*itertools.product(["champion-v0", "champion-v1"], GAMES), ("champion-v2", DOMINANCE)],
)
def test_it_has_one_budget_by_name_by_file_and_as_a_copy(name, env_id):
    champion = dino_envs.make_agent(name, env_id)
    (weights,) = champion.weight_files
    shutil.copy(weights.with_suffix(".onnx"), "copy.onnx")
    dino_envs.Policy.load(weights).save("saved.safetensors")
    cost = provenance_of(champion)
    assert cost.total_steps >= 3_000_000 and cost.cpu_minutes >= 29 and cost.parameters > 80_000
    for file in (weights, "copy.onnx", "saved.safetensors"):
        assert provenance_of(dino_envs.make_agent(file, env_id)) == cost


def test_the_search_v1_weighs_fewer_actions_on_a_small_budget_and_is_another_agent():
    game = dino_envs.game("dominance-v0")
    states = game.initial(seed=0)
    seen = game.observe(states), game.legal_actions(states)
    names = ["champion-v1:32", "champion-v1:32:search=v1", "champion-v1:128:search=V1"]
    visits = [dino_envs.make_agent(name, game.id).analyse(*seen).visits for name in names]
    assert [np.count_nonzero(each) for each in visits] == [16, 4, 16]
    with pytest.raises(dino_envs.UserError, match="no effect without simulations"):
        dino_envs.make_agent("champion-v1:search=v1", game.id)
