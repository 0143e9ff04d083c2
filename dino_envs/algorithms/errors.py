"""What can go wrong in training, and how the user is told."""

import contextlib
from collections.abc import Iterator

import torch
from torch import nn

from dino_envs.common.errors import UserError
from dino_envs.common.terminal import say


class DivergedError(UserError):
    def __init__(self) -> None:
        super().__init__("the loss or the network became NaN or infinite. Lower learning_rate.")


@contextlib.contextmanager
def gpu_memory_for(what: str, keys: str) -> Iterator[None]:
    """If the GPU's memory runs out inside, say which of the config's `keys` to lower."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise UserError(f"the GPU ran out of memory for {what}. Lower {keys}.") from error


def say_on_the_host(what: str) -> None:
    say(f"{what} cannot run on the GPU, so it runs on the host (the CPU).", stderr=True)


def batch_norm_in(network: nn.Module) -> str | None:
    """The name of a layer that needs several rows whenever it trains, if there is one."""
    for name, module in network.named_modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            return f"{name} ({type(module).__name__})"
    return None
