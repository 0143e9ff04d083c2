"""Networks that do what torch lets any module do."""

import math

import torch
from torch import nn
from torch.nn.utils import parametrizations, prune

WIDTH = 8


class Plain(nn.Module):
    def __init__(self, game):
        super().__init__()
        self.first = nn.Linear(math.prod(game.observation_shape), WIDTH)
        self.middle = self.make_middle()
        self.policy_head = nn.Linear(WIDTH, game.num_actions)
        self.value_head = nn.Linear(WIDTH, 1)

    def make_middle(self):
        return nn.Tanh()

    def forward(self, observation):
        hidden = self.middle(self.first(observation.flatten(1)))
        return self.policy_head(hidden), self.value_head(hidden)[:, 0]


class Regularised(Plain):
    def make_middle(self):
        return nn.Sequential(nn.BatchNorm1d(WIDTH), nn.Dropout(0.5))


class Tied(Plain):
    def make_middle(self):
        first, second = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
        second.weight = first.weight
        return nn.Sequential(first, nn.Tanh(), second)


class Parametrised(Plain):
    def make_middle(self):
        wrappers = parametrizations.weight_norm, parametrizations.spectral_norm, nn.utils.spectral_norm
        return nn.Sequential(*(wrap(nn.Linear(WIDTH, WIDTH)) for wrap in wrappers))


class Pruned(Plain):
    def make_middle(self):
        return prune.random_unstructured(nn.Linear(WIDTH, WIDTH), "weight", amount=0.5)


class Lazy(Plain):
    def make_middle(self):
        return nn.Sequential(nn.LazyLinear(WIDTH), nn.LazyBatchNorm1d())


class CompiledPart(Plain):
    def make_middle(self):
        return torch.compile(nn.Linear(WIDTH, WIDTH), backend="eager")


class _Scaling(nn.Module):
    def __init__(self):
        super().__init__()
        self.notes = {"scale": torch.rand(()).item(), "history": []}
        self.register_buffer("nothing_yet", torch.zeros(0))

    def get_extra_state(self):
        return self.notes

    def set_extra_state(self, notes):
        self.notes = notes

    def forward(self, hidden):
        return hidden * self.notes["scale"]


class ExtraState(Plain):
    def make_middle(self):
        return _Scaling()


class _Noise(nn.Module):
    """It learns of the mode through `train` alone, which returns nothing, as in some libraries."""

    size = 1.0

    def train(self, mode=True):
        super().train(mode)
        self.size = 1.0 if mode else 0.0

    def forward(self, hidden):
        return hidden + self.size * torch.randn_like(hidden) if self.size else hidden


class OwnTrain(Plain):
    def make_middle(self):
        frozen = nn.BatchNorm1d(WIDTH).eval()
        return nn.Sequential(_Noise(), frozen)

    def train(self, mode=True):
        super().train(mode)


class Squeezing(Plain):
    memory_size = WIDTH

    def forward(self, observation, memory):
        hidden = (self.first(observation.flatten(1)) + memory).tanh()
        return self.policy_head(hidden), self.value_head(hidden).squeeze(), hidden

    def unroll(self):
        raise AssertionError("a method of its own, which only shares the name of ours")


class UnsavedTensor(Plain):
    def __init__(self, game):
        super().__init__(game)
        self.projection = torch.randn(WIDTH, WIDTH)

    def make_middle(self):
        return lambda hidden: hidden @ self.projection


class FixedRows(Plain):
    def forward(self, observation):
        return super().forward(torch.stack([row.flatten() for row in observation]))


class Counting(Plain):
    def forward(self, observation):
        logits, values = super().forward(observation.reshape(len(observation), -1))
        return logits, values[:, None].squeeze()


class MixingRows(Plain):
    def make_middle(self):
        return nn.BatchNorm1d(WIDTH, track_running_stats=False)


class FixedBoard(nn.Module):
    """It claims to read any board, and bakes in the size of its own."""

    reads_any_board = True

    def __init__(self, game):
        super().__init__()
        self.cell = nn.Linear(game.observation_shape[-1], 1)
        self.cells = game.num_actions

    def forward(self, observation):
        logits = self.cell(observation).flatten(1)
        return logits, logits.sum(dim=1) / self.cells
