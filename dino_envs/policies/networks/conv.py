"""`conv`: a residual network over a board."""

import math
from typing import Annotated, Any

import torch
from pydantic import model_validator
from torch import Tensor, nn
from torch.nn import functional

from dino_envs.common.errors import UserError
from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.engine.game import Game
from dino_envs.policies.networks.layers import Network, NetworkSettings, Width, in_float32, linear, or_default


class _Convolution(nn.Module):
    """3 x 3 on channels-last boards. The weight is a matrix, as the Muon optimiser requires."""

    def __init__(self, channels: int, gain: float) -> None:
        super().__init__()
        self.matrix = linear(9 * channels, channels, gain)

    def forward(self, board: Tensor) -> Tensor:
        weight = self.matrix.weight.view(board.shape[-1], 3, 3, -1).permute(0, 3, 1, 2)
        channels_first = functional.conv2d(board.permute(0, 3, 1, 2), weight, self.matrix.bias, padding=1)
        return channels_first.permute(0, 2, 3, 1)


class _Block(nn.Module):
    """A residual block that also gets a summary of the whole board and of the status."""

    def __init__(self, channels: int, summary: int) -> None:
        super().__init__()
        self.first = _Convolution(channels, math.sqrt(2))
        self.second = _Convolution(channels, 0.3)
        self.listen = linear(summary, channels, 0.5)

    def forward(self, board: Tensor, summary: Tensor) -> Tensor:
        """Update `board` (N, rows, columns, channels) with the help of `summary` (N, its width)."""
        for_every_cell = self.listen(summary)[:, None, None]
        hidden = self.first(board).add_(for_every_cell).relu_()
        return self.second(hidden).add_(board).relu_()


def _summarised(layer: nn.Module, board: Tensor, summary: Tensor) -> Tensor:
    """The next summary, from the last one and four times the mean over the cells."""
    cells = board.flatten(1, 2)
    pooled = cells.sum(dim=1) * (4 / cells.shape[1])
    return layer(torch.cat([pooled.to(summary.dtype), summary], dim=1)).relu_()


class Conv(Network):
    """A residual convolutional network for games on a board.

    If the actions are the board's cells, each cell gives its own logit.
    """

    class Settings(NetworkSettings):
        """The network `conv`: a residual convolutional network for games on a board.

        Attributes:
            width: The number of channels.
        """

        width: Annotated[Width, or_default(32)] = 32

        @model_validator(mode="before")
        @classmethod
        def _has_no_memory(cls, given: dict[str, Any]) -> dict[str, Any]:
            if given.get("memory"):
                raise ValueError("conv has no memory: 'network.memory' needs kind: mlp or ring")
            return {key: value for key, value in given.items() if key != "memory"}

    def __init__(self, game: Game, width: int = 32, depth: int = 2, features: str | bool = True) -> None:
        if len(game.observation_shape) != 3:
            raise UserError(f"conv needs a board, and {game.id} has none. Use mlp.")
        super().__init__(game, features)
        rows, columns, planes = game.observation_shape
        summary = 4 * width
        self.status_channel = game.layout.status_channel
        cell_inputs = self.feature_set.shape[-1] if self.feature_set else planes
        self.stem = linear(cell_inputs, width, 1.0)
        self.status = linear(rows * columns, summary)
        self.status_to_stem = linear(summary, width, 0.5)
        self.blocks = nn.ModuleList(_Block(width, summary) for _ in range(depth))
        self.summaries = nn.ModuleList(linear(width + summary, summary) for _ in range(depth + 1))
        self.value_layer = linear(summary, summary)
        self.value_head = linear(summary, MAX_PLAYERS, 0.1)
        self.by_cell = game.num_actions == rows * columns
        if self.by_cell:
            self.policy_head = linear(summary, width, 0.01)  # a query, which each cell is matched against
        else:
            self.policy_head = linear(rows * columns * width, game.num_actions, 0.01)

    def forward(self, observation: Tensor, features: Tensor | None = None) -> tuple[Tensor, Tensor]:
        inputs = self.scaled(observation)
        summary = self.status(self._status_of(inputs)).relu_()
        planes = self.scaled_features(features, inputs.dtype) if self.feature_set else inputs
        board = (self.stem(planes) + self.status_to_stem(summary)[:, None, None]).relu_()
        for block, summarise in zip(self.blocks, self.summaries):
            summary = _summarised(summarise, board, summary)
            board = block(board, summary)
        summary = _summarised(self.summaries[-1], board, summary)

        values = in_float32(self.value_head, self.value_layer(summary).relu_())
        if not self.by_cell:
            return in_float32(self.policy_head, board.flatten(1)), values
        matches = board.flatten(1, 2) * self.policy_head(summary)[:, None]
        return matches.sum(dim=2, dtype=torch.float32), values

    def _status_of(self, inputs: Tensor) -> Tensor:
        """The plane that is no picture of the board, flattened. It is zeros in a game without one."""
        if self.status_channel is None:
            return torch.zeros_like(inputs[..., 0].flatten(1))
        return inputs[..., self.status_channel].flatten(1)
