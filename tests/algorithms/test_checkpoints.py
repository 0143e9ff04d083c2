"""Whatever an algorithm keeps is in its checkpoint, or is named in a warning."""

import collections
import copy
import dataclasses
import random
import threading
import warnings

import numpy as np
import pytest
import safetensors.torch
import torch
from support import DOMINANCE, planned
from torch import nn

import dino_envs
from dino_envs.policies.tensor_files import digest_of

CONFIG = {
    "env": DOMINANCE,
    "options": {"size": 5, "match": False},
    "num_envs": 4,
    "precision": "float32",
    "network": {"width": 8, "depth": 1, "features": False},
    "ppo": {"opponents": "random", "rollout_steps": 16, "batch_size": 16, "epochs": 1},
}


def made(algorithm, /, **changes):
    plan = planned(CONFIG | changes, allow_imports=True)
    torch.manual_seed(0)
    return algorithm(plan.settings, plan.setup)


def advance(trainer, iterations):
    for _ in range(iterations):
        trainer.reseed()
        trainer.iterate()
    return trainer


def resumed(trainer, **changes):
    tensors = {name: tensor.contiguous().clone() for name, tensor in trainer.tensors().items()}
    other = made(type(trainer), **changes)
    other.steps = trainer.steps
    other.reseed()
    other.restore(safetensors.torch.load(safetensors.torch.save(tensors)))
    return other


@dataclasses.dataclass
class Tally:
    total: torch.Tensor
    count: int = 0


class Hoarder(dino_envs.PPO):
    """Each kind of state pulls on the weights, so that losing any would show."""

    def __init__(self, settings, setup):
        super().__init__(settings, setup)
        self.heads = {"first": nn.Linear(2, 1)}
        self.head_optimizer = torch.optim.SGD(self.heads["first"].parameters(), 0.1, momentum=0.9)
        self.schedule = torch.optim.lr_scheduler.ExponentialLR(self.head_optimizer, 0.5)
        self.generators = np.random.default_rng(0), torch.Generator().manual_seed(0), random.Random(0)
        self.pool, self.recent, self.league = [], collections.deque(maxlen=2), []
        self.counts, self.updates, self.teacher = np.zeros(3), 0, None

    def update(self, rollouts):
        if self.teacher is None:
            self.teacher = copy.deepcopy(self.network).requires_grad_(False)
            self.alias, self.tally = self.teacher, Tally(torch.zeros(()))
            self.replay = dino_envs.ReplayBuffer(50)
        self.pool.append(copy.deepcopy(self.network))
        self.league.append(dino_envs.PolicyAgent(copy.deepcopy(self.policy), temperature=0.5))
        self.recent.append(rollouts[0].decisions._replace(observation=None))
        self.replay.add({"returns": rollouts[0].decisions.returns})
        self.heads["first"](torch.ones(2)).square().sum().backward()
        self.head_optimizer.step(), self.head_optimizer.zero_grad(), self.schedule.step()
        self.tally.total += torch.rand((), generator=self.generators[1])
        self.tally.count += 1
        self.counts[self.generators[0].integers(3)] += self.generators[2].random()
        self.updates += 1
        return super().update(rollouts)

    def loss(self, minibatch):
        assert self.alias is self.teacher and not self.teacher.policy_head.weight.requires_grad
        loss, metrics = super().loss(minibatch)
        modules = [self.teacher, *self.pool, *(agent.policy.network for agent in self.league)]
        pull = sum(module.policy_head.weight.sum().item() for module in modules)
        pull += self.heads["first"].bias.item() + self.tally.total + self.tally.count + self.updates
        pull += sum(each.returns.sum() for each in self.recent) + self.replay.sample(4)["returns"].sum()
        return loss + 0.01 * (pull + self.counts @ [1, 2, 3]) * self.network.value_head.bias[0], metrics


class LateHead(dino_envs.PPO):
    """Only its own code can make the head and its optimiser."""

    head = None

    def loss(self, minibatch):
        if self.head is None:
            self.head = nn.Linear(25, 1)
            self.head_optimizer = torch.optim.Adam(self.head.parameters(), 0.1)
            self.teacher = copy.deepcopy(self.network)
        self.head_optimizer.step(), self.head_optimizer.zero_grad()
        loss, metrics = super().loss(minibatch)
        wanted = self.teacher(minibatch.observation)[1][:, :1].detach()
        return loss + (self.head(self.outputs(minibatch).logits) - wanted - 1).square().mean(), metrics

    def update(self, rollouts):
        metrics = super().update(rollouts)
        self.head_optimizer.zero_grad()  # gradients are no part of a module's state
        return metrics


class ChannelsLast(nn.Module):
    def __init__(self, game):
        super().__init__()
        self.convolution = nn.Conv2d(5, 2, 3, padding=1).to(memory_format=torch.channels_last)

    def forward(self, observation):
        logits, values = self.convolution(observation.permute(0, 3, 1, 2)).flatten(2).unbind(1)
        return logits, values.mean(dim=1)


EVERY_KIND_OF_OPPONENT = {"opponents": ["self", "snapshots", "random"], "snapshot_every": 20}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("algorithm", "changes"),
    [
        (Hoarder, {}),
        (LateHead, {}),
        (dino_envs.PPO, {"network": {"kind": f"{__name__}:ChannelsLast"}}),
        (
            dino_envs.PPO,
            {
                "symmetries": True,
                "network": CONFIG["network"] | {"memory": 4},
                "ppo": CONFIG["ppo"] | EVERY_KIND_OF_OPPONENT,
            },
        ),
    ],
    ids=["every kind of attribute", "a late module", "channels last", "memory and snapshots"],
)
def test_a_resumed_trainer_goes_on_exactly(algorithm, changes):
    unbroken = advance(made(algorithm, **changes), 3)
    other = advance(resumed(unbroken, **changes), 2)
    assert other.policy.digest() == advance(unbroken, 2).policy.digest()
    assert digest_of(other.tensors()) == digest_of(unbroken.tensors())


class Unkeepable(dino_envs.PPO):
    not_saved = ("cache",)

    def __init__(self, settings, setup):
        super().__init__(settings, setup)
        self.locks, self.cache = {"main": threading.Lock()}, object()
        self.many = [torch.zeros(1)] * 30_000
        self.function, self.game, self.planned_steps = print, setup.game, setup.steps


def test_what_cannot_be_kept_is_named_once():
    trainer = made(Unkeepable)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        trainer.tensors(), trainer.tensors()
    (warning,) = caught
    message = str(warning.message)
    assert "locks['main'] (lock), many (it has too many parts" in message
    assert not any(name in message for name in ("cache", "function", "game"))


@pytest.mark.filterwarnings("ignore:Unkeepable")
def test_a_value_that_follows_the_config_is_not_put_back():
    assert resumed(advance(made(Unkeepable, steps=500), 1), steps=900).planned_steps == 900


class GrowingList(dino_envs.PPO):
    def __init__(self, settings, setup):
        super().__init__(settings, setup)
        self.critics = []

    def update(self, rollouts):
        self.critics.append(nn.Linear(2, 1))
        return super().update(rollouts)


def test_what_cannot_be_made_again_is_named_on_resuming():
    with pytest.warns(UserWarning, match="holds critics, which could not be put back"):
        assert resumed(advance(made(GrowingList), 1)).critics == []


class FreshOptimizer(dino_envs.PPO):
    def update(self, rollouts):
        self.auxiliary = torch.optim.SGD(self.network.parameters(), 0.1, momentum=0.9)
        self.network.value_head.bias.grad = torch.ones(4)
        self.auxiliary.step()
        return super().update(rollouts)


def test_an_object_that_is_made_anew_each_time_starts_afresh():
    unbroken = advance(made(FreshOptimizer), 2)
    with pytest.warns(UserWarning, match="holds auxiliary"):
        other = resumed(unbroken)
    for trainer in (unbroken, other):
        trainer.network.zero_grad()
    assert advance(other, 1).policy.digest() == advance(unbroken, 1).policy.digest()


def test_a_name_that_our_own_steps_use_is_kept_too():
    trainer = made(dino_envs.AlphaZero, algorithm="alphazero", ppo={})
    trainer.replay = dino_envs.ReplayBuffer(4)
    trainer.replay.add({"number": torch.arange(3)})
    assert len(resumed(trainer, algorithm="alphazero", ppo={}).replay) == 3


def test_outputs_are_computed_once_in_a_loss_and_are_never_stale():
    class Asking(dino_envs.PPO):
        def loss(self, minibatch):
            with torch.no_grad():
                self.outputs(minibatch)
            assert self.outputs(minibatch) is self.outputs(minibatch)
            return super().loss(minibatch)

    trainer = made(Asking)
    with trainer.evaluating():
        minibatch = trainer.collect(trainer.actors[0]).decisions
    before = trainer.outputs(minibatch).logits
    trainer.learn_from(minibatch, 1.0)
    assert not torch.equal(trainer.outputs(minibatch).logits, before)


class WithLayer(nn.Module):
    def __init__(self, game, layer="Identity", memory=0):
        super().__init__()
        self.memory_size = memory
        self.body = nn.Sequential(nn.Flatten(), nn.Linear(125, 16), LAYERS[layer](), nn.Linear(16, 26))

    def forward(self, observation, memory=None):
        logits, values = self.body(observation).split([25, 1], dim=1)
        return (logits, values[:, 0]) if memory is None else (logits, values[:, 0], memory)


WITH_LAYER = f"{__name__}:WithLayer"
LAYERS = {
    "dropout": lambda: nn.Dropout(0.1),
    "batch": lambda: nn.BatchNorm1d(16),
    "layer": lambda: nn.LayerNorm(16),
}


@pytest.mark.parametrize(("layer", "warnings_given"), [("dropout", 1), ("batch", 1), ("layer", 0)])
def test_ppo_says_when_a_network_trains_otherwise_than_it_plays(layer, warnings_given):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        advance(made(dino_envs.PPO, network={"kind": WITH_LAYER, "layer": layer}), 2)
    assert sum("dropout or batch norm" in str(each.message) for each in caught) == warnings_given


def test_batch_norm_is_refused_where_it_would_meet_a_single_row():
    with pytest.raises(dino_envs.UserError, match=r"batch norm, as in body.2 \(BatchNorm1d\)"):
        made(dino_envs.PPO, network={"kind": WITH_LAYER, "layer": "batch", "memory": 2})
    alone = {"algorithm": "alphazero", "ppo": {}, "alphazero": {"batch_size": 1}}
    with pytest.raises(dino_envs.UserError, match="batch_size' of at least 2"):
        made(dino_envs.AlphaZero, network={"kind": WITH_LAYER, "layer": "batch"}, **alone)


@pytest.mark.parametrize(("step", "key"), [("collect", "num_envs"), ("update", "ppo.batch_size")])
def test_a_gpu_that_runs_out_of_memory_names_the_key_to_lower(step, key):
    def run_out(*arguments):
        raise torch.OutOfMemoryError

    trainer = made(dino_envs.PPO)
    setattr(trainer, step, run_out)
    with pytest.raises(dino_envs.UserError, match=f"Lower {key}"):
        trainer.iterate()


@pytest.mark.parametrize("paid", [np.zeros(3), np.nan], ids=["wrong shape", "NaN"])
def test_a_reward_that_makes_no_sense_is_refused(paid):
    trainer = made(dino_envs.PPO)
    trainer.reward = lambda outcome: paid
    with pytest.raises(dino_envs.UserError, match="what reward returns"):
        trainer.iterate()


def test_the_numpy_reward_is_the_one_that_ppo_uses():
    class Same(dino_envs.PPO):
        def reward(self, outcome):
            return super().reward(outcome)

    variants = [{"options": {"players": 3, "match": True}}, {"options": {"reward": "points", "match": True}}]
    changes = {"variants": variants, "ppo": CONFIG["ppo"] | {"opponents": "self", "rollout_steps": 64}}
    returns = []
    for algorithm in (dino_envs.PPO, Same):
        trainer = made(algorithm, **changes)
        trainer.shaping = 0.3
        with trainer.evaluating():
            returns.append(trainer.collect(trainer.actors[0]).decisions.returns)
    assert returns[0].abs().max() > 0.2 and torch.allclose(*returns, atol=1e-6)
