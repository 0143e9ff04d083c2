"""Logits with the illegal actions, or the empty seats, left out."""

import torch
from torch import Tensor, nn

from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.policies.model import FORBIDDEN

VECTOR_WIDTH = 16  # torch's softmax is slow on rows that are narrower


def masked(logits: Tensor, masks: Tensor) -> Tensor:
    """It adds to the illegal logits, because filling them would cost a step in the backward pass."""
    return torch.add(logits, 1 - masks, alpha=FORBIDDEN)


def for_softmax(logits: Tensor, masks: Tensor) -> Tensor:
    """Masked, and with illegal actions appended if there are so few that torch would not vectorise."""
    missing = VECTOR_WIDTH - logits.shape[1]
    logits = masked(logits, masks)
    return nn.functional.pad(logits, (0, missing), value=FORBIDDEN) if missing > 0 else logits


def share_logits(values: Tensor, players: Tensor) -> Tensor:
    """Values (N, 4) as logits over the seats that are taken."""
    is_empty_seat = torch.arange(MAX_PLAYERS, device=values.device) >= players[:, None]
    return values.masked_fill(is_empty_seat, FORBIDDEN)
