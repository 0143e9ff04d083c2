"""`benchmark`: from one config to a run on each task, and to the report."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from small_runs import policies_in
from support import DOMINANCE, GIGANTOSAURUS, ROOT, cli

import dino_envs
from dino_envs.benchmarking.plan import BenchmarkConfig, plan_runs
from dino_envs.common.imports import imports_allowed

CORE = dino_envs.suite("core-v0")
TINY = {
    "num_envs": 16,
    "ppo": {"opponents": "self", "rollout_steps": 16, "batch_size": 128},
    "games": {
        DOMINANCE: {"network": {"kind": "lines-v1", "width": 4, "depth": 1}},
        GIGANTOSAURUS: {"network": {"kind": "mlp", "width": 8, "depth": 1}},
    },
}
BRIEFLY = {"fraction": 0.0004, "quiet": True}


def runs_of(config, overrides=None, tasks=CORE.tasks):
    with imports_allowed(True):
        keys = BenchmarkConfig.of(config, overrides or {})
        return plan_runs(keys, "mine", tasks, [0], 1.0, Path("unused"), here=True)


def test_each_task_sets_the_game_and_the_budget_and_a_games_keys_replace_the_general_ones():
    config = TINY | {"games": TINY["games"] | {GIGANTOSAURUS: {"ppo": {"batch_size": 64}}}}
    for run, task in zip(runs_of(config, {f"games.{DOMINANCE}.num_envs": 32}), CORE.tasks, strict=True):
        stored, is_dominance = run.plan.config, task.env == DOMINANCE
        assert (stored["env"], stored["steps"], stored["ppo"]["rollout_steps"]) == (task.env, task.steps, 16)
        assert (stored["num_envs"], stored["ppo"]["batch_size"]) == ((32, 128) if is_dominance else (16, 64))


def test_a_searchs_simulations_count_towards_the_budget():
    config = {"algorithm": "alphazero", "alphazero": {"simulations": [4, 14]}}
    (run,) = runs_of(config, tasks=CORE.tasks[:1])
    assert run.plan.config["steps"] == CORE.tasks[0].steps / (1 + 9)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"env": DOMINANCE}, "each task sets it"),
        ({"steps": 10}, "use --fraction"),
        ({"games": {DOMINANCE: {"options": {"size": 9}}}}, "cannot have 'options'"),
        ({"games": {"memory": {"num_envs": 8}}}, "memory"),
        ({"start_from": "champion-v1"}, "starts from scratch"),
        ({"network": {"kind": "mlp"}}, "cannot play other sizes"),
        ({"ppo": {"entrpy": 0.1}}, "entropy"),
    ],
)
def test_a_config_that_does_not_fit_is_refused_before_any_work(keys, message):
    with pytest.raises(dino_envs.UserError, match=message):
        dino_envs.benchmark(keys, "out", **BRIEFLY)
    assert not Path("out").exists()


@pytest.mark.slow
def test_a_benchmark_resumes_with_more_seeds_and_never_with_another_method():
    first = dino_envs.benchmark(TINY, "out", seeds=1, tasks=["memory"], **BRIEFLY)
    with pytest.raises(dino_envs.UserError, match="continue it with --resume"):
        dino_envs.benchmark(TINY, "out", **BRIEFLY)
    with pytest.raises(dino_envs.UserError, match="began with another config"):
        dino_envs.benchmark(TINY | {"num_envs": 8}, "out", resume=True, **BRIEFLY)

    evaluation = Path("out/memory/seed-0/evaluations/last.json")
    written = evaluation.stat().st_mtime_ns
    both = dino_envs.benchmark(TINY, "out", seeds=2, tasks=["memory"], resume=True, **BRIEFLY)
    assert both.partial and both.scores.shape == (2, 5) and both.scores[0, 3] == first.scores[0, 3]
    assert evaluation.stat().st_mtime_ns == written

    later = dino_envs.benchmark(
        TINY, "later", suite=replace(CORE, first_seed=1), seeds=1, tasks=["memory"], **BRIEFLY
    )
    assert later.scores[0, 3] == both.scores[1, 3] != both.scores[0, 3]

    # As if it had been stopped between its training and its evaluation.
    evaluation.unlink()
    again = dino_envs.benchmark(TINY, "out", seeds=2, tasks=["memory"], resume=True, **BRIEFLY)
    np.testing.assert_array_equal(again.scores, both.scores)
    assert dino_envs.verify("out/results/core-memory-v0/ppo-seed-0.json")["episodes"] > 0


@pytest.mark.slow
def test_the_command_ends_with_a_table_and_curves_and_a_leaderboard_opens_with_them():
    Path("mine.yaml").write_text(yaml.safe_dump(TINY))
    done = cli("benchmark", "mine.yaml", "--seeds", 1, "--fraction", 0.002)  # a few rollouts on each task
    assert done.code == 0 and "mine (partial" in done.out, done.err
    assert Path("runs/mine/curves.csv").read_text().count("\nmine,all,") >= 3
    assert cli("leaderboard", "runs/mine/results").code == 0
    first_table = Path("leaderboard/leaderboard.md").read_text().partition("## Tracks")[0]
    assert "## core-v0" in first_table and "| mine (partial" in first_table


@pytest.mark.slow
@pytest.mark.parametrize("workers", [{"jobs": 2}, {"ray": "local"}], ids=["jobs", "ray"])
def test_the_workers_do_not_change_a_result(workers):
    for out, arguments in {"here": {}, "there": workers}.items():
        dino_envs.benchmark(TINY, out, seeds=2, tasks=["unseen-dice"], **BRIEFLY, **arguments)
    assert Path("there/curves.csv").read_text() == Path("here/curves.csv").read_text()
    assert policies_in("there") == policies_in("here") != {}


@pytest.mark.slow
def test_methods_with_different_keys_share_a_grid():
    search = {"algorithm": "alphazero", "alphazero": {"simulations": 2, "rollout_steps": 8, "batch_size": 64}}
    config = {"num_envs": 16, "grid": {"method": {"PPO": {"ppo": TINY["ppo"]}, "Search": search}}}
    results = dino_envs.benchmark(config, "out", seeds=1, tasks=["self-play"], **BRIEFLY)
    budget = dino_envs.load_result("out/1-Search/self-play/seed-0/evaluations/last.json").budget
    assert results.keys() == {"PPO", "Search"} and budget["training_simulations"] == 2 * budget["steps"]


@pytest.mark.slow
@pytest.mark.parametrize("config", sorted(ROOT.glob("configs/baselines/*")), ids=lambda file: file.stem)
def test_each_baselines_config_trains(config):
    tasks = ["self-play", "memory"]
    arguments = ["--seeds", "1", "--fraction", "0.002", *(f"--task={task}" for task in tasks)]
    command = [sys.executable, "-m", "dino_envs", "benchmark", config.stem, *arguments]
    done = subprocess.run([*command, "--import", ROOT / "training/dqn.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [task.name for task in CORE.report(f"runs/{config.stem}/results")[config.stem].played] == tasks


@pytest.mark.slow
def test_the_ppo_in_one_file_enters_the_suite():
    script = [sys.executable, ROOT / "training/ppo.py", "--seeds", "1", "--fraction", "0.003", "--out", "out"]
    subprocess.run(script, check=True)
    assert np.isfinite(CORE.report("out")["one-file-ppo"].score)
