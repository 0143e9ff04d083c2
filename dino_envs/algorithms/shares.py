"""Targets for a value that is each seat's share of the win."""

import torch
from torch import Tensor

from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.policies.network_calls import share_logits


def rotated(shares: Tensor, by: Tensor, players: Tensor) -> Tensor:
    """Return shares by seat, (..., 4), counted from seat `by`."""
    seats, players = torch.arange(MAX_PLAYERS, device=shares.device), players[..., None]
    return shares.gather(-1, torch.where(seats < players, (seats + by[..., None]) % players, seats))


def value_targets(estimates: Tensor, ended: Tensor, final: Tensor, td_lambda: float) -> Tensor:
    """Return TD(lambda) targets from estimates of the shares. All are (T, N, ...) and by absolute seat."""
    targets, later = torch.empty_like(estimates), estimates[-1]
    for step in reversed(range(len(estimates))):
        later = torch.where(ended[step, :, None], final[step], later)
        later = targets[step] = (1 - td_lambda) * estimates[step] + td_lambda * later
    return targets


def share_loss(values: Tensor, targets: Tensor, players: Tensor) -> Tensor:
    """Return the cross-entropy of a network's values, (B, 4), against shares that start with the mover's."""
    return -(targets * share_logits(values, players).log_softmax(dim=1)).sum(dim=1).mean()
