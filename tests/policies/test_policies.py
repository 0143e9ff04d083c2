"""Saved policies, and search with a network."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from positions import position
from sb3_contrib import MaskablePPO
from support import DOMINANCE, GIGANTOSAURUS, cli, random_steps

import dino_envs
from dino_envs.agents.champion import CHAMPIONS
from dino_envs.policies.model import softmax_shares
from dino_envs.search.gumbel import Roots, search


@pytest.mark.parametrize(
    ("picture", "mover", "tiles", "players", "best"),
    [("CC... ..... ..... ..... ....W", "C", 2, 3, {2, 3}), ("PPPP.", "W", 1, 4, {4})],
    ids=["a win in two moves of one seat", "a block of the next seat"],
)
def test_search_with_a_blank_network_credits_the_right_seat(picture, mover, tiles, players, best):
    env = position(picture, mover, tiles, size=5, players=players, reward="outcome")
    seen = env.last()[0]

    def knows_nothing(observations, seats):
        return np.zeros((len(seats), 25), np.float32), softmax_shares(np.zeros((len(seats), 4)), seats)

    roots = Roots(seen["observation"][None], seen["action_mask"][None], np.array([0]), np.zeros((1, 25)))
    found = search(env.game, knows_nothing, roots, simulations=3000, candidates=25)
    assert found.actions[0] in best
    assert (found.shares[0, 0] > 0.8) == (tiles == 2)


@pytest.mark.parametrize("players", [2, 4])
@pytest.mark.parametrize("env_id", [DOMINANCE, pytest.param(GIGANTOSAURUS, marks=pytest.mark.slow)])
def test_a_lone_search_finds_what_it_would_in_a_batch_with_fewer_calls(env_id, players):
    batch = dino_envs.make_batch(env_id, 6, players=players)
    game, greedy, t = batch.game, dino_envs.make_agent("greedy", env_id, 0, players=players), batch.reset(0)
    generator, sizes = np.random.default_rng(0), []
    weights = generator.integers(-9, 10, (np.prod(game.observation_shape), game.num_actions + 4))

    def exact_at_any_size(observations, seats):
        sizes.append(len(seats))
        outputs = (observations.reshape(len(seats), -1) @ weights % 101 / 50).astype(np.float32)
        return outputs[:, 4:].copy(), softmax_shares(outputs[:, :4], seats)

    calls_alone = leaves_together = 0
    for _ in range(8):
        noise = generator.gumbel(size=t.action_mask.shape)
        roots = Roots(t.observation, t.action_mask, generator.integers(2**62, size=6), noise)
        sizes.clear()
        together = search(game, exact_at_any_size, roots, 64, 16, forced_too=True)
        leaves_together += sum(sizes)
        sizes.clear()
        for row in range(6):
            root = Roots(*(array[row : row + 1] for array in roots))
            alone = search(game, exact_at_any_size, root, 64, 16, forced_too=True)
            for found, expected in zip(alone, together):
                np.testing.assert_array_equal(found[0], expected[row])
        calls_alone += len(sizes)
        for _ in range(5):
            t = batch.step(greedy.act(t.observation, t.action_mask))
    assert calls_alone < 0.75 * leaves_together


def test_a_policy_that_does_not_fit_says_why():
    with pytest.raises(ValueError, match="policy for dominance-v0, and does not fit gigantosaurus-v0"):
        dino_envs.make_agent(CHAMPIONS / f"{DOMINANCE}.safetensors", GIGANTOSAURUS)
    with pytest.raises(ValueError, match="trained with size=7"):
        dino_envs.make_agent("champion-v0", DOMINANCE, size=9)


@pytest.mark.parametrize("name", ["cut.safetensors", "cut.zip"])
def test_a_damaged_policy_is_named(name):
    Path(name).write_bytes((CHAMPIONS / f"{DOMINANCE}.safetensors").read_bytes()[:5000])
    done = cli("tournament", DOMINANCE, name, "random")
    assert done.code == 2 and f"{name} is damaged" in done.err


@pytest.mark.parametrize(
    "arguments", [{}, {"net_arch": {"pi": [8], "vf": [4, 4]}, "activation_fn": torch.nn.ReLU}]
)
def test_an_sb3_zip_plays_as_sb3_does_without_being_unpickled(arguments):
    model = MaskablePPO("MlpPolicy", dino_envs.make_vec_env(DOMINANCE, 1), policy_kwargs=arguments, seed=0)
    model.save("saved.zip")
    with zipfile.ZipFile("saved.zip") as saved, zipfile.ZipFile("model.zip", "w") as stripped:
        data = json.loads(
            saved.read("data"), object_hook=lambda item: item | {":serialized:": "not a pickle"}
        )
        stripped.writestr("data", json.dumps(data))
        stripped.writestr("policy.pth", saved.read("policy.pth"))
    agent = dino_envs.make_agent("model.zip", DOMINANCE)
    for t in random_steps(dino_envs.make_batch(DOMINANCE, 4), 20):
        expected, _ = model.predict(t.observation, action_masks=t.action_mask, deterministic=True)
        assert np.array_equal(agent.act(t.observation, t.action_mask), expected)
    with pytest.raises(ValueError, match="does not fit"):
        dino_envs.make_agent("model.zip", GIGANTOSAURUS)


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


def test_code_in_a_zip_is_not_run():
    with zipfile.ZipFile("model.zip", "w") as archive:
        archive.writestr("data", "{}")
        with archive.open("policy.pth", "w") as file:
            torch.save({"action_net.weight": Trap()}, file)
    with pytest.raises(ValueError, match="more than tensors"):
        dino_envs.make_agent("model.zip", DOMINANCE)
    assert not Path("sprung").exists()
