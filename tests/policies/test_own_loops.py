"""Policies in a researcher's own code: built, trained, saved and exported."""

import numpy as np
import pytest
import sample_parts
import torch
from safetensors import safe_open
from support import DOMINANCE, GIGANTOSAURUS, random_steps, row_of, train

import dino_envs
from dino_envs.agents.calibration import calibrated, fit
from dino_envs.agents.champion import CHAMPIONS

NETWORKS = [
    (DOMINANCE, {"kind": "conv", "width": 8}),
    (DOMINANCE, {"kind": "conv", "width": 8, "features": False}),
    (GIGANTOSAURUS, {"width": 8}),
    (GIGANTOSAURUS, {"width": 8, "memory": 4}),
    (GIGANTOSAURUS, {"kind": "sb3-mlp"}),
]


def observations(env_id, rows=6):
    *_, t = random_steps(dino_envs.make_batch(env_id, rows), 12)
    return t.observation


@pytest.mark.slow
@pytest.mark.parametrize(("env_id", "network"), NETWORKS, ids=str)
def test_every_network_is_a_pure_module_that_exports(env_id, network):
    policy, seen = dino_envs.Policy.build(env_id, network), observations(env_id)
    inputs = [seen, *([policy.feature_set(seen)] if policy.feature_set else [])]
    inputs = tuple(torch.from_numpy(each).float() for each in inputs)
    exported = torch.export.export(policy.network, inputs)
    assert "dino_envs" not in str([node.target for node in exported.graph.nodes])
    flipped = [each.flip(0) for each in inputs]
    assert torch.allclose(exported.module()(*flipped)[0], policy.network(*flipped)[0], atol=1e-6)


@pytest.mark.parametrize(
    ("env_id", "network"),
    [*NETWORKS, (DOMINANCE, {"kind": "lines"}), (GIGANTOSAURUS, {"kind": "ring", "memory": 2})],
    ids=str,
)
def test_no_network_reads_anything_back_from_its_device(env_id, network):
    """Tensors on the meta device have no values, so any such read fails there."""
    policy = dino_envs.Policy.build(env_id, network)
    policy.network.to("meta")
    with torch.device("meta"):
        observation = torch.zeros(3, *policy.game.observation_shape, dtype=torch.int8)
        features = torch.zeros(3, *policy.feature_set.shape, dtype=torch.int8) if policy.feature_set else None
        memory = torch.zeros(3, policy.memory_size) if policy.memory_size else None
    outputs = policy.outputs(observation, features, memory)
    assert (outputs.logits.shape, outputs.values.shape) == ((3, policy.game.num_actions), (3, 4))


def test_the_mlp_calls_layers_that_were_wrapped_or_hooked_under_autocast_too():
    policy = dino_envs.Policy.build(DOMINANCE, {"width": 8, "features": False})
    network, called = policy.network, []
    network.layers[0].register_forward_hook(lambda layer, inputs, output: called.append(layer))
    network.value_head = torch.nn.Sequential(network.value_head, torch.nn.Sigmoid())
    policy.bfloat16 = True
    _, values = policy(observations(DOMINANCE))
    assert called == [network.layers[0]] and (values > 0.3).all()


def test_behaviour_cloning_gives_an_agent_and_a_start():
    games = dino_envs.export_games(DOMINANCE, ["greedy", "random"], 400, size=5, match=False)
    seen, actions = (games[name][games["agent"] == 0] for name in ("observation", "action"))
    policy = dino_envs.Policy.build(
        DOMINANCE, {"kind": "conv", "width": 16, "depth": 1}, seed=0, size=5, match=False
    )
    optimizer = torch.optim.Adam(policy.network.parameters(), 1e-2)
    for rows in np.random.default_rng(0).integers(len(seen), size=(80, 128)):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(policy(seen[rows])[0], torch.from_numpy(actions[rows])).backward()
        optimizer.step()
    policy.save("clone.safetensors")
    agents = {"live": policy, "saved": "clone.safetensors", "random": "random"}
    result = dino_envs.tournament(DOMINANCE, agents, 100, size=5, match=False)
    assert min(row_of(result, name).score for name in ("live", "saved")) > 0.65
    run = train(overrides={"start_from": "clone.safetensors", "network": None, "learning_rate": 1e-9})
    assert torch.allclose(dino_envs.Policy.load(run)(seen[:8])[0], policy(seen[:8])[0], atol=1e-3)


def test_a_users_network_comes_back_whole():
    policy, seen = (
        dino_envs.Policy.build(DOMINANCE, {"kind": sample_parts.Recurrent}),
        observations(DOMINANCE),
    )
    assert policy.memory_size == 8
    policy = dino_envs.Policy.build(DOMINANCE, {"kind": "sample_parts:Net", "layers": 3})
    policy(seen)  # moves its batch statistics
    policy.save("net.safetensors")
    loaded = dino_envs.Policy.load("net.safetensors", allow_imports=True)
    assert loaded.digest() == policy.digest() and loaded.network.offset == 0.5
    agents = [dino_envs.PolicyAgent(each) for each in (policy, loaded)]
    assert np.array_equal(*(agent.act(seen, np.ones((6, 49), np.int8)) for agent in agents))
    assert policy.network.training


def test_a_file_says_which_features_it_takes_and_what_its_value_means():
    with safe_open(train(overrides={"ppo.shaping": 0.1}) / "policy.safetensors", "np") as file:
        header = file.metadata()["dino-envs"]
    assert '"features": "v0"' in header
    assert '"value": {"kind": "return", "against": ["random"], "reward": "shaped", "gamma": 1.0}' in header
    with pytest.raises(dino_envs.UserError, match="no features 'v7'"):
        dino_envs.Policy.build(DOMINANCE, {"features": "v7"})


def test_calibration_recovers_known_odds_and_ignores_noise():
    generator = np.random.default_rng(0)
    values = generator.normal(0.9, 0.1, 20_000)
    won = generator.random(len(values)) < 1 / (1 + 2 * np.exp(-(8 * values - 7)))
    found = fit(values, won, np.ones(len(values)), players=3)
    assert (found.slope, found.offset) == pytest.approx((8, -7), abs=0.4)
    assert found(np.full((1, 4), 7 / 8), np.array([3]))[0] == pytest.approx(
        [1 / 3, 1 / 3, 1 / 3, 0], abs=0.02
    )
    assert fit(np.tile([0.0, 1], 200), np.repeat([0.0, 1], 200), np.ones(400), players=2).slope == 0


@pytest.mark.slow
def test_search_is_not_misled_by_a_value_that_is_high_everywhere():
    """As after training against `random`."""
    policy = dino_envs.Policy.load(CHAMPIONS / f"{GIGANTOSAURUS}.safetensors")
    with torch.no_grad():
        policy.network.value_head.weight *= 0.1
        policy.network.value_head.bias += 0.85
    agents = {"bare": policy, "calibrated": dino_envs.PolicyAgent(policy, simulations=8)}
    assert calibrated(policy).slope > 5
    assert row_of(dino_envs.tournament(GIGANTOSAURUS, agents, 240), "calibrated").score > 0.44
    agents["calibrated"] = dino_envs.PolicyAgent(policy, simulations=8, calibrate=False)
    assert row_of(dino_envs.tournament(GIGANTOSAURUS, agents, 240), "calibrated").score < 0.44


@pytest.mark.parametrize("value", [float("nan"), float("inf")])
def test_weights_that_are_not_finite_are_refused(value, monkeypatch):
    policy = dino_envs.Policy.build(DOMINANCE, {"width": 4})
    policy.network.layers[0].bias.data[0] = value
    with pytest.raises(dino_envs.UserError, match="not finite"):
        policy.save("broken.safetensors")
    with pytest.raises(dino_envs.UserError, match="not finite"):
        dino_envs.tournament(DOMINANCE, [policy, "random"], 2)
    with monkeypatch.context() as patch:
        patch.setattr(policy, "first_not_finite", lambda: None)
        policy.save("broken.safetensors")
    with pytest.raises(dino_envs.UserError, match="broken.safetensors holds weights that are not finite"):
        dino_envs.make_agent("broken.safetensors", DOMINANCE)
