"""The two methods in training/ use only the top level of the package, and do what they say."""

import ast
import importlib.util
import re

import numpy as np
import pytest
from support import ROOT

import dino_envs

TINY = {
    "options": {"size": 5, "match": False},
    "num_envs": 16,
    "threads": 1,
    "learning_rate": 1e-3,
    "network": {"width": 8, "depth": 1},
    "dqn": {
        "epsilon": 0.2,
        "batch_size": 32,
        "buffer_size": 300,
        "updates": 2,
        "opponents": ["self", "random"],
    },
    "evaluation": {"opponents": [], "final_episodes": 0},
}


def script(name):
    spec = importlib.util.spec_from_file_location(name, ROOT / f"training/{name}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.mark.parametrize("name", ["dqn", "psro"])
def test_it_imports_only_the_top_level(name):
    nodes = list(ast.walk(ast.parse((ROOT / f"training/{name}.py").read_text())))
    imported = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    imported += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    assert [module for module in imported if module.startswith("dino_envs")] == ["dino_envs"]
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    used = {node.attr for node in attributes if getattr(node.value, "id", None) == "dino_envs"}
    assert used <= set(dir(dino_envs))


@pytest.mark.filterwarnings("error")
def test_a_resumed_dqn_equals_an_unbroken_one():
    script("dqn")
    config = ROOT / "training/dqn.yaml"
    dino_envs.train(config, "whole", steps=1200, overrides=TINY, quiet=True)
    dino_envs.train(config, "parts", steps=600, overrides=TINY, quiet=True)
    halfway = dino_envs.Policy.load("parts").digest()
    dino_envs.train("parts", steps=1200, resume=True, quiet=True)
    assert dino_envs.Policy.load("whole").digest() == dino_envs.Policy.load("parts").digest() != halfway


@pytest.mark.parametrize(("opponents", "scripted"), [(["self", "random"], False), (["self", "greedy"], True)])
def test_dqn_states_its_aids(opponents, scripted):
    script("dqn")
    overrides = TINY | {"dqn": TINY["dqn"] | {"opponents": opponents}}
    dino_envs.train(ROOT / "training/dqn.yaml", "run", steps=100, overrides=overrides, quiet=True)
    facts = dino_envs.Policy.load("run").facts
    assert (facts["hints"], facts["shaping"], facts["scripted_opponents"]) == (False, False, scripted)


def test_an_opponent_in_its_config_imports_nothing_without_permission():
    script("dqn")
    overrides = TINY | {"dqn": {"opponents": "never_imported:make"}}
    with pytest.raises(dino_envs.UserError, match="would import code"):
        dino_envs.train(ROOT / "training/dqn.yaml", "run", overrides=overrides, quiet=True)


def test_psro_solves_a_lopsided_rock_paper_scissors():
    scores = 0.5 + np.array([[0, -1, 2], [1, 0, -1], [-2, 1, 0]]) / 4
    assert script("psro").nash_mixture(scores) == pytest.approx([0.25, 0.5, 0.25])


@pytest.mark.slow
def test_psro_prints_each_rounds_mixture_and_gain(capsys):
    script("psro").main(rounds=2, steps=150_000, episodes=100, seed=0)
    rounds = re.findall(r"Mixture: (.*)\. The next response gains (\S+) on it", capsys.readouterr().out)
    assert [mixture for mixture, _ in rounds] == ["random 1.00", "random 0.00, response-1 1.00"]
    assert float(rounds[0][1]) > 0.3
