"""A method's score on a suite, from evaluations of known agents and from known numbers."""

import csv
import math
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from support import ROOT, cli

import dino_envs
from dino_envs.benchmarking.scores import MethodScores, SuiteResult

CORE = dino_envs.suite("core-v0")
MEMORY = CORE.tasks[3]


def result_with(scaled, deal_margin=0.0, name="mine"):
    """`scaled` is (seeds, tasks), on the suite's scale. Each curve rises evenly from 0."""
    tasks = {}
    for task, column in zip(CORE.tasks, np.transpose(scaled)):
        seeds = []
        for number, value in enumerate(column):
            half, whole = (task.random_score + part * value * task.unit for part in (0.5, 1))
            curve = [(task.steps // 2, half), (task.steps, whole)]
            seeds.append({"name": str(number), "score": whole, "curve": curve, "cpu_minutes": None})
        tasks[task.name] = {"seeds": seeds, "deal_margin": deal_margin * task.unit}
    return SuiteResult(MethodScores(name=name, suite=CORE.id, tasks=tasks), CORE.tasks)


def rows_of(file):
    return list(csv.DictReader(Path(file).read_text().splitlines()))


def evaluated(name, agent="random", method="mine", task=MEMORY, **budget):
    out = Path("mine", f"{task.name}-{method}-{name}-{budget.get('steps')}.json")
    arguments = {"name": name, "method": method, "budget": budget, "episodes": 8, "out": out}
    return dino_envs.evaluate(agent, task.track, **arguments)


@pytest.mark.parametrize(("agent", "score"), [("random", 0), ("expert", 1)])
def test_the_scale_is_that_of_the_committed_results(agent, score):
    (result,) = CORE.report(ROOT.glob(f"results/core-*/{agent}.json")).values()
    assert result.scores == pytest.approx(np.full((1, 5), score), abs=1e-5) and not result.caveats


def test_the_headline_is_the_mean_over_tasks_with_a_t_interval_over_seeds():
    scaled = np.array([[0.79] * 5, [0.2, 0.4, 0.54, 0.68, 0.88], [0.07] * 5])
    result, by_seed = result_with(scaled), [0.79, 0.54, 0.07]
    low, high = stats.t.interval(0.95, 2, np.mean(by_seed), stats.sem(by_seed))
    assert result.scores == pytest.approx(scaled)
    assert (result.score, result.score_low, result.score_high) == pytest.approx((1.4 / 3, low, high))
    assert "0.79, 0.54, 0.07" in str(result)


def test_seeds_that_agree_still_have_the_uncertainty_of_the_deals():
    result = result_with(np.ones((3, 5)), deal_margin=0.1)
    assert result.score_high - result.score == pytest.approx(0.1 / math.sqrt(5))


def test_a_comparison_gives_the_gap_and_the_probability_of_improvement():
    ours, theirs = result_with([[1.0] * 5, [0.5] * 5]), result_with([[0.5] * 5, [0.25] * 5])
    gap = ours.compare(theirs)
    assert (gap.difference, gap.probability_of_improvement) == pytest.approx((0.375, 3.5 / 4))
    assert gap.low < 0 < gap.high and not gap.told_apart
    assert result_with(np.ones((2, 5)), 0.01).compare(result_with(np.zeros((2, 5)), 0.01)).told_apart
    with pytest.raises(dino_envs.UserError, match="another result on core-v0"):
        ours.compare("ppo")


def test_a_method_without_every_task_has_no_headline_and_is_compared_on_the_rest():
    some, whole = result_with(np.ones((2, 3))), result_with([[0, 0, 0, 9, 9]] * 2)
    assert math.isnan(some.score) and np.isnan(some.scores[:, 3:]).all()
    assert some.compare(whole).difference == pytest.approx(1)


def test_curves_of_tasks_with_different_budgets_are_averaged_by_the_part_spent():
    curve = result_with([[1, 1, 1, 2, 2]] * 2).curve(CORE.tasks)
    assert curve.budget_spent.tolist() == [0.5, 1] and curve.mean == pytest.approx([0.7, 1.4])


def test_evaluations_from_another_library_give_the_tables_and_the_curves():
    for seed, epsilon in enumerate([0.1, 0.2]):
        evaluated(f"seed-{seed}", steps=1000)
        last = evaluated(f"seed-{seed}", f"greedy:epsilon={epsilon}", steps=MEMORY.steps)
    done = cli("benchmark", "--results", "mine", "--out", "report")
    assert done.code == 0 and "mine (partial" in done.out
    seeds = [row for row in rows_of("report/seeds.csv") if row["method"][:4] == "mine"]
    assert float(seeds[1]["memory"]) == pytest.approx(MEMORY.scaled(last.score), abs=1e-6)
    curves = rows_of("report/curves.csv")
    spent = [float(row["budget_spent"]) for row in curves if row["method"] == "mine"]
    assert spent == pytest.approx([1000 / MEMORY.steps, 1], abs=1e-6)
    assert Path("report/curves.pdf").exists() and "\\begin{tabular}" in Path("report/table.tex").read_text()


@pytest.mark.parametrize("flags", [("--seeds", 5), ("--resume",), ("--task", "memory")])
def test_a_report_on_results_refuses_the_flags_of_training(flags):
    done = cli("benchmark", "--results", "mine", "--out", "report", *flags)
    assert done.code == 2 and "only --results PATH" in done.err


@pytest.mark.parametrize(
    ("budget", "caveat"),
    [
        ({"steps": 2 * MEMORY.steps}, "over budget"),
        ({"steps": MEMORY.steps // 2, "training_simulations": MEMORY.steps}, "over budget"),
        ({"steps": 1, "simulations": 8}, "searches in play"),
        ({"steps": 1}, "one seed"),
    ],
)
def test_a_result_outside_the_terms_is_marked(budget, caveat):
    evaluated("seed-0", **budget)
    caveats = CORE.report("mine")["mine"].caveats
    assert caveat in caveats and ("over budget" in caveats) == (caveat == "over budget")


def test_results_that_cannot_be_put_together_are_refused():
    with pytest.raises(dino_envs.UserError, match="none of those results is on a track of core-v0"):
        CORE.report(ROOT / "results/gigantosaurus-memory-v0/random.json")
    evaluated("seed-0", steps=1)
    evaluated("seed-1", steps=1)
    evaluated("seed-0", task=CORE.tasks[4], steps=1)
    with pytest.raises(dino_envs.UserError, match="2 on memory, 1 on unseen-dice"):
        CORE.report("mine")


def test_a_methods_name_stays_text_in_the_report():
    evaluated("seed-0", method="=a_b|<i>", steps=1)
    CORE.report("mine", "report", quiet=True)
    assert "a\\_b" in Path("report/table.tex").read_text()
    assert "|<i>" not in Path("report/table.md").read_text()
    assert "\n=" not in Path("report/table.csv").read_text()
