"""The algorithms and the network that the checkpoints of release 0.3.0 in tests/data name."""

import collections
import copy
import dataclasses

import numpy as np
import torch
from torch import nn

import dino_envs


@dataclasses.dataclass
class Tally:
    total: torch.Tensor
    count: int = 0


class Collector(dino_envs.PPO):
    """It keeps every kind of attribute, and reports what they hold."""

    def __init__(self, settings, setup):
        super().__init__(settings, setup)
        self.heads = {"first": nn.Linear(2, 1)}
        self.head_optimizer = torch.optim.SGD(self.heads["first"].parameters(), 0.1, momentum=0.9)
        self.schedule = torch.optim.lr_scheduler.ExponentialLR(self.head_optimizer, 0.5)
        self.draws = np.random.default_rng(0)
        self.pool, self.league, self.recent = [], [], collections.deque(maxlen=2)
        self.counts, self.updates, self.teacher = np.zeros(3), 0, None

    def update(self, rollouts):
        if self.teacher is None:
            self.teacher = copy.deepcopy(self.network).requires_grad_(False)
            self.alias, self.tally = self.teacher, Tally(torch.zeros(()))
            self.replay = dino_envs.ReplayBuffer(500)
        self.pool.append(copy.deepcopy(self.network))
        self.league.append(dino_envs.PolicyAgent(copy.deepcopy(self.policy), temperature=0.5))
        self.recent.append(rollouts[0].decisions._replace(observation=None))
        self.replay.add({"updates": torch.full((3,), self.updates)})
        self.heads["first"](torch.ones(2)).square().sum().backward()
        self.head_optimizer.step(), self.head_optimizer.zero_grad(), self.schedule.step()
        self.tally.total += 2
        self.tally.count += 1
        self.counts[self.draws.integers(3)] += 1
        self.updates += 1
        return super().update(rollouts)


class League(dino_envs.Algorithm):
    """Its opponents are its own past policies."""

    def __init__(self, settings, setup):
        super().__init__(settings, setup)
        self.pool = []
        self.games = self.make_games("self")
        self.games.reset()

    def iterate(self):
        self.pool.append(copy.deepcopy(self.policy))
        self.games.set_opponents(["self", *self.pool])
        for _ in range(16):
            self.games.step(self.games.current().action_mask.argmax(dim=1))
            self.steps += self.games.num_envs
        return {}


class ActorAndCritic(nn.Module):
    """Release 0.3.0 told output layers by their names, and so gave `critic` to Muon."""

    def __init__(self, game):
        super().__init__()
        self.body = nn.Sequential(nn.Flatten(), nn.Linear(game.layout.observation_high.size, 4), nn.Tanh())
        self.policy_head, self.critic = nn.Linear(4, game.num_actions), nn.Linear(4, 1)

    def forward(self, observation):
        hidden = self.body(observation)
        return self.policy_head(hidden), self.critic(hidden)[:, 0]
