"""Whatever stops a run loses no work, and what does not fit is refused by name."""

import math
import shutil
import signal
from pathlib import Path

import pytest
import torch
from small_runs import slow, without_figures  # noqa: F401
from support import (
    ALPHAZERO,
    GIGANTOSAURUS,
    MEMORY_TASK,
    ROOT,
    SB3,
    SELF_PLAY,
    checkpoint,
    cli,
    logged,
    posix_only,
    start_cli,
    tiny_config,
    train,
    wait_for,
)

import dino_envs
from dino_envs.policies.tensor_files import write_tensors

MEMORY = {
    "env": GIGANTOSAURUS,
    "options": MEMORY_TASK | {"max_turns": 60},
    "network.memory": 4,
    "ppo.opponents": "expert",
}
DROPOUT = {"network": "sample_parts:Net", "algorithm": "sample_parts:AnchoredPPO"}


@pytest.mark.parametrize(
    "changes",
    [SELF_PLAY, slow(MEMORY), DROPOUT, ALPHAZERO, slow(SB3)],
    ids=["ppo", "memory", "own", "zero", "sb3"],
)
def test_a_resumed_run_ends_exactly_as_an_unbroken_one(changes):
    train("whole", changes, allow_imports=True)
    train(
        "broken", changes, allow_imports=True, callbacks=lambda run, metrics: run.steps > 400 and run.stop()
    )
    assert checkpoint("broken")[1]["steps"] < 1000
    dino_envs.train("broken", resume=True, quiet=True, allow_imports=True)
    (whole, _), (resumed, _) = checkpoint("whole"), checkpoint("broken")
    assert whole.keys() == resumed.keys() and all(torch.equal(whole[name], resumed[name]) for name in whole)


@posix_only
@pytest.mark.slow
def test_sigterm_to_a_sweep_saves_every_run():
    changes = [
        "--set",
        "seeds=[0, 1, 2]",
        "--set",
        "checkpoint_seconds=1e6",
        "--steps",
        10**9,
        "--set",
        "evaluation.every=1",
    ]
    process = start_cli("train", tiny_config(), "--out", "sweep", "--jobs", 2, *changes)
    wait_for(lambda: len(list(Path("sweep").glob("*/metrics.csv"))) == 2, process)
    process.send_signal(signal.SIGTERM)
    _, err = process.communicate()
    assert process.returncode == 130 and "--resume" in err and "Traceback" not in err
    assert [checkpoint(run)[1]["steps"] > 0 for run in Path("sweep").glob("seed-*")] == [True, True]


@pytest.mark.parametrize("start", ["base", "stage.yaml"])
def test_a_run_resumes_after_its_start_has_gone(start):
    train("base"), tiny_config("stage.yaml")
    train(overrides={"start_from": start, "network": None})
    shutil.rmtree("base"), Path("stage.yaml").unlink()
    assert cli("train", "tiny.yaml", "--out", "run", "--resume", "--steps", 1500).code == 0
    assert checkpoint()[1]["steps"] >= 1500


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        (ALPHAZERO, "algorithm: alphazero"),
        ({"network.width": 8}, "network"),
        ({"seed": 1}, "seed: 1"),
        ({"options.players": 3}, "'players': 3"),
    ],
)
def test_another_runs_checkpoint_is_refused(changes, reason):
    shutil.copy(train("other", changes) / "checkpoint.safetensors", train())
    before = Path("run/config.yaml").read_text()
    done = cli("train", "run", "--resume", "--steps", 2000)
    assert done.code == 2 and "checkpoint.safetensors does not fit" in done.err and reason in done.err
    assert Path("run/config.yaml").read_text() == before


def test_a_checkpoint_of_format_1_is_checked_too():
    stored = Path(shutil.copytree(ROOT / "tests/data/format-1", "stored"))
    tensors, header = checkpoint(stored / "run")
    shrunk = tensors | {"optimizer/0/0/exp_avg": torch.zeros(1)}
    write_tensors(stored / "run/checkpoint.safetensors", shrunk, header | {"format": 1})
    assert "its optimiser is for other weights" in cli("train", stored / "run", "--resume").err
    shutil.copy(stored / "alphazero-run/checkpoint.safetensors", stored / "run")
    (stored / "run/policy.safetensors").unlink()
    assert "algorithm: alphazero" in cli("train", stored / "run", "--resume").err


def test_a_checkpoint_with_a_flipped_bit_is_refused():
    file = train() / "checkpoint.safetensors"
    content = bytearray(file.read_bytes())
    content[-1000] ^= 1
    file.write_bytes(content)
    assert "checkpoint.safetensors is damaged" in cli("train", "run", "--resume").err


def hold_open(monkeypatch, name, tries):
    """As on Windows, that many writes of the file fail. Returns the refusals that are left."""
    replace, refusals = Path.replace, [True] * tries

    def held_open(draft, target):
        if target.name == name and refusals and refusals.pop():
            raise PermissionError(13, "Access is denied")
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", held_open)
    monkeypatch.setattr("dino_envs.common.files.SECONDS_BETWEEN_TRIES", ())
    return refusals


def test_a_log_that_cannot_be_replaced_never_stops_a_run(monkeypatch, capsys):
    hold_open(monkeypatch, "metrics.csv", 1)
    assert logged(train()) == checkpoint()[1]["history"]
    assert capsys.readouterr().err.count("The run goes on.") == 1


def test_nor_is_it_tried_again_at_every_row(monkeypatch):
    monkeypatch.setattr("dino_envs.runs.metrics.SECONDS_AFTER_A_FAILURE", math.inf)
    refusals = hold_open(monkeypatch, "metrics.csv", 100)
    train()
    assert len(checkpoint()[1]["history"]) > 2 and len(refusals) == 98  # the first row, and the end


def test_a_policy_that_is_held_open_stops_a_run_only_at_its_end(monkeypatch):
    refusals = hold_open(monkeypatch, "policy.safetensors", 1)
    run = train(overrides={"checkpoint_seconds": 0})
    assert not refusals and dino_envs.Policy.load(run).facts["steps"] >= 1000
    refusals.append(True)
    done = cli("train", "run", "--resume")
    assert done.code == 2 and "another program has it open" in done.err and "--resume" in done.err
