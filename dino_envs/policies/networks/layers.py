"""What the built-in networks share."""

import math
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import BeforeValidator, Field
from torch import Tensor, nn

from dino_envs.common.schema import Flag, Schema, Whole, as_flag
from dino_envs.engine.features import FIRST, Features, feature_versions, features_of
from dino_envs.engine.game import Game

Width = Annotated[Whole, Field(ge=1, le=4096)]
Depth = Annotated[Whole, Field(ge=1, le=40)]


def _as_version(value: Any) -> Any:
    """Read `true` as the first version, which it always stays."""
    value = as_flag(value)
    if not isinstance(value, str | bool):
        raise ValueError("should be true, false or a version such as v0")
    if isinstance(value, str):
        return value.strip().lower()
    return FIRST if value else False


class NetworkSettings(Schema):
    """The keys that the networks `mlp`, `conv` and `lines` share.

    Attributes:
        depth: The number of hidden layers in `mlp`, or of residual blocks in `conv` and `lines`.
        features: The version of the game's fixed features that the network is given, or `false` for the raw
            observation alone. `true` always means `v0`.
    """

    depth: Depth = 2
    features: Annotated[str | Flag, BeforeValidator(_as_version)] = FIRST


def or_default(default: int) -> BeforeValidator:
    """Runs of format 1 wrote null for a width that was left out."""
    return BeforeValidator(lambda value: default if value is None else value)


def linear(inputs: int, outputs: int, gain: float = math.sqrt(2)) -> nn.Linear:
    """Return a layer with orthogonal weights of the given `gain`, and a bias of zero."""
    layer = nn.Linear(inputs, outputs)
    if not layer.weight.is_meta:
        nn.init.orthogonal_(layer.weight, gain)
        nn.init.zeros_(layer.bias)
    return layer


def autocast_dtype(inputs: Tensor) -> torch.dtype | None:
    """The type to which layers will cast these inputs, or None outside autocast."""
    device_type = inputs.device.type
    if inputs.is_meta or not torch.is_autocast_enabled(device_type):  # torch refuses the question for meta
        return None
    return torch.get_autocast_dtype(device_type)


def in_float32(layer: nn.Module, inputs: Tensor) -> Tensor:
    """Apply a small head in float32, so that it keeps all its digits under autocast."""
    if autocast_dtype(inputs) is None:
        return layer(inputs.float())
    with torch.autocast(inputs.device.type, enabled=False):
        return layer(inputs.float())


class Network(nn.Module):
    """The base of our networks. It finds their features, and scales their inputs."""

    takes_int8 = True  # as well as float32: it casts at its first layer
    has_brief_operators = True  # so that threads gain more from sharing its rows than each operator
    scale: Tensor

    def __init__(self, game: Game, features: str | bool) -> None:
        super().__init__()
        version = FIRST if features is True else features
        if version == FIRST and FIRST not in feature_versions(game):  # the default, which a game may lack
            version = False
        self.feature_set: Features | None = features_of(game, version) if version else None
        high = torch.from_numpy(np.maximum(game.layout.observation_high, 1).astype(np.float32))
        self.register_buffer("scale", high.rsqrt())

    def heads(self) -> list[nn.Module]:
        """Return the output layers, which Muon does not suit. The last one gives the values."""
        return [self.get_submodule("policy_head"), self.get_submodule("value_head")]

    def scaled(self, observation: Tensor) -> Tensor:
        """Each entry divided by the root of its largest value, in the type that the layers compute in."""
        dtype = autocast_dtype(observation) or self.scale.dtype
        return observation.to(dtype) * self.scale.to(dtype)

    def scaled_features(self, features: Tensor | None, dtype: torch.dtype) -> Tensor:
        assert self.feature_set is not None
        if features is None:
            raise TypeError("this network also takes features: pass network.feature_set(observations)")
        unit = self.feature_set.unit
        return features.to(dtype) if unit == 1 else features.to(dtype) * (1 / unit)


def runs_in_parts(network: type) -> bool:
    """Tell whether threads should share a network's rows. Only ours are known to treat each row by itself."""
    is_ours = network.__module__.startswith("dino_envs.")
    return is_ours and issubclass(network, Network) and network.has_brief_operators
