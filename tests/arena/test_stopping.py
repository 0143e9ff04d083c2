"""Tournaments that end once they are decided."""

import numpy as np
import pytest
from support import DOMINANCE, GIGANTOSAURUS, cli, row_of, without_clocks

import dino_envs
from dino_envs.arena.stats.sequential import _is_too_low, confidence_sequence


def ever_rules_out(rounds, mean):
    """Whether any of many looks finds `mean` outside the interval."""
    looks = np.unique(np.geomspace(1, len(rounds), 60).astype(int))
    return any(_is_too_low(rounds[:n], mean) or _is_too_low(1 - rounds[:n], 1 - mean) for n in looks)


@pytest.mark.parametrize("mean", [0.5, pytest.param(0.9, marks=pytest.mark.slow)])
def test_however_often_one_looks_the_truth_is_rarely_ruled_out(mean):
    generator = np.random.default_rng(0)
    wrong = [ever_rules_out(generator.binomial(2, mean, 1000) / 2, mean) for _ in range(300)]
    assert 0 < np.mean(wrong) <= 0.05


def test_the_interval_mirrors_narrows_and_holds_the_mean():
    rounds = np.random.default_rng(0).binomial(2, 0.6, 4000) / 2
    (early_low, early_high), (low, high) = confidence_sequence(rounds[:100]), confidence_sequence(rounds)
    assert 0.5 < low < 0.6 < high and high - low < (early_high - early_low) / 4
    assert confidence_sequence(1 - rounds) == pytest.approx((1 - high, 1 - low))


@pytest.mark.parametrize("players", [2, 3])
def test_it_stops_once_one_is_shown_better(players):
    result = dino_envs.tournament(
        DOMINANCE, ["greedy", "random"], 5000, stop_when_decided=True, players=players
    )
    assert result.episodes < 200 and row_of(result, "greedy").score_low > 0.5
    assert result.compare("greedy", "random")["told_apart"]


def test_equal_agents_play_on_to_the_cap():
    result = dino_envs.tournament(GIGANTOSAURUS, ["greedy", "greedy"], 500, stop_when_decided=True)
    assert result.episodes == 500 and result.standings[0].score_low < 0.5


@pytest.mark.slow
def test_where_it_stops_does_not_depend_on_the_workers():
    alone, shared = (
        dino_envs.tournament(GIGANTOSAURUS, ["expert", "greedy"], 5000, stop_when_decided=True, jobs=jobs)
        for jobs in (1, 2)
    )
    assert alone.episodes < 5000 and without_clocks(alone) == without_clocks(shared)


@pytest.mark.parametrize("others", [["greedy", "expert"], [dino_envs.Method("two", ["greedy", "expert"])]])
def test_only_two_agents_can_be_decided(others):
    with pytest.raises(dino_envs.UserError, match="exactly two agents"):
        dino_envs.tournament(DOMINANCE, ["random", *others], stop_when_decided=True)


def test_an_open_question_comes_with_the_episodes_that_would_settle_it():
    agents = ["expert", "greedy"]
    short = dino_envs.tournament(GIGANTOSAURUS, agents, 40, seed=1)
    needed = short.compare(*agents)["episodes_to_settle"]
    printed = cli("tournament", GIGANTOSAURUS, *agents, "--episodes", 40, "--seed", 1).out
    assert needed > 40 and f"about {needed:,} episodes" in " ".join(printed.split())
    assert "episodes_to_settle" not in dino_envs.tournament(GIGANTOSAURUS, agents, 2000).compare(*agents)
