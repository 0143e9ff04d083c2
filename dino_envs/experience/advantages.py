"""`seat_advantages` for tensors, on their own device."""

import numpy as np
import torch
from torch import Tensor

from dino_envs.envs import tensors
from dino_envs.envs.returns import Credit, Discounts, Steps, credit_kernel


def tensor_advantages(steps: Steps, gamma: float, gae_lambda: float) -> Credit:
    """Every field of `steps` is a tensor of the shape that `seat_advantages` asks for. None is checked."""
    steps = Steps(*(tensor.contiguous() for tensor in steps))
    values: Tensor = steps.values
    credit = Credit(
        advantages=torch.empty_like(values),
        returns=torch.empty_like(values),
        valid=torch.empty_like(values, dtype=torch.bool),
    )
    discounts = Discounts(np.float32(gamma), np.float32(gae_lambda), has_values=True)
    tensors.launch(credit_kernel, values.device, values.shape[1], steps, discounts, credit)
    return credit
