"""Nothing that exists is replaced or merged, unless it is the same job."""

import json
import shutil
from pathlib import Path

import pytest
from small_runs import (
    config_of,
    files_in,
    resume,
    small_run,
    stop_in,
    without_figures,  # noqa: F401
    write_config,
)
from support import DOMINANCE, cli

from dino_envs import Policy, UserError
from dino_envs.exploitability.exploit import exploit

KEEPING = {"keep_every": 20}


def assert_refused_and_unchanged(folder, message, action):
    before = files_in(folder)
    with pytest.raises(UserError, match=message):
        action()
    assert files_in(folder) == before


def test_an_existing_run_is_never_overwritten():
    config = write_config("small.yaml")
    small_run(config=config)
    assert_refused_and_unchanged("run", "never overwritten", lambda: small_run(seed=1))
    assert_refused_and_unchanged("run", "'seed' differs", lambda: small_run(seed=1, resume=True))
    assert_refused_and_unchanged("run", "'seeds' differs", lambda: resume(overrides={"seeds": [0]}))
    assert [small_run(None, config=config).name for _ in range(2)] == ["small", "small-2"]


@pytest.mark.parametrize("steps", [None, 30, 500])
def test_a_run_whose_checkpoint_has_gone_is_not_trained_again(steps):
    (small_run(overrides=KEEPING) / "checkpoint.safetensors").unlink()
    assert_refused_and_unchanged("run", "no checkpoint.safetensors", lambda: resume(steps=steps))


def test_nor_is_a_stage_or_a_seed_whose_checkpoint_has_gone():
    with pytest.raises(KeyboardInterrupt):
        small_run(overrides={"start_from": write_config("stage.yaml")}, callbacks=stop_in("run/first-stage"))
    Path("run/first-stage/checkpoint.safetensors").unlink()
    assert_refused_and_unchanged("run", "first-stage: it has no checkpoint", resume)

    (small_run("sweep", {"seeds": [0, 1]}) / "seed-1/checkpoint.safetensors").unlink()
    assert_refused_and_unchanged("sweep", "seed-1: it has no checkpoint", lambda: resume("sweep", steps=500))


def test_a_run_killed_before_its_first_checkpoint_starts_again_only_as_the_same_job():
    kept = files_in(small_run(overrides=KEEPING) / "kept")
    Path("run/checkpoint.safetensors").unlink(), Path("run/policy.safetensors").unlink()
    assert_refused_and_unchanged("run", "no checkpoint.safetensors", lambda: resume(steps=30))
    assert files_in(resume() / "kept") == kept


def test_an_old_checkpoint_that_is_put_back_replaces_no_later_policy():
    shutil.copy(small_run(overrides=KEEPING) / "checkpoint.safetensors", "old")
    resume(steps=200)
    shutil.copy("old", "run/checkpoint.safetensors")
    assert_refused_and_unchanged("run", "would replace its policy of step", resume)


@pytest.mark.parametrize(
    ("changes", "key"),
    [
        ({"seeds": [0, 1]}, "seeds"),
        ({"grid": {"ppo.epochs": [2, 1]}}, "grid"),
        ({"ppo.gamma": 0.5}, "ppo.gamma"),
    ],
)
def test_a_sweep_is_not_mixed_with_another(changes, key):
    small_run("sweep", {"grid": {"ppo.epochs": [1, 2]}})
    assert_refused_and_unchanged("sweep", f"'{key}' differs", lambda: resume("sweep", changes))


def test_a_sweeps_folder_takes_no_single_run():
    small_run("sweep", {"seeds": [0]})
    assert_refused_and_unchanged("sweep", "'seeds' differs", lambda: resume("sweep", seed=0))


def best_response(agent="target", **arguments):
    small = {"steps": 60, "num_envs": 2, "threads": 1, "evaluation.episodes": 2}
    return exploit(agent, out="response", method="ppo", overrides=small, episodes=2, **arguments)


def test_a_best_response_goes_on_only_against_the_same_weights():
    small_run("target"), small_run("other")
    best_response()
    assert best_response(resume=True).best_response is not None
    assert_refused_and_unchanged("response", "differs", lambda: best_response("other", resume=True))
    assert_refused_and_unchanged("response", "holds a best response", lambda: resume("response"))
    resume("target", steps=200)
    assert_refused_and_unchanged("response", "target has changed", lambda: best_response(resume=True))


def test_a_second_closing_tournament_keeps_the_first():
    first = (
        small_run(overrides={"evaluation.opponents": "random", "evaluation.final_episodes": 4})
        / "tournament.json"
    )
    before = first.read_bytes()
    resume(overrides={"evaluation.final_episodes": 2})
    assert Path("run/tournament.json.old-1").read_bytes() == before != first.read_bytes()


@pytest.mark.parametrize("setting", ["seeds=[0, 1]", "env=gigantosaurus-v0", "evaluation.final_episodes=2"])
def test_a_best_response_takes_no_key_that_it_would_ignore(setting):
    done = cli("exploit", "random", "--env", DOMINANCE, "--set", setting)
    assert done.code == 2 and "no effect on a best response" in done.err and not Path("runs").exists()


@pytest.mark.parametrize(
    "late",
    [{"steps": 30}, {"learning_rate": 0.1}, {"keep_every": 10}, {"evaluation.episodes": 4}],
    ids=lambda late: next(iter(late)),
)
def test_a_change_that_comes_too_late_is_refused(late):
    small_run()
    message = f"too late to change '{next(iter(late))}'"
    assert_refused_and_unchanged("run", message, lambda: resume(overrides=late))


def test_so_is_an_edit_to_the_runs_own_config():
    config = small_run() / "config.yaml"
    config.write_text(config.read_text().replace("keep_every: null", "keep_every: 10"))
    assert_refused_and_unchanged("run", "too late to change 'keep_every'", resume)


def test_an_edit_to_the_runs_own_config_is_not_undone_by_an_earlier_override():
    config = small_run(steps=50) / "config.yaml"
    config.write_text(config.read_text().replace("\nsteps: 50", "\nsteps: 300"))
    assert Policy.load(resume()).facts["steps"] >= 300


def test_what_changes_on_resuming_is_recorded_with_its_step():
    steps = Policy.load(small_run()).facts["steps"]
    resume(overrides={"threads": 2})
    assert config_of("run")["threads"] == 1  # nothing was left to train
    resume(overrides={"learning_rate": 0.01}, steps=200)
    changes = json.loads(Path("run/run.json").read_text())["changes"]
    assert changes == {str(steps): {"steps": [60, 200], "learning_rate": [[0.004, 0.003, 0], [0.01]]}}
