"""`mlp`: dense layers, with a GRU if it is to remember."""

import itertools
import math
from typing import Annotated, TypeGuard

import torch
from pydantic import Field
from torch import Tensor, nn

from dino_envs.common.schema import Whole
from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.engine.game import Game
from dino_envs.policies.networks.layers import (
    Network,
    NetworkSettings,
    Width,
    autocast_dtype,
    linear,
    or_default,
)


def _is_plain(layer: nn.Module) -> TypeGuard[nn.Linear]:
    """Whether its weights may be used without calling it. A wrapper, or the hook of pruning, forbids that."""
    return type(layer) is nn.Linear and not layer._forward_pre_hooks and not layer._forward_hooks


class Mlp(Network):
    """Dense layers that the policy and the values share. `memory` adds a GRU."""

    has_brief_operators = False  # it is a few large matrix products

    class Settings(NetworkSettings):
        """The network `mlp`: dense layers that the policy and the values share, with an optional GRU.

        Attributes:
            width: The number of units in each hidden layer.
            memory: The number of units in a GRU that carries memory through each seat's decisions, or 0 for
                no GRU. Only PPO trains a network with memory.
        """

        width: Annotated[Width, or_default(256)] = 256
        memory: Annotated[Whole, Field(ge=0, le=4096)] = 0

    def __init__(
        self, game: Game, width: int = 256, depth: int = 2, features: str | bool = True, memory: int = 0
    ) -> None:
        super().__init__(game, features)
        inputs = math.prod(game.observation_shape)
        if self.feature_set:
            inputs += math.prod(self.feature_set.shape)
        sizes = [inputs] + [width] * depth
        self.layers = nn.ModuleList(linear(*pair) for pair in itertools.pairwise(sizes))
        self.memory_size = memory
        if memory:
            self.cell = nn.GRUCell(width, memory)
            self.merge = linear(width + memory, width)
        self.policy_head = linear(width, game.num_actions, 0.01)
        self.value_head = linear(width, MAX_PLAYERS, 0.1)

    def _encode(self, observation: Tensor, features: Tensor | None) -> Tensor:
        hidden = self._first_layer(observation, features).relu_()
        for layer in itertools.islice(self.layers, 1, None):
            hidden = layer(hidden).relu_()
        return hidden

    def _first_layer(self, observation: Tensor, features: Tensor | None) -> Tensor:
        layer = self.layers[0]
        dtype = autocast_dtype(observation)
        if dtype is None or not _is_plain(layer):
            parts = [self.scaled(observation).flatten(1)]
            if self.feature_set:
                parts.append(self.scaled_features(features, parts[0].dtype).flatten(1))
            return layer(torch.cat(parts, dim=1))
        # In training it scales the weights, which are fewer than the inputs. That rounds differently.
        inputs, scale = observation.flatten(1), self.scale.flatten()
        if self.feature_set and features is not None:
            inputs = torch.cat([inputs, features.flatten(1)], dim=1)
            feature_count = inputs.shape[1] - len(scale)
            scale = nn.functional.pad(scale, (0, feature_count), value=1 / self.feature_set.unit)
        return nn.functional.linear(inputs.to(dtype), layer.weight * scale, layer.bias)

    def _heads(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        policy, value = self.policy_head, self.value_head
        if autocast_dtype(hidden) is None or not (_is_plain(policy) and _is_plain(value)):
            return policy(hidden), value(hidden)
        # In training both heads are one product, since a narrow product takes as long as a wide one.
        weight = torch.cat([policy.weight, value.weight])
        bias = torch.cat([policy.bias, value.bias])
        both = nn.functional.linear(hidden, weight, bias).float()
        logits, values = both.split([policy.out_features, value.out_features], dim=1)
        return logits, values

    def _heads_with(self, encoded: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        merged = self.merge(torch.cat([encoded, memory], dim=1)).relu()
        return self._heads(merged)

    def forward(
        self, observation: Tensor, features: Tensor | None = None, memory: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        encoded = self._encode(observation, features)
        if not self.memory_size:
            return self._heads(encoded)
        memory = self.cell(encoded, memory).float()
        return *self._heads_with(encoded, memory), memory

    def unroll(
        self, observation: Tensor, features: Tensor | None, memory: Tensor, first: Tensor, widths: list[int]
    ) -> tuple[Tensor, Tensor]:
        """Do what `Policy.unroll` does, with only the GRU going step by step."""
        encoded = self._encode(observation, features)
        memories = []
        for inputs, is_first in zip(encoded.split(widths), first.split(widths)):
            remembered = memory[: len(inputs)] * ~is_first[:, None]
            memory = self.cell(inputs, remembered).float()
            memories.append(memory)
        return self._heads_with(encoded, torch.cat(memories))
