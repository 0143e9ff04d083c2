"""What a run counts as its own time, and what it leaves as it was in its process."""

import itertools
import random
import signal
from types import SimpleNamespace

import numba
import numpy as np
import pytest
import torch
from small_runs import small_run, without_figures  # noqa: F401
from support import SB3, logged

import dino_envs
from dino_envs.common import stopwatch


def test_clocks_leave_out_compiling(monkeypatch):
    """On a clock that only the test moves: by 1 in each iteration, and by 1,000 while Numba compiles."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(
        stopwatch, "time", SimpleNamespace(monotonic=lambda: clock.now, process_time=lambda: clock.now)
    )

    def slow_to_compile():
        pass

    @numba.extending.overload(slow_to_compile)
    def _():
        clock.now += 1000
        return lambda: None

    kernel = numba.njit(lambda: slow_to_compile())
    iterations = itertools.count()

    class Compiling(dino_envs.PPO):
        def iterate(self):
            kernel()
            clock.now += 1
            next(iterations)
            return super().iterate()

    run = small_run(overrides={"algorithm": Compiling})
    last, count = logged(run)[-1], next(iterations)
    assert clock.now > 1000 and last["time/seconds"] == last["time/cpu_seconds"] == count
    assert dino_envs.Policy.load(run).facts["cpu_seconds"] == count


def process_state():
    return (
        torch.get_rng_state().tolist(),
        np.random.get_state()[1].tolist(),
        random.getstate(),
        torch.get_num_threads(),
        signal.getsignal(signal.SIGTERM),
    )


@pytest.mark.parametrize("changes", [{"threads": 2}, pytest.param(SB3, marks=pytest.mark.slow)])
def test_training_leaves_the_process_as_it_was(changes):
    before = process_state()
    with torch.no_grad():
        small_run(overrides=changes)
        assert not torch.is_grad_enabled()
    assert process_state() == before


def test_a_run_on_the_cpu_gives_the_generators_of_gpus_back(monkeypatch):
    """With stand-ins for two CUDA devices that are in use, and for Apple's GPU."""
    from dino_envs.policies.architecture import Architecture
    from dino_envs.runs.loop import own_torch_state

    states = {0: "first", 1: "second", "mps": "apple"}
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    for module in (torch.cuda, torch.mps):
        monkeypatch.setattr(module, "get_rng_state", lambda device="mps": states[device])
        monkeypatch.setattr(
            module, "set_rng_state", lambda state, device="mps": states.update({device: state})
        )
    mlp = Architecture.of({"kind": "mlp"}, "the test")
    with own_torch_state(
        SimpleNamespace(device="cpu", games_device="cpu", threads=1, seed=0, architecture=mlp)
    ):
        states.update(dict.fromkeys(states, "reseeded"))
    assert states == {0: "first", 1: "second", "mps": "apple"}


@pytest.mark.slow
def test_a_local_cluster_stays_on_the_loopback_address_though_ray_was_imported_first(monkeypatch):
    import ray
    from ray._private import ray_constants, services

    from dino_envs.common.workers.cluster import _connected

    addresses = []
    monkeypatch.setattr(
        ray_constants, "ENABLE_RAY_CLUSTER", True
    )  # as an import without our setting leaves it
    monkeypatch.setattr(services, "node_ip_address_from_perspective", lambda *_: "the network's address")
    monkeypatch.setattr(ray, "init", lambda *_, **__: addresses.append(ray.util.get_node_ip_address()))
    with _connected("local", None):
        assert addresses in (["127.0.0.1"], ["::1"])
