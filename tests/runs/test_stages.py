"""A config that starts from other configs is one flat list of stages, which its run keeps."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from small_runs import (
    SMALL,
    config_of,
    copied,
    files_in,
    policies_in,
    resume,
    small_run,
    stop_in,
    without_figures,  # noqa: F401
    write_config,
)
from support import ALPHAZERO, ROOT, checkpoint, planned

from dino_envs import Policy, UserError
from dino_envs.common.yaml_input import read_yaml
from dino_envs.policies.provenance import provenance_in

FOLDERS = ["run/first-stage/first-stage", "run/first-stage", "run"]
THREE_PLAYERS = {"options.players": 3}


@pytest.fixture
def three_stages():
    write_config("first.yaml", seed=10)
    write_config("second.yaml", start_from="first.yaml", first_stage={"options": {"players": 4}})
    return write_config("third.yaml", start_from="second.yaml", first_stage={"ppo": {"epochs": 2}})


def players_by_stage(run):
    return [options["players"] for options in Policy.load(run).facts["trained_on"]]


def test_each_stage_starts_from_the_last_and_shares_the_overrides_that_it_must():
    write_config("first.yaml")
    write_config("second.yaml", start_from="first.yaml", learning_rate=1e-9)
    small_run(overrides={"start_from": "second.yaml", "learning_rate": 1e-9, "network.width": 3})
    first, _, last = (Policy.load(folder).network.value_head.weight for folder in FOLDERS)
    assert first.shape[1] == 3 and torch.allclose(first, last, atol=1e-6)
    facts = [Policy.load(folder).facts for folder in FOLDERS]
    assert facts[-1]["total_steps"] == sum(each["steps"] for each in facts)


@pytest.mark.slow
def test_values_that_alphazero_trained_stay_shares_in_a_stage_of_ppo():
    write_config("stage.yaml", **ALPHAZERO)
    small_run(overrides={"start_from": "stage.yaml", "learning_rate": 1e-9, "ppo.shaping": 0})
    before, after = Policy.load("run/first-stage"), Policy.load("run")
    assert torch.allclose(before.network.value_head.weight, after.network.value_head.weight, atol=1e-6)
    assert checkpoint()[1]["values"] == "shares"


def test_a_runs_own_config_repeats_every_stage_without_their_files(three_stages):
    small_run(config=three_stages, seed=1, overrides=THREE_PLAYERS)
    assert players_by_stage("run") == [4, 3, 3]
    assert [stage["ppo"]["epochs"] for stage in config_of("run")["start_from"]] == [1, 2]
    assert [config_of(folder)["seed"] for folder in FOLDERS] == [11, 1, 1]
    for file in Path().glob("*.yaml"):
        file.unlink()
    small_run("again", config=shutil.copy("run/config.yaml", "copy.yaml"))
    assert policies_in("again") == policies_in("run")
    assert files_in("again", "config.yaml") == files_in("run", "config.yaml")


def test_another_seed_of_a_runs_own_config_changes_every_stage(three_stages):
    written = planned(read_yaml(three_stages)).config
    assert [stage.setup.seed for stage in planned(written | {"seed": 5}).stages] == [15, 5, 5]


@pytest.mark.parametrize("config", ["third.yaml", "run"])
@pytest.mark.parametrize("stopped_in", FOLDERS[:2])
def test_a_run_stopped_in_any_stage_ends_as_an_unbroken_one(three_stages, config, stopped_in):
    small_run("whole", config=three_stages, overrides=THREE_PLAYERS)
    with pytest.raises(KeyboardInterrupt, match="--resume"):
        small_run(config=three_stages, overrides=THREE_PLAYERS, callbacks=stop_in(stopped_in))
    Path("first.yaml").unlink(), Path("second.yaml").unlink()
    small_run(config=config, resume=True)
    assert policies_in("run") == policies_in("whole")


def test_a_resume_does_not_read_the_stages_files(three_stages):
    small_run(config=three_stages)
    Path("first.yaml").write_text("not: [a config")
    small_run(config=three_stages, resume=True, steps=200)
    assert config_of("run")["start_from"][0]["steps"] == 60 and config_of("run")["steps"] == 200


def test_a_run_keeps_the_start_that_it_began_with(three_stages):
    shorter = {"first_stage.steps": 30}
    small_run(config=three_stages, overrides=shorter)
    small_run(config=three_stages, overrides=shorter, resume=True)
    before = files_in("run")
    for late in ({"first_stage.steps": 400}, {"start_from": "first.yaml"}):
        with pytest.raises(UserError, match=f"'{next(iter(late))}' differs"):
            resume(overrides=late, steps=1000)
    with pytest.raises(UserError, match="'start_from' differs"):
        small_run(config=write_config("other.yaml", start_from="first.yaml"), resume=True)
    assert files_in("run") == before

    config = Path("run/config.yaml")
    config.write_text(config.read_text().replace("steps: 30", "steps: 31"))
    with pytest.raises(UserError, match="it started from other stages"):
        resume(steps=1000)


def test_seeds_are_alike_only_if_they_started_from_the_same_method_at_the_same_step():
    for name, changes in {"depth2": {}, "depth8": {"ppo.epochs": 2}, "other": {"seed": 1}}.items():
        small_run(name, changes | {"keep_every": 60})
    recipes = {}
    for number, start in enumerate(["depth2", "other", "depth8", "depth2@0", "other@0", "depth2@60"]):
        run = small_run(f"run-{number}", {"start_from": start})
        recipes[start] = provenance_in(run / "policy.safetensors").recipe
    assert recipes["depth2"] == recipes["other"] and recipes["depth2@0"] == recipes["other@0"]
    assert len(set(recipes.values())) == 4


def test_new_hardware_reaches_only_the_stages_that_are_still_to_train(three_stages):
    with pytest.raises(KeyboardInterrupt):
        small_run(config=three_stages, overrides={"first_stage.steps": 200}, callbacks=stop_in(FOLDERS[1]))
    resume(overrides={"device": "cpu"})
    assert [config_of(folder)["device"] for folder in FOLDERS] == ["auto", "cpu", "cpu"]
    assert [stage["device"] for stage in config_of("run")["start_from"]] == ["auto", "cpu"]


def test_each_seed_of_a_sweep_has_its_own_stages_and_the_sweep_repeats():
    changes = {"seeds": [0, 1], "precision": "float32", "network.width": 3, "first_stage.steps": 30}
    small_run("sweep", changes | {"start_from": write_config("stage.yaml")})
    for seed in (0, 1):
        config = config_of(f"sweep/seed-{seed}/first-stage")
        assert (config["seed"], config["precision"], config["steps"]) == (seed, "float32", 30)
        assert config["network"]["width"] == 3
    assert len(set(policies_in("sweep").values())) == 4
    Path("stage.yaml").unlink()
    small_run("again", config="sweep/config.yaml")
    assert policies_in("again") == policies_in("sweep")


def test_a_sweep_over_its_stages_repeats():
    small_run("sweep", THREE_PLAYERS | {"grid": {"start_from": {"staged": write_config("stage.yaml")}}})
    assert policies_in(small_run("again", config="sweep/config.yaml")) == policies_in("sweep")


def test_the_later_seeds_of_a_resumed_sweep_have_the_stages_of_the_earlier_ones():
    sweep = write_config("sweep.yaml", start_from=write_config("stage.yaml"), seeds=[0, 1])
    with pytest.raises(KeyboardInterrupt):
        small_run("sweep", THREE_PLAYERS, sweep, callbacks=stop_in("sweep/seed-0"))
    write_config("stage.yaml", steps=500)
    small_run("sweep", config=sweep, resume=True)
    assert config_of("sweep/seed-1/first-stage")["steps"] == 60
    assert players_by_stage("sweep/seed-1") == [3, 3]


@pytest.mark.parametrize(
    ("start", "message"),
    [
        ("loop.yaml", "Does a config start from itself"),
        ("missing.yaml", "'start_from': there is no config file"),
        (3, "'start_from': should name a policy or a config"),
        (["first.yaml"], "stage 1 of 'start_from': a listed stage holds the keys of a config"),
        ([SMALL | {"seeds": [0, 1]}], "seeds or a grid of its own"),
        ([SMALL, SMALL | {"start_from": "champion"}], "leave out its own 'start_from'"),
        ([SMALL | {"stpes": 1}, SMALL], "stage 1 of 'start_from': unknown key 'stpes'"),
        ([SMALL | {"network": {"width": 5}}], "its network differs"),
        ([SMALL | {"env": "gigantosaurus-v0", "options": {}}], "its env differs"),
    ],
)
def test_a_bad_stage_is_refused_before_any_work(start, message):
    write_config("loop.yaml", start_from="loop.yaml")
    with pytest.raises(UserError, match=message):
        small_run(overrides={"start_from": start})
    assert not Path("run").exists()


@pytest.fixture
def released(monkeypatch):
    """Made by release 0.2.0, from the configs beside them and with --set options.players=3."""
    monkeypatch.chdir(copied(ROOT / "tests/data/format-2/stages", "released"))


@pytest.mark.parametrize("config", ["three-stages", "third.yaml"])
def test_a_released_run_of_several_stages_goes_on(released, config):
    earlier_stages = files_in("three-stages/first-stage")
    Path("first.yaml").unlink()
    small_run("three-stages", config=config, resume=True, steps=100)
    assert Policy.load("three-stages").facts["steps"] >= 100
    assert files_in("three-stages/first-stage") == earlier_stages
    stages = config_of("three-stages")["start_from"]
    assert [(stage["seed"], stage["ppo"]["epochs"]) for stage in stages] == [(10, 1), (0, 2)]
    assert json.loads(Path("three-stages/run.json").read_text())["start_from"] == "second.yaml"


def test_a_released_run_goes_on_without_the_folders_of_its_finished_stages(released):
    shutil.rmtree("three-stages/first-stage"), Path("second.yaml").unlink()
    assert Policy.load(resume("three-stages", steps=100)).facts["steps"] >= 100


def test_a_released_runs_own_config_repeats_its_stages(released):
    again = small_run("again", config="three-stages/config.yaml")
    assert players_by_stage(again) == [3, 3, 3]
    assert config_of("again/first-stage/first-stage")["seed"] == 11


def test_a_released_run_that_stopped_in_its_first_stage_finishes(released):
    run = resume("stopped-in-first-stage")
    assert players_by_stage(run) == [3, 3, 3] and Policy.load(run).facts["total_steps"] >= 180


@pytest.mark.parametrize("config", ["stopped-sweep", "sweep.yaml"])
def test_a_released_sweep_finishes(released, config):
    small_run("stopped-sweep", config=config, resume=True)
    for seed in (0, 1):
        assert players_by_stage(f"stopped-sweep/0-one/seed-{seed}") == [3, 3]
        assert config_of(f"stopped-sweep/0-one/seed-{seed}/first-stage")["seed"] == 10 + seed


def test_a_released_sweeps_own_config_repeats_the_overrides_of_its_stages(released):
    again = small_run("again", {"seeds": [0]}, "stopped-sweep/config.yaml")
    assert players_by_stage(again / "0-one/seed-0") == [3, 3]
