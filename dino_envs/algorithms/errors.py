"""What can go wrong in training, and how the user is told."""

import contextlib
import warnings
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from dino_envs.common.errors import UserError
from dino_envs.common.terminal import say
from dino_envs.policies.model import FORBIDDEN
from dino_envs.policies.network_calls import Outputs

ROUNDING = 0.03  # of the outputs' size: more than bfloat16 or a fused layer accounts for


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


def _differ(in_training: Tensor, in_play: Tensor) -> bool:
    is_unmasked = in_play > FORBIDDEN / 2
    gap = (in_training.detach() - in_play) * is_unmasked
    return bool(gap.norm() > ROUNDING * (in_play * is_unmasked).norm())


def warn_if_modes_differ(in_training: Outputs, in_play: Outputs) -> None:
    """PPO's ratio compares the policy that trains with the one that played, and takes them for the same."""
    if _differ(in_training.logits, in_play.logits) or _differ(in_training.values, in_play.values):
        warnings.warn(
            "The network gives other outputs when it trains than when it plays, as with dropout or batch "
            "norm. So PPO's ratio is not 1 even before an update, and its clipping is partly spent on noise. "
            "Leave out the dropout, or use layer norm.",
            stacklevel=2,
        )
