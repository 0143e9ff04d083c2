"""Our Muon is torch's, in a precision that suits the machine."""

import contextlib
import types

import pytest
import torch
from support import ALPHAZERO, DOMINANCE, planned

import dino_envs
from dino_envs.algorithms.muon import Muon
from dino_envs.policies import devices


@pytest.mark.parametrize("shape", [(8, 20), (20, 8)])
def test_it_takes_the_steps_of_torchs_own(shape):
    torch.manual_seed(0)
    start = torch.randn(shape)
    weights = [torch.nn.Parameter(start.clone()) for _ in range(2)]
    ours = Muon(weights[:1], 0.1, torch.float32)
    theirs = torch.optim.Muon(weights[1:], weight_decay=0.1, adjust_lr_fn="match_rms_adamw")
    for _ in range(5):
        weights[0].grad = weights[1].grad = torch.randn(shape)
        ours.step(), theirs.step()
    assert (weights[0] - weights[1]).norm() < 0.05 * (weights[1] - start).norm()


def test_nothing_uses_bfloat16_where_it_is_emulated(monkeypatch):
    monkeypatch.setattr(devices.binding, "get_host_cpu_features", lambda: {"avx2": True})
    plan = planned({"env": DOMINANCE, "num_envs": 2, **ALPHAZERO})
    algorithm = dino_envs.AlphaZero(plan.settings, plan.setup)
    assert not algorithm.policy.bfloat16 and algorithm.optimizers[1].dtype == torch.float32
    with pytest.warns(UserWarning, match="only emulates"):
        planned({"env": DOMINANCE, "precision": "bfloat16"})


@pytest.mark.parametrize(("capability", "is_used"), [((7, 5), False), ((8, 0), True)], ids=["T4", "A100"])
def test_a_gpu_that_only_emulates_bfloat16_does_not_count(monkeypatch, capability, is_used):
    """Only the hardware is mocked. torch's own test, which by default counts emulation, does the judging."""
    card = types.SimpleNamespace(major=capability[0], minor=capability[1])
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device", lambda device: contextlib.nullcontext())
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: card)
    monkeypatch.setattr(torch.cuda, "_check_bf16_tensor_supported", lambda device: True)
    assert torch.cuda.is_bf16_supported()
    assert devices.uses_bfloat16("auto", torch.device("cuda")) == is_used
