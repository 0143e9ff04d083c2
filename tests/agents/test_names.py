"""A name means the obvious agent, and what is stored never changes its meaning."""

import json
from pathlib import Path

import numpy as np
import pytest
from small_runs import SMALL, config_of, resume, small_run, without_figures  # noqa: F401
from support import DOMINANCE, GIGANTOSAURUS, MEMORY_TASK, row_of

import dino_envs
from dino_envs import UserError
from dino_envs.agents.mixtures import EpsilonAgent
from dino_envs.agents.name_syntax import as_in_0_3, with_version

SHORT = SMALL["options"]


def identity_of(name, **options):
    return dino_envs.tournament(DOMINANCE, [name, "random"], 2, **options).agents[0]["identity"]


@pytest.mark.parametrize(("env_id", "newest"), [(DOMINANCE, "champion-v2"), (GIGANTOSAURUS, "champion-v1")])
def test_champion_is_the_games_newest_and_files_say_which(env_id, newest):
    result = dino_envs.tournament(env_id, ["champion", "random"], 2)
    assert result.agents[0]["identity"] == newest and newest in result.replay(0).players
    header = json.loads(str(dino_envs.export_games(env_id, ["champion"], 1)["metadata"]))
    assert header["agents"] == [newest]
    assert with_version("champion:8", env_id) == f"{newest}:8:search=v1"


def test_a_champion_of_the_other_game_is_refused_with_the_newest_of_this_one():
    with pytest.raises(UserError, match="Its newest is champion-v1"):
        dino_envs.make_agent("champion-v2", GIGANTOSAURUS)


def test_the_stronger_search_is_the_default_unless_a_released_name_fixes_it():
    policy = dino_envs.Policy.build(DOMINANCE, {"width": 2}, value="shares", **SHORT)
    policy.save("mine.safetensors")
    searches = {"champion:4": "v1", "champion-v1:4": "v0", "champion-v2:4": "v1", "mine.safetensors:4": "v1"}
    assert {name: dino_envs.make_agent(name, DOMINANCE, **SHORT).search for name in searches} == searches
    assert dino_envs.PolicyAgent(policy, simulations=4).search == "v1"
    for name in ("champion:4", "champion-v2:4"):
        assert identity_of(name, **SHORT) == "champion-v2:4:search=v1"


@pytest.mark.parametrize(
    ("name", "now", "then"),
    [
        ("Champion:epsilon=0.1", "champion-v2:epsilon=0.1", "champion-v0:epsilon=0.1"),
        ("champion:8", "champion-v2:8:search=v1", "champion-v0:8"),
        ("runs/a:8", "runs/a:8:search=v1", "runs/a:8:search=v0"),
        ("{champion: 1, greedy: 2}", "{champion-v2: 1, greedy: 2}", "{champion-v0: 1, greedy: 2}"),
        ("{champion: 1, champion-v0: 2}", "{champion-v2: 1, champion-v0: 2}", "{champion-v0: 3.0}"),
        *[
            (name,) * 3
            for name in ("mcts:8", "champion-v0:8", "mine:make:8", "runs/a:8:search=v0", "champions")
        ],
    ],
)
def test_a_name_is_spelt_out_by_its_release(name, now, then):
    assert (with_version(name, DOMINANCE), as_in_0_3(name)) == (now, then)


@pytest.mark.parametrize(("changes", "champion"), [({}, "champion-v2"), ({"format": 2}, "champion-v0")])
def test_a_runs_config_names_its_champion(changes, champion):
    run = small_run(config=SMALL | {"options": {}} | changes, overrides={"evaluation.opponents": "champion"})
    assert config_of(resume(run, steps=200))["evaluation"]["opponents"] == [champion]


def test_saved_games_of_release_0_3_keep_their_champion():
    games = dino_envs.TrainingGames(DOMINANCE, 2, opponents="champion")
    state = games.state_dict()
    del state["opponents"]["members"][0]["identity"]
    games.load_state_dict(state)
    assert [member["identity"] for member in games.state_dict()["opponents"]["members"]] == ["champion-v0"]


def test_runs_play_their_own_options_unless_told_otherwise():
    three, two = small_run("three", {"options.players": 3}), small_run("two")
    options = dino_envs.tournament(DOMINANCE, [three, "random"], 3).options
    assert (options["players"], options["size"], options["match"]) == (3, 5, False)
    with pytest.raises(UserError, match="trained with different options.*players=3"):
        dino_envs.tournament(DOMINANCE, [three, two], 2)
    assert dino_envs.cross_play(DOMINANCE, [three, two], 2, players=2).options["size"] == 5


def test_a_sweep_takes_a_step_and_settings_and_a_config_takes_a_mixture():
    mixture = {"greedy": 1, "random:epsilon=0.5": 2}
    changes = {
        "seeds": [0, 1],
        "keep_every": 60,
        "ppo.opponents": [mixture],
        "evaluation.opponents": [mixture],
    }
    small_run("sweep", changes)
    result = dino_envs.tournament(DOMINANCE, ["sweep@0:temperature=1", "{greedy: 1, random: 1}"], 2)
    assert row_of(result, "sweep@0:temperature=1").seeds == 2
    assert [agent["identity"].endswith(":temperature=1") for agent in result.agents] == [True, True, False]


def test_a_mixture_in_a_file_imports_nothing_unasked():
    Path("planted.py").write_text("raise SystemExit")
    with pytest.raises(UserError, match="allow.imports"):
        small_run(overrides={"evaluation.opponents": ["{planted:make: 1, random: 1}"]})


@pytest.mark.parametrize(
    "name", ["expert", "expert:epsilon=0.1", "champion", {"greedy": 1, "random": 1}], ids=str
)
def test_an_agent_that_has_to_remember_asks_for_a_context(name):
    t = dino_envs.make_batch(GIGANTOSAURUS, 2, **MEMORY_TASK).reset(seed=0)
    with pytest.raises(UserError, match="needs a context"):
        dino_envs.make_agent(name, GIGANTOSAURUS, **MEMORY_TASK).act(t.observation, t.action_mask)


def test_an_agent_that_was_made_for_other_options_still_remembers():
    moves = [
        [
            each.actions
            for each in dino_envs.tournament(
                GIGANTOSAURUS, {"a": a, "b": "expert"}, 40, **MEMORY_TASK
            ).records
        ]
        for a in ("expert", dino_envs.make_agent("expert", GIGANTOSAURUS))
    ]
    assert moves[0] == moves[1]


class Always:
    def __init__(self, action):
        self.action = action

    def act(self, observation, action_mask):
        return np.full(len(observation), self.action)


def test_nested_agents_draw_independently():
    rows = 4000
    t = dino_envs.make_batch(DOMINANCE, rows).reset(seed=0)
    context = dino_envs.Contexts(rows, 2).next(t.player, t.episode)
    agent = Always(0)
    for action in (1, 2, 3):
        agent = dino_envs.make_agent({agent: 1, Always(action): 1}, DOMINANCE)
    shares = np.bincount(agent.act(t.observation, t.action_mask, context)) / rows
    assert shares == pytest.approx([1 / 8, 1 / 8, 1 / 4, 1 / 2], abs=0.03)

    once = dino_envs.make_agent({"champion:epsilon=0.5": 1}, DOMINANCE)
    twice = EpsilonAgent(once, 0.5, once.game, 0)
    actions = twice.act(t.observation, t.action_mask, context)
    assert np.bincount(actions).max() / rows == pytest.approx(0.25 + 0.75 / 49, abs=0.03)
