"""How a network is called: `network(observation, features=..., memory=...)`, with what it asks for.

It asks for features by having a `feature_set`, and for its memory by having a `memory_size`.
"""

import functools
import json
from typing import Any

import torch
from torch import Tensor, nn

from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.engine.features import Features, features_of
from dino_envs.engine.game import Game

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


@functools.lru_cache(maxsize=16)
def _named_features(name: str) -> Features:
    env_id, options, version = json.loads(name)
    return features_of(Game(env_id, **options), version)


# As an operator, the compiled code stays one opaque node if such a call is traced or exported.
_OPERATORS = torch.library.Library("dino_envs", "DEF")
_OPERATORS.define("features(Tensor observation, str name) -> Tensor")
_OPERATORS.impl(
    "features", lambda seen, name: features_for(_named_features(name), seen), "CompositeExplicitAutograd"
)
_OPERATORS.impl(
    "features",
    lambda seen, name: seen.new_empty((seen.shape[0], *_named_features(name).shape), dtype=torch.int8),
    "Meta",
)


def _add_missing_features(name: str, network: nn.Module, arguments: Any, named: Any) -> Call | None:
    if len(arguments) != 1 or named.get("features") is not None:
        return None
    features = torch.ops.dino_envs.features(arguments[0].detach(), name)
    return arguments, named | {"features": features.to(arguments[0].dtype)}


def supply_features(network: nn.Module) -> None:
    """Let `network(observation)` work in a user's own loop. Our trainers pass features, computed once."""
    if feature_set := getattr(network, "feature_set", None):
        name = json.dumps([feature_set.game.id, feature_set.game.options, feature_set.version])
        network.register_forward_pre_hook(functools.partial(_add_missing_features, name), with_kwargs=True)
