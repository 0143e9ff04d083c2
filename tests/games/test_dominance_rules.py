"""One test for each rule of Dominance."""

import numpy as np
import pytest
from positions import position
from support import DOMINANCE, legal

import dino_envs
from dino_envs.games.dominance.text import LETTERS, factions_on


def letter_at(env, row, column):
    state = env.live.states[0]
    return (LETTERS + ".")[factions_on(state.board, state.width)[row, column]]


def movers(env, actions):
    seats = []
    for action in actions:
        seats.append(int(env.agent_selection[-1]))
        env.step(action)
    return seats


ONE_ROUND = [0, 2, 4, 14, 16, 18, 1]
PLANTS_WIN = [0, 1, 2, 20, 22, 40, 41, 3, 4]
CERATOPS_WIN = [0, 2, 4, 21, 22, 40, 41, 6, 8, 10, 23, 24]


@pytest.mark.parametrize(("players", "seats"), [(2, "0001101"), (3, "0001122"), (4, "0001123")])
def test_factions_place_three_two_one_and_one_tiles_for_their_sides(players, seats):
    env = dino_envs.make(DOMINANCE, players=players)
    env.reset()
    assert movers(env, ONE_ROUND) == [int(seat) for seat in seats]


@pytest.mark.parametrize(("mover", "open_tiles"), [("P", []), ("C", [0]), ("T", [1]), ("W", [])])
def test_ceratops_eat_only_plants_and_tyrannosaurs_only_ceratops(mover, open_tiles):
    env = position("PCTW", mover)
    assert [cell for cell in legal(env) if cell < 4] == open_tiles
    for cell in open_tiles:
        env.step(cell)
        assert letter_at(env, 0, cell) == mover


def test_pterodactyls_land_on_the_eight_cells_around_any_tile():
    assert legal(position("... .T.", "W")) == [0, 1, 2, 7, 9, 14, 15, 16]


@pytest.mark.parametrize(
    ("picture", "mover", "cell", "rewards"),
    [
        ("PPPP", "P", 4, [2, 0, 0, 0]),
        ("C C C", "C", 21, [0, 2, 0, 0]),
        ("T .T", "T", 16, [0, 0, 3, 0]),
        ("..T .T", "T", 14, [0, 0, 3, 0]),
        ("W.W.W.W", "W", 7, [0, 0, 0, 4]),
        ("PPP.PPP", "P", 3, [2, 0, 0, 0]),
    ],
    ids=[
        "five plants",
        "four ceratops",
        "three tyrannosaurs",
        "rising",
        "five pterodactyls",
        "a longer line",
    ],
)
def test_wins_and_their_points(picture, mover, cell, rewards):
    env = position(picture, mover)
    env.step(cell)
    assert list(env.rewards.values()) == rewards
    assert all(env.terminations.values())


@pytest.mark.parametrize(
    ("picture", "cell"), [("PP.PP", 5), ("....PPP P", 8)], ids=["a gap", "around the edge"]
)
def test_a_broken_line_does_not_win(picture, cell):
    env = position(picture, "P")
    env.step(cell)
    assert not any(env.terminations.values())


def test_the_fifth_adjacent_plant_removes_a_tyrannosaur():
    env = position("PPP .T", "P", tiles_left=2)
    env.step(7)
    assert letter_at(env, 1, 1) == "T"
    env.step(9)
    assert letter_at(env, 1, 1) == "."


def test_a_surrounded_tyrannosaur_stays_until_a_plant_is_placed_anywhere():
    env = position("PPP P.P", "T")
    env.step(8)
    env.step(15)
    assert letter_at(env, 1, 1) == "T"
    env.step(48)
    assert letter_at(env, 1, 1) == "."


def test_a_game_ends_in_the_middle_of_a_turn():
    env = position("PPPP", "P", tiles_left=3)
    env.step(4)
    assert all(env.terminations.values())


def test_a_tile_with_no_legal_cell_is_skipped():
    env = position("PPCCP CCPPC PPCCP CCPPC PPCC.", "T", size=5)
    env.step(24)
    assert env.agent_selection == "player_1"  # neither the pterodactyls nor the plants have room


def test_sides_rotate_between_games_on_an_empty_board():
    env = dino_envs.make(DOMINANCE, players=3)
    env.reset()
    movers(env, PLANTS_WIN)
    assert len(legal(env)) == 49
    assert movers(env, ONE_ROUND) == [2, 2, 2, 0, 0, 1, 1]


@pytest.mark.parametrize(("second_game", "rewards"), [(PLANTS_WIN, [0, 0]), (CERATOPS_WIN, [1, -1])])
def test_most_points_win_the_match_and_equal_totals_share_it(second_game, rewards):
    env = dino_envs.make(DOMINANCE)
    env.reset()
    movers(env, PLANTS_WIN)
    assert list(env.rewards.values()) == [0, 0]
    movers(env, second_game)
    assert list(env.rewards.values()) == rewards
    assert all(env.terminations.values())


def test_every_game_of_a_match_starts_with_the_opening():
    env = dino_envs.make(DOMINANCE)
    env.reset(options={"setup": {"moves": PLANTS_WIN[:4]}})
    first = env.last()[0]["observation"]
    movers(env, PLANTS_WIN[4:])
    assert first[..., :4].sum() == 4
    assert np.array_equal(env.last()[0]["observation"][..., :4], first[..., :4])


def test_opening_tiles_are_drawn_uniformly():
    t = dino_envs.make_batch(DOMINANCE, 49_000, opening=1).reset(seed=0)
    counts = t.observation[..., 0].sum(axis=0)
    assert counts.sum() == 49_000
    assert np.abs(counts - 1000).max() < 130  # four standard deviations


@pytest.mark.parametrize("moves", [[0, 0], [49], [-1], list(range(8)), [0.5], [0, 1, 2, 3, 4, 5, 48]])
def test_an_impossible_opening_is_refused(moves):
    with pytest.raises(ValueError, match="moves"):
        dino_envs.make(DOMINANCE).reset(options={"setup": {"moves": moves}})
