"""Ratings, scores and their intervals, on simulated players of known strength."""

import itertools

import numpy as np
import pytest

from dino_envs.arena import seating
from dino_envs.arena.standings import Standings
from dino_envs.arena.stats.intervals import mean_margin, student_t
from dino_envs.arena.stats.ratings import ELO, Tallies, estimate

TRIALS = [100, pytest.param(2000, marks=pytest.mark.slow)]


def simulate(ratings, entries, seats, episodes, generator, luck=0.0):
    """Episodes in the duplicate format. With chance `luck`, all of a deal's rotations share one draw."""
    tables = seating.tables(entries, seats)
    fixtures = [seating.duplicate(seating.orders(table, seats), episodes) for table in tables]
    lineups = np.concatenate([table.lineups for table in fixtures])
    deals = np.concatenate([table.deals for table in fixtures])

    # Whoever has the highest strength plus Gumbel noise wins as often as the model says.
    shared = generator.gumbel(size=(deals.max() + 1, len(ratings), seats))
    is_same_agent = lineups[:, :, None] == lineups[:, None, :]
    earlier_seats_held = np.tril(is_same_agent, -1).sum(axis=2)
    is_lucky = (generator.random(len(shared)) < luck)[deals, None]
    own = generator.gumbel(size=lineups.shape)
    noise = np.where(is_lucky, shared[deals[:, None], lineups, earlier_seats_held], own)
    winners = (np.array(ratings)[lineups] / ELO + noise).argmax(axis=1)
    return lineups, np.eye(seats)[winners], deals


def singles(count):
    return [[agent] for agent in range(count)]


def chance(gap):
    return 1 / (1 + np.exp(-gap / ELO))


def duel(shares):
    """Of agent 0's share in each episode against agent 1, with two episodes to a deal."""
    shares = np.array(shares, float)
    lineups = np.tile([0, 1], (len(shares), 1))
    tallies = Tallies.of(lineups, np.stack([shares, 1 - shares], axis=1), np.arange(len(shares)) // 2)
    return estimate(tallies, singles(2), anchor=1)


def holds(interval, truth):
    return interval.low <= truth <= interval.high


def test_students_t_is_that_of_the_tables():
    found = [student_t(samples) for samples in (2, 3, 5, 10, 31, 10**6)]
    assert found == pytest.approx([12.7062, 4.3027, 2.7764, 2.2622, 2.0423, 1.96], abs=1e-4)
    assert mean_margin(np.array([1.0, 2.0, 3.0])) == pytest.approx(4.3027 / 3**0.5, abs=1e-4)


@pytest.mark.parametrize(
    ("ratings", "seats"), [([1000, 1200, 900], 2), ([1000, 1200, 900, 1100], 3), ([1000, 1300], 4)]
)
def test_the_fit_recovers_known_ratings(ratings, seats):
    entries = singles(len(ratings))
    episodes = simulate(ratings, entries, seats, 30_000, np.random.default_rng(0))
    estimates = estimate(Tallies.of(*episodes), entries, anchor=0)
    assert [estimates.rating(entry).value for entry in range(len(ratings))] == pytest.approx(ratings, abs=8)


@pytest.mark.parametrize("trials", TRIALS)
@pytest.mark.parametrize(("gap", "luck"), [(0, 0.0), (0, 0.8), (150, 0.0), (420, 0.0), (420, 0.8)])
def test_intervals_cover_the_truth_at_ten_episodes(gap, luck, trials):
    generator, covered = np.random.default_rng(1), []
    for _ in range(trials):
        tallies = Tallies.of(*simulate([gap, 0], singles(2), 2, 10, generator, luck))
        estimates = estimate(tallies, singles(2))
        covered.append([holds(estimates.score(0), chance(gap)), holds(estimates.gap(0, 1), gap)])
    print(f"10 episodes, a gap of {gap}, luck {luck}: score and gap {np.mean(covered, axis=0)}")
    assert (np.mean(covered, axis=0) >= 0.95).all()


@pytest.mark.parametrize("trials", TRIALS)
@pytest.mark.parametrize(("seats", "luck"), [(2, 0.0), (2, 0.8), (3, 0.5)])
def test_intervals_cover_the_truth_and_no_more_at_240_episodes(seats, luck, trials):
    ratings, generator, covered = np.array([1000, 1150, 900]), np.random.default_rng(1), []
    if seats == 2:
        true_score = chance(ratings[1] - ratings[[0, 2]]).mean()
    else:
        true_score = 1 / np.exp((ratings - ratings[1]) / ELO).sum()
    for _ in range(trials):
        tallies = Tallies.of(*simulate(ratings, singles(3), seats, 240, generator, luck))
        estimates = estimate(tallies, singles(3), anchor=0)
        covered.append([holds(estimates.score(1), true_score), holds(estimates.rating(1), ratings[1])])
    print(f"240 episodes, {seats} seats, luck {luck}: score and rating {np.mean(covered, axis=0)}")
    slack = 2 * np.sqrt(0.95 * 0.05 / trials)
    for coverage in np.mean(covered, axis=0):
        assert 0.95 - slack <= coverage <= 0.96 + slack  # the pseudo-counts add a little width


@pytest.mark.parametrize("trials", TRIALS)
@pytest.mark.parametrize(("seeds", "episodes"), [(2, 400), (3, 10), (5, 400)])
def test_a_methods_interval_covers_its_mean_over_all_possible_seeds(seeds, episodes, trials):
    entries, generator, covered = [[0], list(range(1, seeds + 1))], np.random.default_rng(2), []
    true_score = chance(generator.normal(100, 100, 100_000)).mean()
    for _ in range(trials):
        ratings = [1000, *generator.normal(1100, 100, seeds)]
        estimates = estimate(Tallies.of(*simulate(ratings, entries, 2, episodes, generator)), entries, 0)
        covered.append([holds(estimates.score(1), true_score), holds(estimates.rating(1), 1100)])
    print(f"{seeds} seeds, {episodes} episodes: score and rating {np.mean(covered, axis=0)}")
    assert (np.mean(covered, axis=0) >= 0.95 - 2 * np.sqrt(0.95 * 0.05 / trials)).all()


def test_two_methods_that_meet_only_each_other_have_mirrored_intervals():
    entries = [[0, 1], [2, 3, 4]]
    episodes = simulate([1000, 1010, 900, 950, 1050], entries, 2, 100, np.random.default_rng(0))
    estimates = estimate(Tallies.of(*episodes), entries)
    first, second = estimates.score(0), estimates.score(1)
    assert 0 < first.low < first.high < 1
    assert (first.value, first.low, first.high) == pytest.approx(1 - np.array(second)[[0, 2, 1]])
    assert estimates.rating(0) == pytest.approx(2000 - np.array(estimates.rating(1))[[0, 2, 1]])


@pytest.mark.parametrize("episodes", [2, 10, 2000])
@pytest.mark.parametrize("pattern", [[1, 1], [0, 0], [0.5, 0.5], [1, 0]])
def test_no_interval_has_zero_width_however_alike_the_deals(pattern, episodes):
    estimates = duel(pattern * (episodes // 2))
    score, rating = estimates.score(0), estimates.rating(0)
    assert score.value == np.mean(pattern) and holds(score, score.value)
    assert score.high - score.low > 1 / episodes
    assert rating.low + 0.1 < rating.value < rating.high - 0.1


def test_a_perfect_record_has_a_finite_rating_whose_interval_is_open_above():
    estimates = duel([1] * 100)
    rating = estimates.rating(0)
    assert 1400 < rating.low < rating.value < 2000 and 3000 < rating.high < 4000
    assert 0.93 < estimates.score(0).low < 0.97 and estimates.score(0).high == 1


def test_copies_of_a_seed_do_not_narrow_an_interval():
    lineups, shares, deals = simulate([1000, 1100, 1200], [[0], [1, 2]], 2, 60, np.random.default_rng(0))
    plain = estimate(Tallies.of(lineups, shares, deals), [[0], [1, 2]], 0)
    again = (lineups == 2).any(axis=1)
    with_a_copy = Tallies.of(
        np.concatenate([lineups, np.where(lineups[again] == 2, 3, 0)]),
        np.concatenate([shares, shares[again]]),
        np.concatenate([deals, deals[again]]),
    )
    merged = estimate(with_a_copy, [[0], [1, 2, 3]], 0, copies={3: 2})
    assert merged.rating(1) == pytest.approx(plain.rating(1))
    assert merged.score(1) == pytest.approx(plain.score(1))


def test_a_tie_is_half_a_win():
    assert duel([1, 0.5] * 2000).rating(0).value == pytest.approx(1000 + ELO * np.log(3), abs=1)


def test_a_score_weighs_each_opponent_equally_however_many_seeds_it_has():
    """Agent 0 always beats 1, and always loses to each seed of the method 2, 3, 4."""
    lineups = np.array([[0, 1], *([seed, other] for seed in (2, 3, 4) for other in (0, 1))] * 2)
    tallies = Tallies.of(lineups, np.tile([1.0, 0.0], (14, 1)), np.arange(14) // 7)
    estimates = estimate(tallies, [[0], [1], [2, 3, 4]])
    assert [estimates.score(entry).value for entry in range(3)] == pytest.approx([0.5, 0, 1])


def test_rock_paper_scissors_is_reported_as_a_cycle():
    episodes = np.array([[0, 1], [1, 2], [2, 0]] * 50), np.array([[1.0, 0]] * 150), np.arange(150) // 3
    entries = [(name, [index]) for index, name in enumerate(["rock", "scissors", "paper"])]
    standings = Standings(*episodes, entries, estimate(Tallies.of(*episodes), singles(3)), episodes[1])
    assert standings.cycles() == [["rock", "scissors", "paper"]]
    assert not any(pair.told_apart for pair in standings.comparisons())


@pytest.mark.parametrize(("agents", "seats"), [(a, s) for s in (2, 3, 4) for a in range(2, s + 1)])
def test_every_agent_sits_equally_often_in_every_seat(agents, seats):
    lineups = seating.duplicate(seating.orders(range(agents), seats), 72).lineups
    for seat, agent in itertools.product(range(seats), range(agents)):
        assert (lineups[:, seat] == agent).sum() == 72 // agents
