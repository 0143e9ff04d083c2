"""The `lines` network."""

import numpy as np
import pytest
import torch
from support import DOMINANCE, GIGANTOSAURUS, cli, random_steps

import dino_envs


@pytest.fixture(
    params=[{}, {"kind": "lines-v1"}, {"features": False, "patterns": 4}],
    ids=["features", "scaled", "patterns"],
)
def policy(request):
    policy = dino_envs.Policy.build(DOMINANCE, {"kind": "lines", "width": 8, **request.param}, seed=0)
    with torch.no_grad():
        for weight in policy.network.parameters():
            weight += 0.1 * torch.randn(weight.shape, generator=torch.Generator().manual_seed(0))
    return policy


@pytest.mark.parametrize("symmetry", range(1, 8))
def test_turning_the_board_turns_the_logits_and_keeps_the_values(policy, symmetry):
    *_, t = random_steps(dino_envs.make_batch(DOMINANCE, 16), 14)
    symmetries, which = policy.game.symmetries, np.full(16, symmetry)
    plain, turned = map(policy.predict, (t.observation, symmetries.of_observations(t.observation, which)))
    assert not np.allclose(turned.logits, plain.logits, atol=1e-3)
    assert np.allclose(turned.logits, plain.logits[:, symmetries.actions[symmetry]], atol=1e-3)
    assert np.allclose(turned.values, plain.values, atol=1e-3)


@pytest.mark.parametrize("size", [5, 12])
def test_its_weights_play_on_any_board(policy, size):
    policy.save("lines.safetensors")
    assert not dino_envs.tournament(DOMINANCE, ["lines.safetensors", "random"], 4, size=size).forfeits


@pytest.mark.slow
def test_it_exports(policy):
    policy.save("lines.safetensors")
    assert cli("export-policy", "lines.safetensors", "--out", "lines.onnx").code == 0
    assert not dino_envs.tournament(DOMINANCE, ["lines.onnx", "random"], 4).forfeits


def test_a_game_without_a_board_is_refused():
    with pytest.raises(dino_envs.UserError, match="needs a board"):
        dino_envs.Policy.build(GIGANTOSAURUS, {"kind": "lines"})


def test_lines_v1_scales_common_planes_to_one_and_keeps_its_scale_on_other_boards():
    policy = dino_envs.Policy.build(DOMINANCE, "lines-v1", seed=0)
    steps = random_steps(dino_envs.make_batch(DOMINANCE, 64), 40, seed=1)
    features = policy.feature_set(np.concatenate([t.observation for t in steps])).astype(float)
    sizes = np.sqrt(np.square(features).mean(axis=(0, 1, 2)))
    scaled = sizes * policy.network.plane_scale.numpy()
    assert sizes.max() > 4 and np.allclose(scaled[sizes > 0.6], 1, atol=0.15) and scaled.max() < 1.15
    larger = policy.for_game(dino_envs.game(DOMINANCE, size=12))
    assert torch.equal(larger.network.plane_scale, policy.network.plane_scale)
