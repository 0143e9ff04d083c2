"""Training runs: that they learn, repeat, and survive whatever stops them."""

import errno
import json
import os
import signal
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
import torch
from small_runs import SMALL, slow, small_run
from support import (
    ALPHAZERO,
    DOMINANCE,
    GIGANTOSAURUS,
    SB3,
    SELF_PLAY,
    checkpoint,
    cli,
    logged,
    planned,
    posix_only,
    python,
    row_of,
    start_cli,
    tiny_config,
    train,
    wait_for,
)

import dino_envs
from dino_envs.common.yaml_input import read_yaml
from dino_envs.runs.checkpoint import checkpoint_tensors
from dino_envs.runs.loop import Run


@pytest.mark.slow
def test_ppo_learns():
    changes = {
        "env": GIGANTOSAURUS,
        "options": {},
        "num_envs": 256,
        "network": {"width": 64},
        "ppo.shaping": 0.3,
    }
    folder = train(steps=150_000, overrides=changes | {"ppo.batch_size": 512, "evaluation.every": 10**6})
    assert row_of(dino_envs.tournament(GIGANTOSAURUS, [folder, "random"], 200), "run").score > 0.85


@pytest.mark.slow
def test_alphazero_learns():
    settings = {"simulations": 8, "rollout_steps": 8, "batch_size": 128, "reuse": 4, "guidance_until": 1}
    changes = ALPHAZERO | {
        "alphazero": settings,
        "network": {"kind": "conv", "width": 16, "depth": 1},
        "num_envs": 128,
    }
    folder = train(steps=10_000, overrides=changes | {"learning_rate": 1e-2, "evaluation.every": 10**6})
    assert (
        row_of(dino_envs.tournament(DOMINANCE, [folder, "random"], 200, size=5, match=False), "run").score
        > 0.85
    )


def test_a_run_leaves_a_complete_folder_and_ends_with_a_tournament():
    done = cli("train", tiny_config(), "--seed", 5, "--set", "learning_rate=3e-4")
    folder = Path("runs/tiny")
    assert done.code == 0 and "Head to head" in done.out
    assert read_yaml(folder / "config.yaml")["learning_rate"] == [3e-4]
    facts = json.loads((folder / "run.json").read_text())
    assert (facts["format"], facts["seed"], facts["versions"]["torch"]) == (1, 5, version("torch"))
    assert "eval/random" in logged(folder)[-1]
    assert any((folder / "tensorboard").iterdir()) and (folder / "tournament.json").exists()


@pytest.mark.parametrize("changes", [SELF_PLAY, slow(ALPHAZERO), slow(SB3)], ids=["ppo", "alphazero", "sb3"])
def test_the_same_seed_trains_the_same_policy(changes):
    first, second, other = (
        (train(out, seed=seed, overrides=changes) / "policy.safetensors").read_bytes()
        for out, seed in [("a", 0), ("b", 0), ("c", 1)]
    )
    assert first == second != other


@pytest.mark.parametrize(
    "changes", [SELF_PLAY, ALPHAZERO, {"network.memory": 8}], ids=["ppo", "alphazero", "memory"]
)
@pytest.mark.parametrize("env_id", [DOMINANCE, GIGANTOSAURUS])
@pytest.mark.slow
def test_every_trainer_plays_every_table_and_restores_all_that_it_saved(env_id, changes):
    variants = [{"options": {"players": players}} for players in (2, 3, 4)]
    folder = train(overrides=changes | {"env": env_id, "options": {}, "variants": variants})
    saved, header = checkpoint()
    run = Run(planned(read_yaml(folder / "config.yaml")).stages[-1])
    restored = checkpoint_tensors(run.algorithm)
    assert restored.keys() == saved.keys() and any("exp_avg" in name for name in saved)
    assert all(torch.equal(restored[name], saved[name]) for name in saved)
    assert run.algorithm.steps == header["steps"] >= 1000
    assert not dino_envs.tournament(env_id, [folder, "random"], 4, players=4).forfeits


KILLED_WHILE_SAVING = """
import os, pathlib, signal, dino_envs
replace, saves = pathlib.Path.replace, []

def die_in_the_third_checkpoint(draft, target):
    saves.extend([target] * (target.name == "checkpoint.safetensors"))
    if len(saves) == 3:
        os.truncate(draft, 1000)
        os.kill(os.getpid(), signal.SIGKILL)
    return replace(draft, target)

pathlib.Path.replace = die_in_the_third_checkpoint
dino_envs.train("tiny.yaml", "run", steps=3000, overrides=%r)
"""


@posix_only
@pytest.mark.slow
def test_a_run_killed_in_mid_checkpoint_resumes():
    tiny_config()
    assert (
        python(KILLED_WHILE_SAVING % (SELF_PLAY | {"checkpoint_seconds": 0}), check=False).returncode
        == -signal.SIGKILL
    )
    _, header = checkpoint()
    assert list(Path("run").glob(".checkpoint*.tmp")) and 0 < header["steps"] < 3000
    assert logged()[-1]["steps"] > header["steps"]

    assert cli("train", "tiny.yaml", "--out", "run", "--resume").code == 0
    after, history = checkpoint()[0], logged()
    assert history[:3] == header["history"] and history[-1]["steps"] >= 3000
    assert (np.diff([row["steps"] for row in history]) > 0).all()
    whole, _ = checkpoint(train("whole", SELF_PLAY, steps=3000))
    assert after.keys() == whole.keys() and all(torch.equal(after[name], whole[name]) for name in whole)
    assert not list(Path("run").glob(".*.tmp"))


@posix_only
@pytest.mark.slow
def test_ctrl_c_saves_and_a_second_process_is_kept_out():
    process = start_cli(
        "train", tiny_config(), "--out", "run", "--steps", 10**9, "--set", "checkpoint_seconds=1e6"
    )
    wait_for(Path("run/metrics.csv").exists, process)
    assert "another process" in cli("train", "run", "--resume").err
    process.send_signal(signal.SIGINT)
    _, err = process.communicate()
    assert (
        process.returncode == 130
        and f"Saved at step {checkpoint()[1]['steps']:,}" in err
        and "Traceback" not in err
    )


def test_a_full_disk_leaves_the_last_checkpoint(monkeypatch):
    before = (train() / "checkpoint.safetensors").read_bytes()
    fsync = os.fsync

    def no_room_for_large_files(descriptor):
        if os.fstat(descriptor).st_size > 20_000:
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", no_room_for_large_files)
    done = cli("train", "run", "--resume", "--steps", 2000)
    assert done.code == 2 and "No space left" in done.err and "--resume" in done.err
    assert Path("run/checkpoint.safetensors").read_bytes() == before


@pytest.mark.parametrize("changes", [{}, slow(ALPHAZERO), slow(SB3)], ids=["ppo", "alphazero", "sb3"])
def test_a_nan_loss_leaves_the_last_checkpoint(changes):
    before = (train(overrides=changes) / "checkpoint.safetensors").read_bytes()
    done = cli("train", "run", "--resume", "--steps", 9000, "--set", "learning_rate=1e30")
    assert done.code == 2 and "NaN" in done.err
    assert Path("run/checkpoint.safetensors").read_bytes() == before


def test_a_run_can_start_from_another_policy():
    first = train("first")
    second = train(seed=1, overrides={"start_from": str(first), "learning_rate": 1e-9})
    before, after = (dino_envs.Policy.load(run).network.state_dict() for run in (first, second))
    assert before and all(torch.allclose(before[name], after[name], atol=1e-6) for name in before)
    with pytest.raises(ValueError, match="'start_from': its network differs"):
        train("third", overrides={"start_from": str(first), "network.depth": 2})


@pytest.mark.slow
def test_exploit_finds_the_weakness_of_a_predictable_agent():
    options = [
        "--option",
        "size=5",
        "--option",
        "match=false",
        "--set",
        "evaluation.episodes=2",
        "--set",
        "threads=1",
    ]
    done = cli(
        "exploit",
        "sample_agents:First",
        "--env",
        DOMINANCE,
        *options,
        "--steps",
        25_000,
        "--set",
        "num_envs=64",
        "--episodes",
        200,
        "--method",
        "ppo",
    )
    assert done.code == 0 and "lower bound" in done.out
    assert json.loads(Path("runs/exploit/tournament.json").read_text())["best_response"]["score_low"] > 0.6


def test_a_policy_that_is_evaluated_as_stochastic_samples_wherever_it_is_an_agent():
    run = small_run(overrides={"evaluation.temperature": 1})
    t = dino_envs.make_batch("dominance-v0", 64, **SMALL["options"]).reset(seed=0)

    def first_moves(name):
        agent = dino_envs.make_agent(name, "dominance-v0", seed=0, **SMALL["options"])
        return set(agent.act(t.observation[[0] * 64], t.action_mask[[0] * 64]).tolist())

    assert len(first_moves(str(run))) > 1 and len(first_moves(f"{run}:temperature=0")) == 1
