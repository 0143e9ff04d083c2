"""A run neither depends on nor changes its caller's generators, threads and modes in torch."""

import contextlib
from collections.abc import Iterator

import torch

from dino_envs.algorithms.setup import Setup
from dino_envs.policies.devices import find_device, own_generators, seed_generators, torch_threads


@contextlib.contextmanager
def own_torch_state(setup: Setup) -> Iterator[None]:
    """Give a run its own threads, modes and global generators, and the caller's back afterwards."""
    devices = {device := find_device(setup.device), torch.device(setup.games_device)}
    with (
        torch_threads(setup.threads),
        own_generators(devices),
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device.type, enabled=False),
    ):
        seed_generators(setup.seed, devices)
        yield
