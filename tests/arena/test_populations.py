"""Payoff matrices, their Nash mixtures, and cross-play."""

import numpy as np
import pytest
from support import DOMINANCE, GIGANTOSAURUS

import dino_envs
from dino_envs.arena.stats.payoffs import nash_weights


@pytest.mark.parametrize(
    "advantages, expected",
    [
        ([[0, 1, -1], [-1, 0, 1], [1, -1, 0]], [1 / 3, 1 / 3, 1 / 3]),
        ([[0, 1, -2], [-1, 0, 3], [2, -3, 0]], [3 / 6, 2 / 6, 1 / 6]),
        ([[0, 1, 2], [-1, 0, 1], [-2, -1, 0]], [1, 0, 0]),
        ([[0, 0, 1, -1], [0, 0, 1, -1], [-1, -1, 0, 1], [1, 1, -1, 0]], [1 / 6, 1 / 6, 1 / 3, 1 / 3]),
    ],
    ids=["rock-paper-scissors", "uneven", "a ladder", "a copy"],
)
def test_known_equilibria(advantages, expected):
    assert nash_weights(0.5 + 0.1 * np.array(advantages)) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("size", [2, 5, 40])
def test_nothing_beats_the_mixture_in_random_games(size):
    for seed in range(5):
        noise = np.random.default_rng(seed).uniform(-0.25, 0.25, (size, size))
        scores = 0.5 + noise - noise.T
        assert (scores @ nash_weights(scores)).max() < 0.5 + 1e-4


def test_a_results_mixture_is_an_agent_and_its_payoffs_have_intervals():
    result = dino_envs.tournament(DOMINANCE, ["random", "greedy", "expert"], 60, out="result.json")
    assert result.nash() == pytest.approx({"expert": 1, "greedy": 0, "random": 0})
    assert dino_envs.make_agent(result.nash(), DOMINANCE).name.startswith("{expert: 1")

    payoffs = dino_envs.load_result("result.json").payoffs(["greedy", "expert"])
    scores, rows, _ = payoffs
    assert rows == ["greedy", "expert"] and payoffs.low[0, 1] < scores[0, 1] < payoffs.high[0, 1] < 0.5
    assert payoffs.low[1, 0] == pytest.approx(1 - payoffs.high[0, 1])


def test_a_pairs_payoff_has_the_interval_of_its_score():
    result = dino_envs.tournament(GIGANTOSAURUS, ["greedy", "expert"], 400)
    best, payoffs = result.standings[0], result.payoffs()
    assert (payoffs.low[0, 1], payoffs.high[0, 1]) == pytest.approx(
        (best.score_low, best.score_high), abs=2e-3
    )


@pytest.mark.parametrize("players", [2, 3])
def test_in_cross_play_each_pair_of_seeds_meets_alone(players):
    method = dino_envs.Method("scripts", ["random", "greedy", "expert"])
    result = dino_envs.cross_play(GIGANTOSAURUS, method, 12, players=players)
    pairs = {frozenset(episode.lineup) for episode in result.records}
    assert pairs == {frozenset(pair) for pair in [(0, 1), (0, 2), (1, 2)]} and result.episodes == 36
    assert result.payoffs(["expert", "random"]).scores[0, 1] > 0.8


def test_cross_play_needs_two_seeds():
    with pytest.raises(dino_envs.UserError, match="at least two seeds"):
        dino_envs.cross_play(DOMINANCE, ["greedy"])
