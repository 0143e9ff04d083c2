"""Muon (Jordan and others, 2024). torch's own always works in bfloat16, which without hardware for it
makes a step 10 to 40 times slower."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from dino_envs.policies.devices import has_native_bfloat16
from dino_envs.policies.heads import output_weights
from dino_envs.policies.policy import Policy

MOMENTUM = 0.95
NEWTON_SCHULZ, NEWTON_SCHULZ_STEPS = (3.4445, -4.775, 2.0315), 5


def orthogonalised(matrices: Tensor) -> Tensor:
    """Return roughly U V' for each of a stack of matrices U S V'."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    linear, cubic, quintic = NEWTON_SCHULZ
    matrices = matrices / torch.linalg.matrix_norm(matrices, keepdim=True).clamp(min=1e-7)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=linear)
    return matrices


class Muon(torch.optim.Optimizer):
    """An optimiser for weight matrices, which orthogonalises their momentum.

    For matrices. Its steps are scaled to the size of AdamW's, so that one learning rate serves both.
    """

    def __init__(self, weights: Iterable[Tensor], weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(weights, {"lr": 1e-3, "weight_decay": weight_decay})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_shape = defaultdict(list)  # a small matrix takes as long alone as in a stack
            for weight in (each for each in group["params"] if each.grad is not None):
                by_shape[weight.shape].append(weight)
            for shape, weights in by_shape.items():
                directions = orthogonalised(torch.stack(list(map(self._nesterov, weights))).to(self.dtype))
                size = group["lr"] * 0.2 * math.sqrt(max(shape))
                for weight, direction in zip(weights, directions):
                    weight.mul_(1 - group["lr"] * group["weight_decay"]).add_(direction, alpha=-size)

    def _nesterov(self, weight: Any) -> Tensor:
        """Add a weight's gradient to its momentum, and return Nesterov's direction."""
        state = self.state[weight]
        if "momentum_buffer" not in state:
            state["momentum_buffer"] = torch.zeros_like(weight)
        return weight.grad.lerp(state["momentum_buffer"].lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM)


def split_hidden(policy: Policy, wanted: bool) -> tuple[list[Tensor], list[Tensor]]:
    """Return the matrices of the hidden layers, which suit Muon, if it is `wanted`; and all other weights."""
    weights: list[Tensor] = list(policy.network.parameters())
    if not wanted:
        return [], weights
    heads = set(output_weights(policy.network, policy.game))
    hidden = {weight for weight in weights if weight.ndim == 2 and weight not in heads}
    return [each for each in weights if each in hidden], [each for each in weights if each not in hidden]


def muon_for(hidden: list[Tensor], weight_decay: float, policy: Policy) -> list[Muon]:
    native = policy.bfloat16 and has_native_bfloat16(policy.device)
    return [Muon(hidden, weight_decay, torch.bfloat16 if native else torch.float32)] if hidden else []
