"""One test for each rule of Gigantosaurus."""

import numpy as np
import pytest
from positions import (
    ANTICLOCKWISE,
    BULLY,
    CLIMB_OFF,
    CLIMB_ON,
    CLOCKWISE,
    END,
    FLIP_0,
    FLIP_1,
    HIDE_0,
    HIDE_1,
    MINE,
    ROLL,
    SPARE,
    THEIRS,
    table,
)
from support import GIGANTOSAURUS, MEMORY_TASK, legal

import dino_envs
from dino_envs.games.gigantosaurus.text import token_at


def state(env):
    return env.live.states[0]


def test_the_deal_covers_all_spaces_but_home_and_the_lair():
    states = dino_envs.game(GIGANTOSAURUS, players=4, lair=5, bullies=8).initial(200, seed=0)
    assert set(states["face_down"]) == {2**32 - 1 - 0b11 - (0b11 << 10)}
    assert set(np.bitwise_count(states["bullies"])) == {8}
    assert set(np.bitwise_count(states["items"]).ravel()) == {5}
    assert (states["items"].sum(axis=1) + states["bullies"] == states["face_down"]).all()
    assert (np.sort(states["books"]) == [0, 1, 2, 3]).all()
    assert len(set(states["bullies"])) > 190


def test_the_die_is_fair():
    states = dino_envs.game(GIGANTOSAURUS, die=(0, 1, 1, 1, 3, 3)).initial(12_000, seed=0)
    assert np.bincount(states["roll"]) / 12_000 == pytest.approx([1 / 6, 1 / 2, 0, 1 / 3], abs=0.015)


@pytest.mark.parametrize(("action", "space"), [(CLOCKWISE, 2), (ANTICLOCKWISE, 14), (END, 0)])
def test_footprints_go_either_way_or_nowhere(action, space):
    assert legal(table([2])) == [END, CLOCKWISE, ANTICLOCKWISE]
    assert state(table([2, 1], action)).spaces[0] == space


def test_he_goes_three_spaces_and_the_turn_still_has_a_step():
    env = table([0])
    assert (state(env).giant, env.agent_selection, legal(env)) == (11, "player_0", [END])


def test_flipping_takes_your_own_item_and_leaves_another_face_up():
    env = table([1, 1], CLOCKWISE, FLIP_0, tokens={1: (MINE, THEIRS)}, reward="points")
    assert (env.rewards["player_0"], legal(env), token_at(state(env), 1, 0)) == (1, [END, FLIP_1], None)
    env.step(FLIP_1)
    assert token_at(state(env), 1, 1).face_up
    assert env.agent_selection == "player_1"  # only "end turn" was left


def test_landing_takes_your_face_up_items():
    env = table(
        [1, 1, 1], CLOCKWISE, FLIP_0, FLIP_1, CLOCKWISE, tokens={1: (THEIRS, THEIRS + 1)}, reward="points"
    )
    assert env.rewards == {"player_0": 0, "player_1": 2}


def test_a_bully_sends_you_home_when_flipped_or_landed_on_and_you_take_nothing():
    env = table([1, 1, 2], CLOCKWISE, FLIP_0, FLIP_1, tokens={1: (THEIRS, BULLY)})
    assert (state(env).spaces[0], env.agent_selection) == (0, "player_1")
    env.step(CLOCKWISE)
    assert (state(env).spaces[1], state(env).points[1]) == (0, 0)
    env.step(CLOCKWISE)
    assert state(env).spaces[0] == 2  # passing is harmless


def test_he_removes_face_up_bullies_where_he_stops():
    env = table([1, 0], CLOCKWISE, FLIP_0, tokens={1: (BULLY, BULLY)}, lair=14)
    assert token_at(state(env), 1, 0) is None
    assert token_at(state(env), 1, 1) is not None


@pytest.mark.parametrize(("lair", "may_climb"), [(12, False), (13, True), (15, True), (1, False)])
def test_you_may_climb_on_from_the_three_spaces_that_he_entered(lair, may_climb):
    assert (CLIMB_ON in legal(table([0], lair=lair))) == may_climb


def test_you_may_climb_on_after_walking_to_him_or_instead_of_walking():
    assert legal(table([1], CLOCKWISE, lair=1)) == [END, CLIMB_ON]
    assert CLIMB_ON in legal(table([1, 1, 2], CLOCKWISE, END, END, lair=1))


def test_he_carries_his_rider_on_anyones_roll_and_that_is_no_landing():
    env = table([1, 0], CLOCKWISE, CLIMB_ON, END, lair=1)
    assert (state(env).spaces[0], state(env).face_up) == (4, 0)
    assert legal(env) == [END, ROLL]


@pytest.mark.parametrize(
    ("roll", "choices"), [(2, [END, CLOCKWISE, ANTICLOCKWISE, CLIMB_OFF]), (0, [END, CLIMB_OFF])]
)
def test_a_rider_rolls_before_climbing_off_and_cannot_climb_back_on(roll, choices):
    env = table([1, 0, roll], CLOCKWISE, CLIMB_ON, END, ROLL, lair=1)
    assert legal(env) == choices
    env.step(CLIMB_OFF)
    assert legal(env) == [END, FLIP_0, FLIP_1]


def test_a_new_rider_sets_the_old_one_down():
    env = table([1, 1, 1], CLOCKWISE, CLIMB_ON, CLOCKWISE, CLIMB_ON, lair=1)
    assert (state(env).rider, state(env).spaces[0]) == (1, 1)


def test_the_last_item_wins_at_once():
    turn = (CLOCKWISE, FLIP_0, FLIP_1, END)
    env = table([1] * 5, *turn, *turn, *turn[:3], tokens={1: (0, 1), 2: (2, 3), 3: (4, 5)})
    assert env.rewards == {"player_0": 1, "player_1": -1}
    assert all(env.terminations.values())


def test_running_out_of_turns_truncates_without_reward():
    env = table([1] * 3, END, END, END, max_turns=3)
    assert all(env.truncations.values()) and not any(env.terminations.values())
    assert env.rewards == {"player_0": 0, "player_1": 0}


def test_after_a_hide_only_the_other_hide_is_left():
    env = table([1, 1], CLOCKWISE, FLIP_0, FLIP_1, tokens={1: (THEIRS, SPARE)}, advanced=True)
    assert legal(env) == [END, HIDE_0, HIDE_1]
    env.step(HIDE_0)
    assert legal(env) == [END, HIDE_1]


def test_you_may_hide_without_moving():
    env = table([1, 1, 2], CLOCKWISE, FLIP_0, END, END, tokens={1: (THEIRS, SPARE)}, advanced=True)
    assert legal(env) == [END, CLOCKWISE, ANTICLOCKWISE, HIDE_0]


def test_a_hidden_item_must_be_flipped_to_be_taken():
    env = table([1, 1], CLOCKWISE, FLIP_0, HIDE_0, CLOCKWISE, tokens={1: (THEIRS, SPARE)}, advanced=True)
    assert state(env).points[1] == 0
    env.step(FLIP_0)
    assert state(env).points[1] == 1


@pytest.mark.parametrize(
    ("options", "sightings"), [({"advanced": True}, [[1, 1]] * 3), (MEMORY_TASK, [[1, 1], [1, 0], [0, 0]])]
)
def test_without_recall_a_hidden_item_is_seen_until_your_next_action(options, sightings):
    env = table([1] * 4, CLOCKWISE, FLIP_0, HIDE_0, tokens={1: (THEIRS, SPARE)}, **options)
    for expected in sightings:
        assert [env.observe(agent)["observation"][:, 7].sum() for agent in env.agents] == expected
        env.step(END)


def test_the_generator_takes_over_when_the_rolls_run_out():
    env, rolls = table([2]), set()
    for _ in range(30):
        env.step(END)
        rolls.add(int(state(env).roll))
    assert rolls == {0, 1, 2}


@pytest.mark.parametrize(
    "setup",
    [
        {"tokens": list(range(28))},
        {"books": [1, 1]},
        {"books": [0, 4]},
        {"books": [0]},
        {"rolls": [3]},
        {"dice": []},
    ],
)
def test_an_impossible_setup_is_refused_and_changes_nothing(setup):
    env = table([1], CLOCKWISE)
    before = env.state()
    with pytest.raises(ValueError, match=next(iter(setup))):
        env.reset(options={"setup": setup})
    assert np.array_equal(env.state(), before)
