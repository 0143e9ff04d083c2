"""Run a network as it plays, and leave it as it was."""

import contextlib
from collections.abc import Iterator

from torch import nn

from dino_envs.policies.network_state import copy_of_network, unwrapped


@contextlib.contextmanager
def in_eval_mode(network: nn.Module) -> Iterator[None]:
    """It goes through `eval()` and `train()`, which a module may override. Each part gets its mode back."""
    modes = [(module, module.training) for module in network.modules()]
    if not any(was_training for _, was_training in modes):
        yield
        return
    network.eval()
    try:
        yield
    finally:
        for module, was_training in modes:  # parents come first, and set their children too
            if module.training != was_training:
                module.train(was_training)


def playing_copy(network: nn.Module) -> nn.Module:
    """A copy on the CPU, in eval mode and without wrappers, which can be run at no cost to the original."""
    copied = copy_of_network(network)
    _unwrap_parts(copied)
    copied.cpu()
    copied.eval()
    return copied


def _unwrap_parts(module: nn.Module) -> None:
    for name, child in list(module.named_children()):
        inner = unwrapped(child)
        if inner is not child:
            setattr(module, name, inner)
        _unwrap_parts(inner)
