"""On torch's `meta` device, reading a tensor back, a shape that depends on data, and a tensor from the CPU
all raise. So what runs there, with the launcher left out, would never make a GPU wait for the host."""

import pytest
import torch
from support import DOMINANCE, GIGANTOSAURUS, planned

import dino_envs
from dino_envs.algorithms import base
from dino_envs.algorithms.rollout import Experience, Minibatch, tensor_advantages
from dino_envs.envs import gpu_check, tensors
from dino_envs.envs.returns import Steps
from dino_envs.experience.roster import Roster

META = torch.device("meta")


def tensors_in(value):
    if isinstance(value, tensors.Resident):
        return tensors_in(value.tensors)
    if isinstance(value, tensors.Records):
        return [value.bytes]
    if isinstance(value, tuple):
        return [tensor for part in value for tensor in tensors_in(part)]
    assert isinstance(value, torch.Tensor) or not hasattr(value, "__len__")
    return [value] if isinstance(value, torch.Tensor) else []


@pytest.fixture(autouse=True)
def launches(monkeypatch):
    labels = []

    def launch(kernel, device, rows, *groups, threads=1):
        assert device == META
        assert all(tensor.is_meta and tensor.is_contiguous() for tensor in tensors_in(groups))
        labels.append(kernel.label)

    replace = Roster.replace
    monkeypatch.setattr(tensors, "launch", launch)
    monkeypatch.setattr(tensors, "games_device", lambda name: META)
    monkeypatch.setattr(gpu_check, "check_once", lambda *_: None)  # it waits, but only at the first use
    monkeypatch.setattr(tensors.Mailbox, "send", lambda self: None)  # a copy that nobody waits for
    monkeypatch.setattr(base, "find_device", lambda name: META)
    # Choosing opponents may wait: it asks who is still seated.
    monkeypatch.setattr(
        Roster, "replace", lambda self, mixtures, _: replace(self, mixtures, torch.tensor([-1]))
    )
    return labels


def test_the_device_does_raise():
    with pytest.raises((RuntimeError, NotImplementedError)):
        torch.ones(2, device=META).nonzero()
    with pytest.raises(RuntimeError):
        torch.ones(2, device=META) + torch.ones(2)


def test_a_step_of_the_batch(launches):
    batch = dino_envs.make_batch(GIGANTOSAURUS, 8, device="cuda", players="any")
    t = batch.step(batch.reset(seed=0).action_mask.argmax(dim=1))
    assert t.final_observation.is_meta and batch.state().is_meta and batch.observe(t.player).is_meta
    assert batch.observe(1).is_meta
    assert batch.reset(rows=t.done).observation.is_meta and "the check of actions" in launches


@pytest.mark.parametrize(
    ("env_id", "network"),
    [
        (DOMINANCE, {"kind": "mlp", "width": 8}),
        (DOMINANCE, {"kind": "conv", "width": 8, "features": False}),
        (DOMINANCE, {"kind": "lines", "width": 8}),
        (GIGANTOSAURUS, {"kind": "ring", "width": 8}),
        (GIGANTOSAURUS, {"kind": "mlp", "width": 8, "memory": 4}),
    ],
    ids=str,
)
def test_steps_of_ppo_and_an_update(env_id, network, launches):
    config = {"env": env_id, "num_envs": 16, "network": network, "symmetries": True, "precision": "float32"}
    plan = planned(config | {"ppo": {"opponents": ["self", "random", "greedy", "expert"], "batch_size": 16}})

    class Unfused(dino_envs.PPO):
        def make_optimizers(self):
            return [torch.optim.Adam(self.network.parameters())]  # the fused one refuses `meta`

    ppo = Unfused(plan.settings, plan.setup)
    ppo.shaping = 0.1
    with ppo.evaluating():
        first, turn = ppo.actors[0].play(), ppo.actors[0].play()
    rewards, before, decision = ppo.actors[0].rewards([turn], ppo.reward), turn.before, turn.decision
    by_step = before.player[None], rewards, turn.after.terminated[None], turn.after.truncated[None]
    credit = tensor_advantages(Steps(*by_step, decision.value[None], rewards[0], rewards), 1.0, 0.9)
    assert first.after is before and "returns and advantages" in launches
    if not ppo.policy.memory_size:  # sequences are packed on the host
        inputs = decision.observation, decision.features, before.action_mask, decision.action
        targets = decision.log_prob, decision.value, credit.advantages[0], credit.returns[0], before.players
        for minibatch in ppo.minibatches(Experience(Minibatch(*inputs, *targets), None, None, None)):
            assert ppo.learn_from(minibatch, 0.5)["loss"].is_meta


def test_recording_transitions_waits_only_when_they_are_asked_for():
    games = dino_envs.TrainingGames(DOMINANCE, 8, opponents="greedy", transitions=True, device="cuda")
    assert games.step(games.reset().action_mask.argmax(dim=1)).observation.is_meta
