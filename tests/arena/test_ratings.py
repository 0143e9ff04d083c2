"""Ratings, on simulated players of known strength."""

import itertools

import numpy as np
import pytest

from dino_envs.arena import seating
from dino_envs.arena.ratings import ELO, estimate, interval
from dino_envs.arena.standings import Standings


def simulate(ratings, tables, seats, episodes, generator, luck=0.0):
    """Episodes in the duplicate format. With chance `luck`, all of a deal's rotations share one draw."""
    fixtures = [seating.duplicate(seating.orders(table, seats), episodes) for table in tables]
    lineups, deals = (
        np.concatenate([getattr(each, name) for each in fixtures]) for name in ("lineups", "deals")
    )
    shared = generator.gumbel(size=(deals.max() + 1, len(ratings), seats))
    copies = np.cumsum(lineups[:, :, None] == lineups[:, None, :], axis=2)[:, range(seats), range(seats)] - 1
    is_lucky = (generator.random(len(shared)) < luck)[deals, None]
    noise = np.where(is_lucky, shared[deals[:, None], lineups, copies], generator.gumbel(size=lineups.shape))
    return lineups, np.eye(seats)[(np.array(ratings)[lineups] / ELO + noise).argmax(axis=1)], deals


def singles(count):
    return [[agent] for agent in range(count)]


@pytest.mark.parametrize(
    ("ratings", "seats"), [([1000, 1200, 900], 2), ([1000, 1200, 900, 1100], 3), ([1000, 1300], 4)]
)
def test_the_fit_recovers_known_ratings(ratings, seats):
    entries = singles(len(ratings))
    episodes = simulate(ratings, seating.tables(entries, seats), seats, 30_000, np.random.default_rng(0))
    assert estimate(*episodes, entries, anchor=0, replicates=1).ratings[0] == pytest.approx(ratings, abs=8)


@pytest.mark.parametrize(("seats", "luck"), [(2, 0.0), (2, 0.8), (3, 0.5)])
def test_intervals_cover_the_truth(seats, luck):
    ratings, generator, covered = [1000, 1150, 900], np.random.default_rng(1), []
    for _ in range(400):
        episodes = simulate(ratings, seating.tables(singles(3), seats), seats, 240, generator, luck)
        samples = estimate(*episodes, singles(3), anchor=0, replicates=400).ratings
        covered += [
            interval(samples[:, agent])[1] <= ratings[agent] <= interval(samples[:, agent])[2]
            for agent in (1, 2)
        ]
    print(f"coverage with {seats} seats and luck {luck}: {np.mean(covered):.3f}")
    assert 0.92 <= np.mean(covered) <= 0.98


def test_a_methods_interval_covers_its_mean_over_seeds():
    entries, generator, covered = [[0], [1, 2, 3, 4, 5]], np.random.default_rng(2), []
    for _ in range(400):
        ratings = [1000, *generator.normal(1100, 100, 5)]
        episodes = simulate(ratings, seating.tables(entries, 2), 2, 400, generator)
        _, low, high = interval(estimate(*episodes, entries, anchor=0, replicates=400).ratings[:, 1])
        covered.append(low <= 1100 <= high)
    print(f"coverage of a method with five seeds: {np.mean(covered):.3f}")
    assert 0.90 <= np.mean(covered) <= 0.99


def test_the_order_of_episodes_changes_nothing():
    episodes = simulate([1000, 1200, 900], seating.tables(singles(3), 2), 2, 100, np.random.default_rng(0))
    shuffled = [array[np.random.default_rng(1).permutation(300)] for array in episodes]
    assert estimate(*shuffled, singles(3)).ratings == pytest.approx(estimate(*episodes, singles(3)).ratings)


def test_a_tie_is_half_a_win():
    lineups, deals = np.array([[0, 1]] * 4000), np.arange(4000)
    shares = np.array([[1, 0], [0.5, 0.5]] * 2000)
    assert estimate(lineups, shares, deals, singles(2), anchor=1).ratings[0, 0] == pytest.approx(
        1000 + ELO * np.log(3), abs=1
    )


def test_a_perfect_record_has_a_finite_rating_and_a_real_interval():
    fitted = estimate(
        np.array([[0, 1]] * 100), np.array([[1.0, 0]] * 100), np.arange(100), singles(2), anchor=1
    )
    rating, low, high = interval(fitted.ratings[:, 0])
    assert 1500 < low < rating < high < 4000
    assert 0.95 < interval(fitted.scores[:, 0])[1] < 1


def test_rock_paper_scissors_is_reported_as_a_cycle():
    lineups = np.array([[0, 1], [1, 2], [2, 0]] * 50)
    entries = [(name, [index]) for index, name in enumerate(["rock", "scissors", "paper"])]
    standings = Standings(lineups, np.array([[1.0, 0]] * 150), np.arange(150) // 3, entries, None)
    assert standings.cycles() == [["rock", "scissors", "paper"]]
    assert not any(pair.told_apart for pair in standings.comparisons())


@pytest.mark.parametrize(("agents", "seats"), [(a, s) for s in (2, 3, 4) for a in range(2, s + 1)])
def test_every_agent_sits_equally_often_in_every_seat(agents, seats):
    lineups = seating.duplicate(seating.orders(range(agents), seats), 72).lineups
    assert {
        (lineups[:, seat] == agent).sum() for seat, agent in itertools.product(range(seats), range(agents))
    } == {72 // agents}
