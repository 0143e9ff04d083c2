"""Networks and algorithms such as users write, good and bad."""

import copy

import torch
from torch import nn

import dino_envs


class Net(nn.Module):
    """With dropout, batch statistics, a tied weight, a lazy layer and a buffer that is not saved."""

    def __init__(self, game, layers=2, width=16, dropout=0.1, by_seat=False):
        super().__init__()
        self.register_buffer("offset", torch.tensor(0.5), persistent=False)
        self.first = nn.Sequential(
            nn.Flatten(), nn.LazyLinear(width), nn.BatchNorm1d(width), nn.Dropout(dropout)
        )
        self.tied = nn.ModuleList([nn.Linear(width, width)] * layers)
        self.logits, self.value = nn.Linear(width, game.num_actions), nn.Linear(width, 4 if by_seat else 1)

    def forward(self, observation):
        assert observation.dtype == torch.float32
        hidden = self.first(observation - self.offset)
        for layer in self.tied:
            hidden = layer(hidden).tanh()
        return self.logits(hidden), self.value(hidden).squeeze(1)


class AnyBoard(nn.Module):
    def __init__(self, game):
        super().__init__()
        self.feature_set = dino_envs.features_of(game, "v0")
        self.cell = nn.Linear(self.feature_set.shape[-1], 2)

    def forward(self, observation, features):
        logits, values = self.cell(features).flatten(1, 2).unbind(2)
        return logits, values.mean(dim=1)


class Recurrent(nn.Module):
    memory_size = 8

    def __init__(self, game):
        super().__init__()
        self.cell = nn.GRUCell(game.layout.observation_high.size, self.memory_size)
        self.policy_head, self.value_head = nn.Linear(8, game.num_actions), nn.Linear(8, 4)

    def forward(self, observation, memory):
        memory = self.cell(observation.flatten(1), memory)
        return self.policy_head(memory), self.value_head(memory), memory


class Constant(nn.Module):
    """Action `a` has odds `a + 1`, and every position the value 0.25."""

    def __init__(self, game):
        super().__init__()
        self.logits = nn.Parameter(torch.arange(1.0, game.num_actions + 1).log())

    def forward(self, observation):
        return self.logits.expand(len(observation), -1), torch.full((len(observation),), 0.25)


class ValueByFaction(Constant):
    def __init__(self, game):
        super().__init__(game)
        nn.init.zeros_(self.logits)

    def forward(self, observation):
        faction, is_to_move = observation[:, 0, :4, 4].argmax(dim=1) + 1, observation[:, 0, 4, 4] == 1
        return super().forward(observation)[0], torch.where(is_to_move, faction, 100.0)


class WrongShape(Constant):
    def forward(self, observation):
        logits, values = super().forward(observation)
        return logits, values[:, None]


class AnchoredPPO(dino_envs.PPO):
    """Held near the network that it started with."""

    class Settings(dino_envs.PPO.Settings):
        pull: float = 0.5

    def __init__(self, settings, setup):
        super().__init__(settings, setup)
        self.anchor = copy.deepcopy(self.network).requires_grad_(False)
        self.minibatches_seen = torch.zeros(())

    def loss(self, minibatch):
        loss, metrics = super().loss(minibatch)
        drift = sum(
            (a - b).square().sum() for a, b in zip(self.network.parameters(), self.anchor.parameters())
        )
        self.minibatches_seen += 1
        return loss + self.settings.pull * drift, metrics | {"drift": drift, "pull": self.settings.pull}


class SharperZero(dino_envs.AlphaZero):
    class Settings(dino_envs.AlphaZero.Settings):
        logit_decay: float = 0.0

    def loss(self, minibatch):
        loss, metrics = super().loss(minibatch)
        size = self.outputs(minibatch).logits.square().mean()
        return loss + self.settings.logit_decay * size, metrics | {"logit_size": size}
