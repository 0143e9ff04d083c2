"""The networks. Each maps int8 observations to logits, and to a value for each seat from the observer's."""

import functools
import itertools
import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dino_envs.engine.contract import MAX_PLAYERS, GameSpec
from dino_envs.engine.game import Game
from dino_envs.engine.jit.compiling import kernel
from dino_envs.runs.config import NetworkConfig

FORBIDDEN = -1e8  # the logit of an illegal action


def masked(logits: Tensor, masks: Tensor) -> Tensor:
    return logits.masked_fill(masks == 0, FORBIDDEN)


def _linear(inputs: int, outputs: int, gain: float = math.sqrt(2)) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


def _exact(layer: nn.Module, inputs: Tensor) -> Tensor:
    """Outputs stay in float32 under autocast: PPO's ratios need more digits than bfloat16 has."""
    with torch.autocast(inputs.device.type, enabled=False):
        return layer(inputs.float())


@functools.cache
def _features_kernel(spec: GameSpec) -> Callable[..., None]:
    restore, features = spec.restore, spec.features
    assert features is not None

    def write(blank: np.ndarray, spare: np.ndarray, observations: np.ndarray, out: np.ndarray) -> None:
        for row in range(len(out)):
            spare[0] = blank[0]
            restore(spare[0], 0, observations[row])
            features(spare[0], out[row])

    return kernel(write, f"network inputs for {spec.id}")


class Network(nn.Module):
    memory = 0  # the size of the recurrent state
    scale: Tensor

    def __init__(self, game: Game, features: bool = False) -> None:
        super().__init__()
        self.game = game
        self.feature_shape = game.layout.feature_shape if features else ()
        high = torch.from_numpy(np.maximum(game.layout.observation_high, 1).astype(np.float32))
        self.register_buffer("scale", high.rsqrt())

    def inputs(self, observations: Tensor) -> Tensor:
        kind = observations.device.type
        dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else torch.float32
        return observations.to(dtype) * self.scale.to(dtype)

    def features(self, observations: Tensor, dtype: torch.dtype) -> Tensor:
        """The game's fixed first layer, which is compiled code."""
        game = self.game
        array = game.checked_observations(observations.cpu().numpy())
        out = np.zeros((len(array), *self.feature_shape), np.int8)
        _features_kernel(game.spec)(game.blank, game.blank.copy(), array, out)
        return torch.from_numpy(out).to(observations.device, dtype).mul_(1 / game.layout.feature_unit)


class Mlp(Network):
    """Layers that the policy and the values share, and with `memory` a GRU beside the last one."""

    def __init__(self, game: Game, config: NetworkConfig) -> None:
        super().__init__(game, config.features)
        extra = math.prod(self.feature_shape) if self.feature_shape else 0
        sizes = [math.prod(game.observation_shape) + extra] + [config.units] * config.depth
        self.layers = nn.ModuleList(_linear(*pair) for pair in itertools.pairwise(sizes))
        self.memory = config.memory
        if self.memory:
            self.cell = nn.GRUCell(config.units, self.memory)
            self.merge = _linear(config.units + self.memory, config.units)
        self.policy_head = _linear(config.units, game.num_actions, 0.01)
        self.value_head = _linear(config.units, MAX_PLAYERS, 0.1)

    def _encode(self, observations: Tensor) -> Tensor:
        hidden = self.inputs(observations).flatten(1)
        if self.feature_shape:
            hidden = torch.cat([hidden, self.features(observations, hidden.dtype).flatten(1)], dim=1)
        for layer in self.layers:
            hidden = layer(hidden).relu_()
        return hidden

    def _heads(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        hidden = hidden.float()
        return _exact(self.policy_head, hidden), _exact(self.value_head, hidden)

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        return self._heads(self._encode(observations))

    def unroll(
        self, observations: Tensor, first: Tensor, state: Tensor, widths: list[int]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Run packed sequences: step 0 of the first `widths[0]` of them, then step 1, and so on.

        The state is wiped wherever `first` is set. Also returns the states after the last step.
        """
        encoded, states = self._encode(observations), []
        for inputs, wipe in zip(encoded.split(widths), first.split(widths)):
            state = self.cell(inputs, state[: len(inputs)] * ~wipe[:, None]).float()
            states.append(state)
        return *self._heads(self.merge(torch.cat([encoded, torch.cat(states)], dim=1)).relu()), state


class _Convolution(nn.Module):
    """3 x 3 on channels-last boards. The weight is a matrix, as the Muon optimiser requires."""

    def __init__(self, channels: int, gain: float) -> None:
        super().__init__()
        self.matrix = _linear(9 * channels, channels, gain)

    def forward(self, board: Tensor) -> Tensor:
        weight = self.matrix.weight.view(board.shape[-1], 3, 3, -1).permute(0, 3, 1, 2)
        return functional.conv2d(board.permute(0, 3, 1, 2), weight, self.matrix.bias, padding=1).permute(
            0, 2, 3, 1
        )


class _Block(nn.Module):
    """A residual block that also hears a summary of the whole board and of the status."""

    def __init__(self, channels: int, summary: int) -> None:
        super().__init__()
        self.first, self.second = _Convolution(channels, math.sqrt(2)), _Convolution(channels, 0.3)
        self.listen = _linear(summary, channels, 0.5)

    def forward(self, board: Tensor, summary: Tensor) -> Tensor:
        hidden = self.first(board).add_(self.listen(summary)[:, None, None]).relu_()
        return self.second(hidden).add_(board).relu_()


class Conv(Network):
    """A residual network over the board. Where actions are cells, each cell gives its own logit."""

    def __init__(self, game: Game, config: NetworkConfig) -> None:
        super().__init__(game, config.features)
        height, width, planes = game.observation_shape
        channels, summary = config.units, 4 * config.units
        self.stem = _linear(self.feature_shape[-1] if self.feature_shape else planes, channels, 1.0)
        self.status = _linear(height * width, summary)
        self.status_to_stem = _linear(summary, channels, 0.5)
        self.blocks = nn.ModuleList(_Block(channels, summary) for _ in range(config.depth))
        self.summaries = nn.ModuleList(_linear(channels + summary, summary) for _ in range(config.depth + 1))
        self.value_layer = _linear(summary, summary)
        self.value_head = _linear(summary, MAX_PLAYERS, 0.1)
        self.by_cell = game.num_actions == height * width
        self.policy_head = (
            _linear(summary, channels, 0.01)
            if self.by_cell
            else _linear(height * width * channels, game.num_actions, 0.01)
        )

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        inputs, layout = self.inputs(observations), self.game.layout
        status = inputs[..., layout.status_channel or 0].flatten(1) * (layout.status_channel is not None)
        summary = self.status(status).relu_()
        planes = self.features(observations, inputs.dtype) if self.feature_shape else inputs
        board = (self.stem(planes) + self.status_to_stem(summary)[:, None, None]).relu_()
        for block, summarise in zip([*self.blocks, None], self.summaries):
            pooled = board.flatten(1, 2).sum(dim=1) * (4 / status.shape[1])
            summary = summarise(torch.cat([pooled.to(summary.dtype), summary], dim=1)).relu_()
            board = board if block is None else block(board, summary)
        values = _exact(self.value_head, self.value_layer(summary).relu_())
        if not self.by_cell:
            return _exact(self.policy_head, board.flatten(1)), values
        return (board.flatten(1, 2) * self.policy_head(summary)[:, None]).sum(
            dim=2, dtype=torch.float32
        ), values


def build_network(game: Game, config: NetworkConfig) -> Network:
    return Mlp(game, config) if config.kind == "mlp" else Conv(game, config)
