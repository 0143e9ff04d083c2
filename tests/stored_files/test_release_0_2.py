"""Trainers written or stored with release 0.2.0 still work. The files in tests/data never change."""

import shutil

import pytest
import released_subclasses
import torch
from support import ALPHAZERO, ROOT, checkpoint, train

import dino_envs

RUNS = ROOT / "tests/data/trainers-0.2.0"
WITHOUT_EVALUATION = {"evaluation": {"opponents": [], "final_episodes": 0}}


class Watcher(dino_envs.Callback):
    def on_start(self, run):
        self.restored = {name: tensor.clone() for name, tensor in run.algorithm.tensors().items()}
        self.algorithm = run.algorithm

    def on_log(self, run, metrics):
        self.metrics = metrics


def last_metrics(algorithm, overrides=None, **arguments):
    watcher = Watcher()
    overrides = {"algorithm": algorithm, **WITHOUT_EVALUATION, **(overrides or {})}
    train(overrides=overrides, callbacks=[watcher], **arguments)
    return watcher.metrics


@pytest.mark.parametrize(("name", "win"), [("Doubled", 2), ("Rewritten", 3)])
def test_a_subclass_of_ppo_is_paid_its_own_reward(name, win):
    overrides = {"ppo.opponents": {"self": 1, "random": 1}, "ppo.gae_lambda": 1}
    metrics = last_metrics(getattr(released_subclasses, name), overrides)
    assert metrics["train/largest_return"] == pytest.approx(win, abs=1e-4)


def test_a_subclass_that_saves_its_own_state_gets_it_back_once():
    first = last_metrics(released_subclasses.Keeper)
    later = last_metrics(released_subclasses.Keeper, resume=True, steps=2000)
    assert later["train/seen"] == later["train/updates"] == later["train/teacher_steps"] > first["train/seen"]


@pytest.mark.parametrize("name", ["Imitator", "Sampler"])
def test_a_subclass_of_alphazero_trains_and_resumes(name):
    overrides = {key: value for key, value in ALPHAZERO.items() if key != "algorithm"}
    overrides["alphazero"] = overrides["alphazero"] | {"buffer_size": 600}
    last_metrics(getattr(released_subclasses, name), overrides)
    assert (
        last_metrics(getattr(released_subclasses, name), overrides, resume=True, steps=1500)["steps"] >= 1500
    )


@pytest.mark.parametrize("name", ["self-play", "memory", "keeper", "alphazero", "sb3"])
def test_a_checkpoint_resumes_with_its_weights_optimiser_and_games(name):
    shutil.copytree(RUNS / name, "run")
    stored, header = checkpoint()
    watcher = Watcher()
    dino_envs.train(
        "run", resume=True, steps=header["steps"] + 1, callbacks=[watcher], quiet=True, allow_imports=True
    )
    for key in stored:
        if key.startswith(("network/", "optimizer/", "snapshots/")):
            assert torch.equal(watcher.restored[key], stored[key])

    def positions(tensors):
        parts = [tensors[key].flatten() for key in sorted(tensors) if key.endswith("/states")]
        return torch.cat(parts)

    assert torch.equal(positions(watcher.restored), positions(stored))
    assert watcher.metrics["steps"] > header["steps"]
    if name == "keeper":
        assert watcher.metrics["train/teacher_steps"] == stored["attribute/updates"] + 1
    if name == "alphazero":
        assert len(watcher.algorithm.boards[0].buffer["players"]) > len(stored["buffer/players"])
