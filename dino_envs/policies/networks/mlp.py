"""`mlp`: dense layers, with a GRU if it is to remember."""

import itertools
import math
from typing import Annotated, cast

import torch
from pydantic import Field
from torch import Tensor, nn

from dino_envs.common.schema import Whole
from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.engine.game import Game
from dino_envs.policies.networks.layers import Network, NetworkSettings, Width, linear, or_default


class Mlp(Network):
    """Dense layers that the policy and the values share, and with `memory` a GRU beside the last one."""

    class Settings(NetworkSettings):
        width: Annotated[Width, or_default(256)] = 256
        memory: Annotated[Whole, Field(ge=0, le=4096)] = 0

    def __init__(
        self, game: Game, width: int = 256, depth: int = 2, features: str | bool = True, memory: int = 0
    ) -> None:
        super().__init__(game, features)
        extra = math.prod(self.feature_set.shape) if self.feature_set else 0
        sizes = [math.prod(game.observation_shape) + extra] + [width] * depth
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
        first, kind = cast(nn.Linear, self.layers[0]), observation.device.type
        if not torch.is_autocast_enabled(kind):
            extra = [self.scaled_features(features, self.scale.dtype).flatten(1)] if self.feature_set else []
            return first(torch.cat([self.scaled(observation).flatten(1), *extra], dim=1))
        # In training the weights are scaled, being fewer than the inputs. That rounds a little differently.
        inputs, scale = observation.flatten(1), self.scale.flatten()
        if self.feature_set and features is not None:
            inputs = torch.cat([inputs, features.flatten(1)], dim=1)
            scale = nn.functional.pad(
                scale, (0, inputs.shape[1] - len(scale)), value=1 / self.feature_set.unit
            )
        return nn.functional.linear(
            inputs.to(torch.get_autocast_dtype(kind)), first.weight * scale, first.bias
        )

    def _heads(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        if not torch.is_autocast_enabled(hidden.device.type):
            return self.policy_head(hidden), self.value_head(hidden)
        heads = self.policy_head, self.value_head  # as one product, since a narrow one takes as long
        weight, bias = torch.cat([head.weight for head in heads]), torch.cat([head.bias for head in heads])
        both = nn.functional.linear(hidden, weight, bias).float()
        logits, values = both.split([both.shape[1] - MAX_PLAYERS, MAX_PLAYERS], dim=1)
        return logits, values

    def _heads_with(self, encoded: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        return self._heads(self.merge(torch.cat([encoded, memory], dim=1)).relu())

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
        """As `Policy.unroll`, but only the GRU goes step by step."""
        encoded, memories = self._encode(observation, features), []
        for inputs, wipe in zip(encoded.split(widths), first.split(widths)):
            memory = self.cell(inputs, memory[: len(inputs)] * ~wipe[:, None]).float()
            memories.append(memory)
        return self._heads_with(encoded, torch.cat(memories))
