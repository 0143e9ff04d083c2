"""How a network is called: `network(observation, features=..., memory=...)`, with what it asks for.

It asks for features by having a `feature_set`, and for its memory by having a `memory_size`.
"""

from typing import Any

import torch
from torch import Tensor, nn

from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.engine.features import Features

Call = tuple[tuple[Any, ...], dict[str, Any]]


def network_inputs(
    network: nn.Module, observation: Tensor, features: Tensor | None, memory: Tensor | None
) -> Call:
    if not getattr(network, "takes_int8", False):
        observation, features = observation.float(), None if features is None else features.float()
    named = {"features": features, "memory": memory}
    return (observation,), {name: value for name, value in named.items() if value is not None}


def by_seat(values: Tensor) -> Tensor:
    """A value for the mover alone leaves the others at 0: as logits, they split the rest evenly."""
    return nn.functional.pad(values[:, None], (0, MAX_PLAYERS - 1)) if values.ndim == 1 else values


def features_for(feature_set: Features, observation: Tensor) -> Tensor:
    return torch.from_numpy(feature_set(observation.detach().cpu().numpy())).to(observation.device)
