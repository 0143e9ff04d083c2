"""A run either resumes exactly, or is refused at its start with the attribute named."""

import collections
import copy
import dataclasses
import enum
import itertools
import pathlib
import random
import threading
import types

import numpy as np
import pydantic
import pytest
import safetensors.torch
import torch
from small_trainers import CONFIG, advance, made
from torch import nn

import dino_envs
from dino_envs.common.registry import AGENTS
from dino_envs.policies.state_trees import unflatten_state
from dino_envs.policies.tensor_files import digest_of, write_tensors
from dino_envs.runs.checkpoint import checkpoint_tensors


def resumed(trainer, **changes):
    write_tensors("saved.safetensors", checkpoint_tensors(trainer), {})
    other = made(type(trainer), **changes)
    other.load_state_dict(unflatten_state(safetensors.torch.load_file("saved.safetensors")))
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
    ids=["every kind of attribute", "channels last", "memory and snapshots"],
)
def test_a_resumed_trainer_goes_on_exactly(algorithm, changes):
    unbroken = advance(made(algorithm, **changes), 3)
    other = advance(resumed(unbroken, **changes), 2)
    assert other.policy.digest() == advance(unbroken, 2).policy.digest()
    assert digest_of(checkpoint_tensors(other)) == digest_of(checkpoint_tensors(unbroken))


class Phase(enum.Enum):
    EARLY = 1
    LATE = 2


class Mood(pydantic.BaseModel):
    weight: float = 1.0


class Counting:
    def __init__(self):
        self.count = 0

    def next(self):
        self.count += 1
        return self.count


class Cycler(Counting):
    """An agent of a user's own, which keeps state."""

    def act(self, observation, action_mask):
        shift = self.next()
        return (np.roll(action_mask, -shift, axis=1).argmax(axis=1) + shift) % action_mask.shape[1]


def put(algorithm, **values):
    vars(algorithm).update(values)
    return 0


def scheduled(make):
    def step(self):
        self.optimizers[0].step(), self.x.step()
        return self.optimizers[0].param_groups[0]["lr"]

    return lambda self: make(torch.optim.lr_scheduler, self.optimizers[0]), step


def played(self):
    games = self.x
    total = float(games.current().moved.sum())
    for _ in range(9):
        games.step(torch.multinomial(games.current().action_mask.float(), 1)[:, 0])
    return total + float((games.current().observation.flatten().cumsum(0) % 7).sum())


def league(as_opponent):
    """The oldest member leaves the pool while it is still seated."""

    def step(self):
        with torch.no_grad():
            self.network.policy_head.weight.normal_()
        pool = [*getattr(self, "pool", [])[-1:], as_opponent(copy.deepcopy(self.policy))]
        self.x.set_opponents([(each, 1 + index) for index, each in enumerate(pool)])
        return put(self, pool=pool) + played(self)

    return lambda self: started(self.make_games("self")), step


def started(games):
    games.reset()
    return games


def new_games(self):
    if self.steps == 1:
        self.x = started(self.make_games("random", symmetries=True))
    return played(self)


def accumulate(self):
    self.x(torch.ones(2)).sum().backward()
    return self.x.weight.grad.sum()


def anneal(self):
    self.x.p *= 0.9
    if self.steps == 1:
        self.x.eval()
    return self.x.p + self.x.training


def swap(self):
    self.x = self.x[::-1]
    self.x[0].bias.data += self.steps
    return self.x[0].bias.item()


def copied(self):
    if self.steps == 1:
        self.target, self.own = copy.deepcopy(self.x), self.x.bias
    self.x.bias.data += 1
    return 0 if self.steps < 1 else self.target.bias.item() + self.own.item()


def shared(self):
    self.x[0].append(self.steps)
    return len(self.x[1])


def forget(self):
    if self.steps == 1:
        del self.x
    return hasattr(self, "x")


def double_the_rate(self):
    self.settings = self.settings.model_copy(update={"rate": 2 * self.settings.rate})
    return self.settings.rate


def switched(first, later, read):
    def step(self):
        if self.steps == 1:
            self.x = later()
        return 0 if self.x is None else read(self.x)

    return lambda self: first, step


# How `self.x` starts, and a step that changes it and returns a number that depends on it.
WAYS = {
    "enum": switched(Phase.EARLY, lambda: Phase.LATE, lambda x: x.value),
    "pydantic": switched(Mood(), lambda: Mood(weight=3), lambda x: x.weight),
    "path": switched(None, lambda: pathlib.Path("a/bc"), lambda x: len(x.name)),
    "dtype": switched(torch.float32, lambda: torch.float16, lambda x: x.itemsize),
    "game": switched(None, lambda: dino_envs.game("dominance-v0", size=6), lambda x: x.num_actions),
    "numpy number": switched(0, lambda: np.float32(0.1), lambda x: x * 3),
    "late generator": switched(None, lambda: np.random.default_rng(3), lambda x: x.random()),
    "late object": switched(None, Counting, lambda x: x.next()),
    "late defaultdict": switched(
        None, lambda: collections.defaultdict(list), lambda x: len(x[len(x)]) + len(x)
    ),
    "namespace": (
        lambda self: types.SimpleNamespace(n=0),
        lambda self: put(self.x, n=self.x.n + 1) + self.x.n,
    ),
    "plain object": (lambda self: Counting(), lambda self: self.x.next()),
    "counter": (
        lambda self: collections.Counter(),
        lambda self: self.x.update([1]) or self.x[1] + self.x[-1],
    ),
    "set": (lambda self: set(), lambda self: self.x.add(self.steps) or len(self.x)),
    "RandomState": (lambda self: np.random.RandomState(0), lambda self: self.x.randn()),
    "global generators": (lambda self: None, lambda self: random.random() + np.random.rand()),
    "settings": (lambda self: None, double_the_rate),
    "shared list": (lambda self: [[]] * 2, shared),
    "deleted": (lambda self: 1, forget),
    "gradients": (lambda self: nn.Linear(2, 1), accumulate),
    "a layer's rate and mode": (lambda self: nn.Dropout(0.5), anneal),
    "swapped modules": (lambda self: (nn.Linear(1, 1), nn.Linear(1, 1)), swap),
    "copied module": (lambda self: nn.Linear(1, 1), copied),
    "warm-up": scheduled(lambda schedulers, adam: schedulers.ConstantLR(adam, 0.1, total_iters=2)),
    "lambda schedule": scheduled(
        lambda schedulers, adam: schedulers.LambdaLR(adam, lambda n: min(1, (n + 1) / 3))
    ),
    "milestones": scheduled(lambda schedulers, adam: schedulers.MultiStepLR(adam, [1, 4])),
    "pool of policies": league(lambda policy: policy),
    "pool of sampling agents": league(lambda policy: dino_envs.PolicyAgent(policy, temperature=1)),
    "pool of mixtures": league(lambda policy: {policy: 1, "random": 1}),
    "own opponent": (lambda self: started(self.make_games(Cycler())), played),
    "new games": (lambda self: started(self.make_games("self")), new_games),
}


def algorithm_with(first, step):
    class Way(dino_envs.Algorithm):
        section = "way"

        class Settings(dino_envs.Algorithm.Settings):
            rate: float = 1.0

        def __init__(self, settings, setup):
            super().__init__(settings, setup)
            self.x, self.trace = first(self), []

        def make_optimizers(self):
            return [torch.optim.Adam(self.network.parameters())]

        def iterate(self):
            self.trace.append(float(step(self)))
            self.steps += 1
            return {}

    return Way


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("way", WAYS)
def test_each_way_to_keep_state_resumes_exactly(way):
    algorithm = algorithm_with(*WAYS[way])
    unbroken = advance(made(algorithm, algorithm=algorithm, ppo={}), 3)
    other = advance(resumed(unbroken, algorithm=algorithm, ppo={}), 3)
    assert other.trace == advance(unbroken, 3).trace and len(set(other.trace)) > 1


def trained(algorithm, steps=3, **arguments):
    config = CONFIG | {
        "algorithm": algorithm,
        "ppo": {},
        "evaluation": {"opponents": [], "final_episodes": 0},
    }
    return dino_envs.train(config, "run", steps=steps, quiet=True, **arguments)


@pytest.mark.parametrize(
    ("first", "step", "message"),
    [
        (lambda self: self.iterate, None, "self.x, because a method"),
        (lambda self: lambda: 1, None, "self.x, because a function"),
        (lambda self: itertools.count(), None, "self.x, because a count"),
        (
            lambda self: {"main": types.SimpleNamespace(lock=threading.Lock())},
            None,
            r"self.x\['main'\].lock, because",
        ),
        (
            lambda self: None,
            lambda self: put(self, x=nn.Linear(3, 3)),
            "self.x, because this Linear was made after",
        ),
        (
            lambda self: None,
            lambda self: put(self, x=self.make_optimizers()),
            r"self.x\[0\], because this Adam",
        ),
    ],
)
def test_what_cannot_be_kept_is_refused_by_name_before_a_second_iteration(first, step, message):
    with pytest.raises(dino_envs.UserError, match=f"{message}.*list 'x' in not_saved"):
        trained(algorithm_with(first, step), steps=10**6)
    assert not list(pathlib.Path("run").glob("*.safetensors"))


class Counted(algorithm_with(lambda self: itertools.count(), lambda self: self.count())):
    not_saved = ("report",)
    report = []

    def count(self):
        self.report.append(next(self.x))
        return self.report[-1]

    def state_dict(self):
        return super().state_dict() | {"x": len(self.trace)}

    def load_state_dict(self, state):
        super().load_state_dict(state)
        self.x = itertools.count(state["x"])


def test_a_subclass_may_save_an_attribute_itself():
    trained(Counted), trained(Counted, steps=5, resume=True)
    assert Counted.report == [0, 1, 2, 3, 4]


def test_a_state_dict_that_forgets_the_base_class_is_refused():
    class Forgetful(Counted):
        def state_dict(self):
            return {"x": 0}

    with pytest.raises(dino_envs.UserError, match=r"leaves out self.settings. Add to what super\(\)"):
        trained(Forgetful)


def test_a_value_that_follows_the_config_is_not_put_back():
    algorithm = algorithm_with(lambda self: {"total": self.setup.steps}, lambda self: 0)
    changes = {"algorithm": algorithm, "ppo": {}}
    assert resumed(advance(made(algorithm, **changes, steps=500), 1), **changes, steps=900).x == {
        "total": 900
    }


def test_a_file_cannot_name_any_class_that_it_likes():
    algorithm = algorithm_with(lambda self: Counting(), lambda self: 0)
    trainer = made(algorithm, algorithm=algorithm, ppo={})
    state = trainer.state_dict()
    state["x"]["class"] = ["threading", "Thread"]
    with pytest.raises(ValueError, match="threading:Thread"):
        trainer.load_state_dict(state)


class Wrapping(Cycler):
    def __init__(self, game):
        super().__init__()
        self.champion = dino_envs.make_agent("champion", game.id, **game.options)


@pytest.mark.parametrize("factory", [Cycler, Wrapping])
def test_an_opponent_that_the_config_names_keeps_its_state(factory, monkeypatch):
    monkeypatch.setattr(AGENTS, "_loaders", AGENTS._loaders | {"mine-v0": lambda: factory})
    changes = {"ppo": CONFIG["ppo"] | {"opponents": "mine"}}
    unbroken = advance(made(dino_envs.PPO, **changes), 2)
    (agent,), (restored,) = (
        each.actors[0].games.users_agents() for each in (unbroken, resumed(unbroken, **changes))
    )
    assert restored.count == agent.count > 0
