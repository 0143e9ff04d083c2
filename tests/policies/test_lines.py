"""The `lines` network."""

import numpy as np
import pytest
import torch
from support import DOMINANCE, GIGANTOSAURUS, cli, random_steps

import dino_envs


@pytest.fixture(params=[{}, {"features": False, "patterns": 4}], ids=["features", "patterns"])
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
