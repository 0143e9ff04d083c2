"""A run neither depends on nor changes its caller's generators, threads and modes in torch."""

import contextlib
from collections.abc import Iterator

import torch

from dino_envs.algorithms.setup import Setup
from dino_envs.policies.devices import find_device, torch_threads


@contextlib.contextmanager
def _generators_restored(device: torch.device) -> Iterator[None]:
    """`torch.manual_seed` reseeds every GPU, even in a run on the CPU, but `fork_rng` restores only those
    that it is given. CUDA is left alone while nobody uses it, since asking for its state would start it."""
    uses_cuda = device.type == "cuda" or torch.cuda.is_initialized()
    cuda_devices = range(torch.cuda.device_count()) if uses_cuda else []
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(cuda_devices, device_type="cuda"))
        if torch.backends.mps.is_available():
            stack.callback(torch.mps.set_rng_state, torch.mps.get_rng_state())
        yield


@contextlib.contextmanager
def own_torch_state(setup: Setup) -> Iterator[None]:
    device = find_device(setup.device)
    with (
        torch_threads(setup.threads),
        _generators_restored(device),
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device.type, enabled=False),
    ):
        torch.default_generator.manual_seed(setup.seed)
        if device.type != "cpu":
            torch.manual_seed(setup.seed)
        yield
