"""Any ordinary module saves, loads, plays and exports as torch means it, or is refused with the reason."""

from pathlib import Path

import numpy as np
import pytest
import torch
import unusual_networks as networks
from support import DOMINANCE, random_steps, train
from torch import nn

import dino_envs
from dino_envs.policies.onnx_policy import OnnxPolicy

ORDINARY = [
    networks.Regularised,
    networks.Tied,
    networks.Parametrised,
    networks.Pruned,
    networks.Lazy,
    pytest.param(networks.CompiledPart, marks=pytest.mark.slow),
    networks.ExtraState,
    networks.OwnTrain,
]


@pytest.fixture(scope="module")
def seen():
    *_, t = random_steps(dino_envs.make_batch(DOMINANCE, 5), 8)
    return t.observation


def built(network):
    return dino_envs.Policy.build(DOMINANCE, {"kind": network}, seed=1)


def after_a_step_of_training(network, seen):
    policy = built(network)
    logits, values = policy(seen)
    (logits.square().mean() + values.mean()).backward()
    torch.optim.SGD(policy.network.parameters(), 0.1).step()
    return policy


def logits_by_torch(policy, seen):
    policy.network.eval()
    with torch.no_grad():
        return policy.network(torch.from_numpy(seen).float())[0].numpy()


@pytest.mark.parametrize("network", ORDINARY)
def test_it_plays_in_eval_mode_and_comes_back_from_its_file(network, seen):
    policy = after_a_step_of_training(network, seen)
    digest, modes = policy.digest(), [module.training for module in policy.network.modules()]
    policy.save("policy.safetensors")
    loaded = dino_envs.Policy.load("policy.safetensors", allow_imports=True)
    found = [policy.predict(seen).logits, loaded.predict(seen).logits]
    action = dino_envs.PolicyAgent(policy).act(seen[:1], np.ones((1, 49), np.int8))
    assert policy.digest() == loaded.digest() == digest
    assert [module.training for module in policy.network.modules()] == modes

    expected = logits_by_torch(policy, seen)
    assert np.allclose(found, expected, atol=1e-5) and action == expected[0].argmax()


def test_an_overridden_train_hears_of_both_changes_of_mode():
    policy = built(networks.OwnTrain)
    noise, frozen = policy.network.middle
    with policy.evaluating():
        assert noise.size == 0
    assert noise.size == 1 and not frozen.training


@pytest.mark.parametrize("wrap", [nn.DataParallel, lambda network: torch.compile(network, backend="eager")])
def test_a_wrapped_network_saves_and_plays_on_other_boards(wrap, seen):
    policy = dino_envs.Policy.build(DOMINANCE, {"kind": "lines", "width": 4, "depth": 1}, seed=1)
    digest, stem = policy.digest(), policy.network.stem
    policy.network = wrap(policy.network)
    policy.save("policy.safetensors")
    assert dino_envs.Policy.load("policy.safetensors").digest() == policy.digest() == digest
    assert policy.tied_to(dino_envs.game(DOMINANCE, size=5)).network.stem.weight is stem.weight


def test_squeezed_outputs_serve_for_a_single_row(seen):
    policy = built(networks.Squeezing)
    memory = np.zeros((5, policy.memory_size), np.float32)
    together, alone = policy.predict(seen, memory), policy.predict(seen[:1], memory[:1])
    assert alone.values.shape == (1, 4) and np.allclose(alone.values, together.values[:1], atol=1e-6)
    first = torch.tensor([True, True, False, False, False])
    unrolled = policy.unroll(torch.from_numpy(seen), None, torch.from_numpy(memory[:2]), first, [2, 2, 1])
    assert np.allclose(unrolled.values[:2].detach(), together.values[:2], atol=1e-6)


def with_another_activation(network):
    network.middle = nn.ReLU()


def with_a_new_parametrisation(network):
    nn.utils.parametrizations.weight_norm(network.first)


def with_a_file_in_its_state(network):
    network.middle.notes["log"] = Path("log.txt")


@pytest.mark.parametrize(
    ("network", "change", "reason"),
    [
        (networks.UnsavedTensor, None, "not in its state_dict.*register_buffer"),
        (networks.Plain, with_another_activation, "other outputs once loaded"),
        (networks.Plain, with_a_new_parametrisation, "no longer what its constructor builds: first"),
        (networks.ExtraState, with_a_file_in_its_state, "middle._extra_state/log is a .*Path"),
    ],
)
def test_a_file_that_would_not_bring_the_network_back_is_not_written(network, change, reason):
    policy = built(network)
    if change:
        change(policy.network)
    with pytest.raises(dino_envs.UserError, match=reason):
        policy.save("policy.safetensors")
    assert not Path("policy.safetensors").exists()


def test_a_network_that_cannot_be_saved_is_refused_before_it_trains():
    with pytest.raises(dino_envs.UserError, match="not in its state_dict"):
        train(overrides={"network": {"kind": networks.UnsavedTensor}, "seed": 1})
    assert not list(Path().rglob("metrics.csv"))


@pytest.mark.slow
@pytest.mark.parametrize("network", [*ORDINARY, networks.Counting])
def test_it_exports_what_torch_would_play(network, seen):
    policy = after_a_step_of_training(network, seen)
    policy.network = nn.DataParallel(policy.network)
    policy.export("policy.onnx")
    exported, expected = OnnxPolicy(Path("policy.onnx"), policy.game), logits_by_torch(policy, seen)
    for rows in (1, 5):
        assert np.allclose(exported.predict(seen[:rows]).logits, expected[:rows], atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("network", [networks.FixedRows, networks.MixingRows, networks.FixedBoard])
def test_a_graph_that_would_play_otherwise_is_not_written(network):
    with pytest.raises(dino_envs.UserError, match="would not play as its network does|cannot export"):
        built(network).export("policy.onnx")
    assert not Path("policy.onnx").exists()
