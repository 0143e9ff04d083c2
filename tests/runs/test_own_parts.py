"""A researcher's network, loss and callbacks, from YAML, the command line and Python."""

import json
from pathlib import Path

import pytest
import sample_parts
import torch
from small_runs import slow
from support import ALPHAZERO, DOMINANCE, SB3, checkpoint, cli, logged, python, tiny_config, train

import dino_envs
from dino_envs.common.yaml_input import read_yaml

SMALL = {"size": 5, "match": False}
OWN = {
    "network": {"kind": "sample_parts:Net", "layers": "3"},
    "algorithm": "sample_parts:AnchoredPPO",
    "ppo.pull": 0.25,
}
OWN_ZERO = ALPHAZERO | {
    "network": {"kind": "sample_parts:Net", "by_seat": "yes"},
    "algorithm": "sample_parts:SharperZero",
    "alphazero.logit_decay": 0.1,
}


@pytest.mark.parametrize(
    ("changes", "metric"), [(OWN, "train/drift"), slow(OWN_ZERO, "train/logit_size")], ids=["ppo", "zero"]
)
def test_own_parts_train_resume_and_search(changes, metric):
    run = train(overrides=changes, allow_imports=True)
    assert logged(run)[-1][metric] > 0
    assert cli("train", run, "--resume", "--steps", 1500, "--allow-imports").code == 0
    result = dino_envs.tournament(DOMINANCE, [f"{run}:4", "random"], 4, allow_imports=True, **SMALL)
    assert not result.forfeits and checkpoint()[1]["steps"] >= 1500


def test_the_config_keeps_the_defaults_of_own_parts():
    config = read_yaml(train(overrides=OWN, allow_imports=True) / "config.yaml")
    assert config["network"] == {
        "kind": "sample_parts:Net",
        "layers": 3,
        "width": 16,
        "dropout": 0.1,
        "by_seat": False,
    }
    assert config["ppo"]["pull"] == logged()[-1]["train/pull"] == 0.25


@pytest.mark.slow
def test_classes_from_a_script_sweep_on_workers():
    source = Path(sample_parts.__file__).read_text()
    done = python(
        source
        + f"""
def note(run, metrics):
    (run.path / "noted").write_text(str(metrics["train/pull"]))

changes = {{"network": {{"kind": Net}}, "algorithm": AnchoredPPO, "grid": {{"ppo.pull": [1, 2]}}}}
dino_envs.train({tiny_config()!r}, "sweep", overrides=changes, jobs=2, callbacks=[note])
"""
    )
    assert "ppo.pull=2" in done.stdout
    assert [file.read_text() for file in sorted(Path("sweep").rglob("noted"))] == ["1.0", "2.0"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"network": {"kind": "sample_parts:Net", "layer": 1}},
            "unknown key 'network.layer'. Did you mean 'layers'",
        ),
        ({"network": {"kind": "sample_parts:Net", "width": -1}}, r"cannot be built: .*sample_parts.py, line"),
        ({"network": "sample_parts:WrongShape"}, r"should return logits \(N, 25\) and values"),
        ({"network": "os:system"}, "subclass of torch.nn.Module"),
        ({"network": {"kind": "cnv"}}, "Did you mean 'conv'"),
        ({"algorithm": "sample_parts:Net"}, "subclass of dino_envs.PPO"),
        ({"algorithm": "sample_parts:AnchoredPPO", "ppo.pul": 1}, "Did you mean 'pull'"),
        ({"ppo.pull": 1}, "unknown key 'ppo.pull'"),
        (SB3 | {"network": {"width": 4}}, "leave out 'network'"),
        (SB3 | {"symmetries": True}, "MaskablePPO has no 'symmetries'"),
        ({"first_stage": {"steps": 1}}, "no effect"),
        ({"evaluation.options": {"size": 6}}, "trained with size=5"),
        ({"keep_every": 1, "steps": 10**6}, "limit of 1,000"),
    ],
)
def test_mistakes_are_named_before_any_work(changes, message):
    with pytest.raises(dino_envs.UserError, match=message):
        train(overrides=changes, allow_imports=True)
    assert not Path("run").exists()


def test_callbacks_hear_of_each_stage_and_can_stop_a_run():
    heard = []

    class Early(dino_envs.Callback):
        def on_start(self, run):
            heard.append(("start", run.steps, run.config["num_envs"]))

        def on_log(self, run, metrics):
            heard.append(("log", metrics["steps"] == run.steps))
            run.stop()

        def on_save(self, run):
            heard.append(("save", (run.path / "policy.safetensors").exists()))

        def on_end(self, run):
            heard.append("end")

    run = train(steps=5000, callbacks=[Early()])
    assert heard == [("start", 0, 32), ("log", True), ("save", True), "end"]
    assert checkpoint()[1]["steps"] < 1000 and (run / "tournament.json").exists()
    with pytest.raises(dino_envs.UserError, match="on_step would never be called"):
        train("other", callbacks=[type("Typo", (dino_envs.Callback,), {"on_step": print})()])


def test_kept_policies_are_agents_by_their_step():
    run = train(overrides={"keep_every": 400})
    start, middle = (dino_envs.Policy.load(f"{run}@{step}") for step in (0, "4e2"))
    untrained = dino_envs.Policy.build(DOMINANCE, {"width": 16, "depth": 1}, seed=0, **SMALL)
    assert start.digest() == untrained.digest() != middle.digest() and 400 <= middle.facts["steps"] < 800
    assert not dino_envs.tournament(DOMINANCE, ["run@0", "run@800:2"], 2, **SMALL).forfeits
    assert "It has [0, 400, 800]" in cli("tournament", DOMINANCE, "run@500", "random").err


@pytest.mark.slow
def test_each_variant_of_an_evaluation_has_its_own_curve():
    variants = [{"players": 4}, {"name": "large", "options": {"size": 6}}]
    changes = {
        "network": "sample_parts:AnyBoard",
        "evaluation.variants": variants,
        "evaluation.options": {"players": 3},
    }
    run = train(overrides=changes, allow_imports=True)
    columns = [name for name in logged(run)[-1] if name.startswith("eval/")]
    assert columns == ["eval/random", "eval/random on players=4", "eval/random on large"]
    assert json.loads((run / "tournament.json").read_text())["options"]["players"] == 3
    assert (run / "curves.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "changes", [{"network": None}, ALPHAZERO | {"network": None}, SB3], ids=["ppo", "zero", "sb3"]
)
@pytest.mark.slow
def test_a_run_can_start_from_an_sb3_zip(changes):
    from sb3_contrib import MaskablePPO

    model = MaskablePPO("MlpPolicy", dino_envs.make_vec_env(DOMINANCE, 1, **SMALL), seed=3)
    model.save("model")
    run = train(overrides=changes | {"start_from": "model.zip", "learning_rate": 1e-9})
    assert torch.allclose(
        dino_envs.Policy.load(run).network.action_net.weight, model.policy.action_net.weight, atol=1e-6
    )


@pytest.mark.slow
def test_sb3_runs_the_stock_learn_and_learns(monkeypatch):
    from sb3_contrib import MaskablePPO

    calls, learn = [], MaskablePPO.learn
    monkeypatch.setattr(
        MaskablePPO,
        "learn",
        lambda model, *more, **named: calls.append(model) or learn(model, *more, **named),
    )
    settings = SB3["sb3"] | {"n_steps": 16, "n_epochs": 3, "gamma": 0.9, "policy_kwargs": {"net_arch": [64]}}
    changes = {
        "env": "gigantosaurus-v0",
        "options": {"reward": "points"},
        "num_envs": 128,
        "learning_rate": 3e-3,
    }
    run = train(
        steps=40_000,
        overrides=SB3 | changes | {"sb3": settings, "evaluation.every": 10**6, "evaluation.episodes": 200},
    )
    assert type(calls[0]) is MaskablePPO and (calls[0].gamma, calls[0].n_epochs) == (0.9, 3)
    assert logged(run)[-1]["eval/random"] > 0.75
