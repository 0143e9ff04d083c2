"""Scores with the luck taken out."""

import numpy as np
import pytest
from support import DOMINANCE, GIGANTOSAURUS, cli, row_of, without_clocks

import dino_envs
from dino_envs.arena.luck import corrected_shares
from dino_envs.arena.stats.ratings import Tallies, estimate

PAIR = ["expert", "greedy"]


def nonsense(observations):
    """A value function that swings wildly with whatever is seen, and means nothing."""
    flat = observations.reshape(len(observations), -1)
    return (flat @ np.random.default_rng(0).integers(0, 1000, flat.shape[1]) % 7) / 6


def lopsided(observations):
    """One that is high wherever much is known, so that a wrong chance for any token would show."""
    return np.minimum(observations.reshape(len(observations), -1).sum(axis=1) % 16 / 8, 1.0)


@pytest.mark.parametrize("values", [nonsense, lopsided])
@pytest.mark.parametrize("options", [{}, {"players": 3, "advanced": True, "recall": False}], ids=str)
def test_luck_averages_zero_whatever_the_values(values, options):
    result = dino_envs.tournament(GIGANTOSAURUS, PAIR, 600, correct_luck=True, luck_values=values, **options)
    luck = np.array([episode.luck for episode in result.records])
    by_deal = luck.reshape(-1, luck.shape[1], luck.shape[1]).sum(axis=1)
    assert luck.std() > 0.3 and np.allclose(luck.sum(axis=1), 0, atol=1e-2)
    assert (abs(by_deal.mean(axis=0)) < 3.5 * by_deal.std(axis=0) / len(by_deal) ** 0.5).all()
    row = row_of(result, "expert")
    assert abs(row.score - row.plain_score) < 0.02


def test_the_plain_score_stays_beside_a_narrower_one_and_both_are_stored():
    plain = row_of(dino_envs.tournament(GIGANTOSAURUS, PAIR, 240), "expert")
    result = dino_envs.tournament(GIGANTOSAURUS, PAIR, 240, correct_luck=True, out="result.json")
    row = row_of(result, "expert")
    assert (row.plain_score, row.plain_score_low) == (plain.score, plain.score_low)
    assert row.score_high - row.score_low < 0.8 * (plain.score_high - plain.score_low)
    stored = dino_envs.load_result("result.json")
    assert without_clocks(stored) == without_clocks(result) and "Plain score" in str(stored)
    assert stored.payoffs(PAIR).low[0, 1] == pytest.approx(row.score_low, abs=1e-3)


def simulated_duel(generator, deals, edge, telling):
    """Agent 0 scores 0.5 + `edge`. The noted luck is `telling` parts truth, and the rest noise."""
    lineups = np.tile([[0, 1], [1, 0]], (deals, 1))
    own_luck = generator.uniform(-0.4, 0.4, 2 * deals)
    own_shares = (generator.random(2 * deals) < 0.5 + edge + own_luck).astype(float)
    noted = telling * own_luck + (1 - telling) * generator.uniform(-1, 1, 2 * deals)
    shares = np.where(lineups == 0, own_shares[:, None], 1 - own_shares[:, None])
    luck = np.where(lineups == 0, noted[:, None], -noted[:, None])
    numbers = np.arange(deals).repeat(2)
    return lineups, corrected_shares(lineups, shares, numbers, luck), numbers


@pytest.mark.slow
@pytest.mark.parametrize("deals", [10, 200])
@pytest.mark.parametrize("telling", [1, 0.5, 0])
def test_corrected_intervals_cover_the_truth(deals, telling):
    generator, trials, edge = np.random.default_rng(0), 2000, 0.08
    scores = [
        estimate(Tallies.of(*simulated_duel(generator, deals, edge, telling)), [[0], [1]], None, {}).score(0)
        for _ in range(trials)
    ]
    coverage = np.mean([score.low <= 0.5 + edge <= score.high for score in scores])
    values = np.array([score.value for score in scores])
    print(f"{2 * deals} episodes, luck {telling:.0%} telling: {coverage:.1%}")
    assert coverage > 0.94 and abs(values.mean() - 0.5 - edge) < 3.5 * values.std() / trials**0.5


@pytest.mark.slow
def test_a_game_without_chance_says_that_nothing_changed():
    result = dino_envs.tournament(DOMINANCE, PAIR, 10, correct_luck=True)
    assert result.standings[0].score == result.standings[0].plain_score
    assert any("changed no score" in sentence for sentence in result.warnings)


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ({"luck_values": nonsense}, "without correct_luck"),
        ({"correct_luck": True, "luck_values": "greedy"}, "no policy or values"),
        ({"correct_luck": True, "luck_values": lambda observations: observations}, "one share of the win"),
        ({"correct_luck": True, "luck_values": lambda observations: 1 / 0}, "ZeroDivisionError"),
    ],
)
def test_unusable_values_are_refused(arguments, cause):
    with pytest.raises(dino_envs.UserError, match=cause):
        dino_envs.tournament(GIGANTOSAURUS, PAIR, 2, **arguments)


def test_the_command_takes_both_flags():
    done = cli("tournament", GIGANTOSAURUS, "expert", "random", "--correct-luck", "--stop-when-decided")
    assert done.code == 0 and "plain" in done.out and "48 episodes" in done.out


@pytest.mark.slow
@pytest.mark.parametrize(("deals", "score"), [(10, 0.985), (10, 0.9), (50, 0.97), (50, 0.9), (200, 0.97)])
def test_corrected_intervals_cover_the_truth_between_lopsided_agents(deals, score):
    """The values are for even agents, so they see much luck that hardly ever decides."""
    generator, trials = np.random.default_rng(0), 1000
    lineups, numbers = np.tile([[0, 1], [1, 0]], (deals, 1)), np.arange(deals).repeat(2)
    scores = []
    for _ in range(trials):
        luck = generator.uniform(-0.7, 0.7, 2 * deals)
        won = (generator.random(2 * deals) < score + (1 - score) * luck / 0.7)[:, None]
        shares, noted = np.where(lineups == 0, won, 1.0 - won), np.where(lineups == 0, 1, -1) * luck[:, None]
        tallies = Tallies.of(lineups, corrected_shares(lineups, shares, numbers, noted), numbers)
        scores.append(estimate(tallies, [[0], [1]]).score(0))
    coverage, values = np.mean([each.low <= score <= each.high for each in scores]), np.array(scores)[:, 0]
    print(f"{2 * deals} episodes, a score of {score}: {coverage:.1%}")
    assert coverage > 0.935 and abs(values.mean() - score) < 3.5 * values.std() / trials**0.5
