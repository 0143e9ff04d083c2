"""An override either takes effect or is refused."""

from pathlib import Path

import pytest
from small_runs import SMALL, config_of, small_run, without_figures, write_config  # noqa: F401

from dino_envs import Policy, UserError

TABLES = {"variants": [{"options": {"players": 2}}, {"options": {"players": 3}}]}
MIXES = {"variants": [{"opponents": "self"}, {"opponents": "random"}]}


@pytest.mark.parametrize(
    ("config", "arguments", "message"),
    [
        (TABLES, {"overrides": {"options.players": 4}}, "each of 'variants'.*evaluation.options.players"),
        (TABLES, {"overrides": {"options": {"players": {"any": [2, 4]}}}}, "each of 'variants'"),
        (TABLES | {"grid": {"options.players": [3, 4]}}, {}, "each of 'variants'"),
        (TABLES | {"seeds": [0, 1]}, {"overrides": {"options.players": 4}}, "each of 'variants'"),
        (MIXES, {"overrides": {"ppo.opponents": {"greedy": 1}}}, "each of 'variants'"),
        ({"start_from": [SMALL | TABLES]}, {"overrides": {"first_stage.options.players": 4}}, "'variants'"),
        ({"grid": {"ppo.epochs": [1, 2]}}, {"overrides": {"ppo.epochs": 3}}, "'grid' sets 'ppo.epochs'"),
        ({"grid": {"ppo.epochs": [1, 2]}}, {"overrides": {"ppo": {"epochs": 3}}}, "'grid' sets 'ppo.epochs'"),
        ({"grid": {"network": ["mlp"]}}, {"overrides": {"network.width": 3}}, "'grid' sets 'network'"),
        ({"grid": {"steps": [30, 60]}}, {"steps": 90}, "'grid' sets 'steps'"),
        ({"grid": {"network.width": [2], "network": ["mlp"]}}, {}, "replaces its whole section"),
        ({"seeds": [0, 1]}, {"overrides": {"seed": 3}}, "'seeds' gives each run its own"),
        ({}, {"overrides": {"ppo.epochs": 3, "ppo": {"gamma": 1}}}, "replaces its whole section"),
        ({}, {"overrides": {"steps": 30}, "steps": 90}, "steps is given twice"),
        ({}, {"overrides": {"seeds": [0, 1]}, "seed": 3}, "Keep one"),
    ],
)
def test_an_override_that_something_else_would_replace_is_refused(config, arguments, message):
    with pytest.raises(UserError, match=message):
        small_run(config=SMALL | config, **arguments)
    assert not Path("run").exists()


def test_an_option_that_some_variant_leaves_open_is_trained_on():
    variants = [{"options": {"players": 2}}, {}]
    run = small_run(config=SMALL | {"variants": variants}, overrides={"options.players": 4})
    assert [options["players"] for options in Policy.load(run).facts["trained_on"]] == [2, 4]


def test_a_section_may_be_replaced_and_then_refined():
    run = small_run(overrides={"network": {"depth": 1}, "network.width": 3})
    assert config_of(run)["network"]["width"] == 3


def test_a_resumed_run_keeps_its_overrides():
    small_run(config=write_config("small.yaml"), overrides={"ppo.epochs": 2})
    assert config_of(small_run(config="small.yaml", resume=True, steps=200))["ppo"]["epochs"] == 2
