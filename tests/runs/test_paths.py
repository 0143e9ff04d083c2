"""Paths in a config are relative to its file, or else to the working directory."""

import shutil
from pathlib import Path

import pytest
from small_runs import (
    SMALL,
    config_of,
    policies_in,
    resume,
    small_run,
    without_figures,  # noqa: F401
    write_config,
)
from support import logged

from dino_envs import Policy, report
from dino_envs.runs.stages import load_config


def naming(path):
    return {
        "start_from": path,
        "ppo": SMALL["ppo"] | {"opponents": {f"{path}:temperature=1": 1, "random": 1}},
        "evaluation": SMALL["evaluation"] | {"opponents": f"{path}@0"},
    }


@pytest.fixture
def base():
    return small_run("project/base", {"keep_every": 60})


@pytest.mark.parametrize("path", ["../base", "project/base"], ids=["from the file", "from here"])
def test_a_path_is_found(base, path):
    config = config_of(small_run(config=write_config("project/configs/c.yaml", **naming(path))))
    assert config["start_from"] == "project/base"
    assert list(config["ppo"]["opponents"]) == ["project/base:temperature=1", "random"]
    assert config["evaluation"]["opponents"] == ["project/base@0"]


def test_each_stage_is_found_beside_the_config_that_names_it():
    write_config("project/stages/first.yaml", steps=30)
    write_config("project/stages/second.yaml", start_from="first.yaml")
    small_run(config=write_config("project/third.yaml", start_from="stages/second.yaml"))
    assert config_of("run/first-stage/first-stage")["steps"] == 30


def test_a_path_that_means_two_files_is_that_beside_the_config_with_a_warning(base):
    shutil.copytree(base, "base")
    with pytest.warns(UserWarning, match="base in a config is taken to be project/base"):
        assert (
            load_config(Path(write_config("project/c.yaml", start_from="base")))["start_from"]
            == "project/base"
        )


def test_a_folder_never_stands_in_for_a_registered_agent(base):
    shutil.copytree(base, "project/random")
    assert load_config(Path(write_config("project/c.yaml")))["ppo"]["opponents"] == "random"


def test_a_grid_of_paths_keeps_the_labels_that_were_typed(base):
    sweep = small_run("sweep", config=write_config("project/c.yaml", grid={"start_from": ["base", None]}))
    started = Policy.load(sweep / "0-start_from=_base_/seed-0").facts
    assert started["total_steps"] == started["steps"] + Policy.load(base).facts["steps"]


def test_a_run_resumes_and_repeats_from_another_working_directory(base, monkeypatch):
    small_run(config=write_config("project/c.yaml", **naming("base")))
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    again = small_run("again", config="../run/config.yaml")
    assert Policy.load(again).digest() == Policy.load("../run").digest()

    resume("../run", steps=200)
    small_run("../run", config="../project/c.yaml", resume=True, steps=300)
    assert config_of("../run")["start_from"] == "project/base"
    columns = {name for row in logged("../run") for name in row if name.startswith("eval/")}
    assert columns == {"eval/project/base@0"}


@pytest.mark.slow
def test_a_report_finds_a_runs_opponents_from_another_working_directory(base, monkeypatch):
    small_run(config=write_config("project/c.yaml", **naming("base")))
    monkeypatch.chdir("project")
    result = report(["../run"], "paper", episodes=2)
    assert {row.name for row in result.standings} == {"run", "base@0"}


def test_a_run_that_was_moved_still_finds_its_paths(base):
    small_run(overrides=naming("project/base"))
    before = policies_in("run")
    assert policies_in(resume(shutil.move("run", "archive/old/run"), steps=200)) != before


def test_an_opponent_whose_file_has_changed_is_named(base):
    small_run(overrides={"ppo.opponents": "project/base"})
    resume(base, steps=200)
    with pytest.warns(UserWarning, match="project/base has changed since run began"):
        resume(steps=200)
