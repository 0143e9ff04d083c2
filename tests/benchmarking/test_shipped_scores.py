"""The baselines that ship with the suite, and the room that its tasks leave around them."""

import numpy as np
import pytest
from support import ROOT

import dino_envs

CORE = dino_envs.suite("core-v0")


def committed(pattern):
    return ROOT.glob(f"results/core-*/{pattern}")


@pytest.mark.slow
@pytest.mark.parametrize("name", CORE.baselines)
def test_a_baseline_keeps_the_terms_and_has_the_scores_of_its_committed_results(name):
    shipped, again = CORE.baselines[name], CORE.report(committed(f"{name}-seed-*.json"))[name]
    np.testing.assert_allclose(shipped.scores, again.scores)
    assert not shipped.caveats
    for task in shipped.played:
        for seed in shipped.stored.tasks[task.name].seeds:
            assert len(seed.curve) == 5 and seed.curve[-1][1] == seed.score


def test_every_baseline_ships_with_all_its_seeds():
    seeds = {name: len(baseline.scores) for name, baseline in CORE.baselines.items()}
    assert seeds == {"ppo": 5, "alphazero": 5, "dqn": 5, "maskable-ppo": 3}


def test_ppos_interval_is_narrow_enough_to_show_a_gain_of_a_tenth():
    ppo = CORE.baselines["ppo"]
    assert ppo.score_high - ppo.score <= 0.1


@pytest.mark.parametrize("task", CORE.tasks, ids=lambda task: task.name)
def test_about_a_tenth_of_the_budget_scores_clearly_above_random(task):
    curve = CORE.baselines["alphazero"].curve([task])
    assert curve.budget_spent[0] < 0.125 and curve.mean[0] - curve.margin[0] > 0


@pytest.mark.parametrize("task", CORE.tasks, ids=lambda task: task.name)
def test_the_full_budget_scores_clearly_above_a_tenth_of_it(task):
    curves = [baseline.curve([task]) for baseline in CORE.baselines.values() if task in baseline.played]
    best_start = max(curve.mean[0] + curve.margin[0] for curve in curves)
    assert max(curve.mean[-1] - curve.margin[-1] for curve in curves) > best_start


@pytest.mark.parametrize("task", CORE.tasks, ids=lambda task: task.name)
def test_a_champion_is_clearly_above_every_baseline(task):
    (champion,) = CORE.report(ROOT / "results" / task.track / "champion-v1.json").values()
    for baseline in CORE.baselines.values():
        if task in baseline.played:
            gap = champion.compare(baseline)
            assert gap.difference > 0 and gap.told_apart
