"""Exported policies, and the champions without torch."""

from pathlib import Path

import numpy as np
import pytest
from support import DOMINANCE, GAMES, GIGANTOSAURUS, MEMORY_TASK, cli, python, random_steps

import dino_envs
from dino_envs.agents.champion import CHAMPIONS
from dino_envs.policies.onnx_policy import OnnxPolicy


def assert_same_outputs(policy, file, rows):
    exported = OnnxPolicy(Path(file), policy.game)
    *_, t = random_steps(dino_envs.make_batch(policy.game.id, rows, **policy.game.options), 15)
    memory = np.full((rows, policy.memory_size), 0.5, np.float32) if policy.memory_size else None
    for ours, theirs in zip(policy.predict(t.observation, memory), exported.predict(t.observation, memory)):
        assert ours is theirs is None or np.allclose(ours, theirs, atol=1e-4, rtol=1e-4)
    assert exported.value == policy.value


@pytest.mark.parametrize(
    ("stem", "options"),
    [
        *((env_id, {}) for env_id in GAMES),
        (f"v1/{DOMINANCE}", {"size": 6}),
        (f"v1/{DOMINANCE}", {"size": 12, "players": 4}),
        (f"v1/{GIGANTOSAURUS}", {"players": 3, "die": "any"}),
    ],
)
def test_a_champions_two_files_hold_one_network(stem, options):
    policy = dino_envs.Policy.load(CHAMPIONS / f"{stem}.safetensors", **options)
    assert_same_outputs(policy, CHAMPIONS / f"{stem}.onnx", rows=70)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env_id", "network", "options"),
    [
        (DOMINANCE, {"kind": "lines", "width": 4, "depth": 1}, {"size": 5}),
        (GIGANTOSAURUS, {"kind": "ring", "width": 8, "depth": 1, "memory": 2}, MEMORY_TASK),
    ],
    ids=["lines", "memory"],
)
def test_an_exported_policy_gives_the_same_outputs_and_plays(env_id, network, options):
    policy = dino_envs.Policy.build(env_id, network, seed=0, **options)
    policy.save("mine.safetensors")
    assert cli("export-policy", "mine.safetensors", "--out", "mine.onnx").code == 0
    for rows in (1, 70):
        assert_same_outputs(policy, "mine.onnx", rows)
    assert str(Path(dino_envs.__file__).parent).encode() not in Path("mine.onnx").read_bytes()
    assert not dino_envs.tournament(env_id, ["mine.onnx", "random"], 4, **options).forfeits


@pytest.mark.slow
def test_champions_play_and_search_without_the_train_extra():
    done = python("""
import sys
sys.modules.update(dict.fromkeys(["torch", "safetensors", "onnx", "stable_baselines3", "matplotlib"]))
import dino_envs

for env_id in ("dominance-v0", "gigantosaurus-v0"):
    result = dino_envs.tournament(env_id, ["champion", "champion:4", "random"], 12)
    print(len(result.forfeits), result.standings[-1].agent)
""")
    assert done.stdout == "0 random\n" * 2


def test_an_onnx_file_that_cannot_serve_says_why():
    whole = (CHAMPIONS / f"{DOMINANCE}.onnx").read_bytes()
    Path("cut.onnx").write_bytes(whole[:5000])
    Path("whole.onnx").write_bytes(whole)
    with pytest.raises(dino_envs.UserError, match=r"cut\.onnx is damaged"):
        dino_envs.make_agent("cut.onnx", DOMINANCE)
    with pytest.raises(dino_envs.UserError, match="does not fit gigantosaurus-v0"):
        dino_envs.make_agent("whole.onnx", GIGANTOSAURUS)
    with pytest.raises(dino_envs.UserError, match="can play, but not be trained"):
        dino_envs.Policy.load("whole.onnx")
    with pytest.raises(dino_envs.UserError, match=r"name it \.onnx"):
        dino_envs.Policy.build(DOMINANCE).export("mine.bin")
