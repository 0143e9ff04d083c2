"""What people are told and shown of each step."""

import numpy as np
import pytest
from support import DOMINANCE, GIGANTOSAURUS

import dino_envs
from dino_envs.arena.story import captions_of, shown_states
from dino_envs.games.gigantosaurus.rules import CLOCKWISE, FLIP, HIS_FOOTPRINT

RING = "--/aa/aa/ax/bb/bb/bb/ss/--/ss/ss/sX/ss/ss/s-/xx"


def told(position, action, face):
    game = dino_envs.game(GIGANTOSAURUS)
    before = game.from_position(f"{RING} giant=8 turn=1 {position}")
    after, _ = game.resolve(game.step(before, [action])[0], [face])
    return captions_of(game, np.concatenate([before, after]).view(before.dtype), [action], None)[1][:-1]


def test_a_flip_is_told_before_the_next_roll_and_what_that_does():
    assert dino_envs.game(GIGANTOSAURUS).initial()["die"][0, 0] == HIS_FOOTPRINT
    assert told("spaces=3,0 phase=landed", FLIP + 1, face=0) == [
        "player_0: flip slot 1",
        "It is a bully, which sends player_0 home.",
        "player_1 rolls Gigantosaurus, who goes to space 11.",
        "He chases off the bully there.",
    ]


@pytest.mark.parametrize(
    ("position", "action", "events"),
    [
        (
            "spaces=1,0 phase=landed",
            FLIP,
            ["It is an item of player_0.", "player_0 takes an item, and needs 4 more."],
        ),
        ("spaces=4,0 phase=landed", FLIP, ["It is an item of player_1."]),
        ("spaces=7,0 phase=landed", FLIP, ["It is nobody's item."]),
        ("spaces=9,0 phase=footprints roll=2", CLOCKWISE, ["A bully there sends player_0 home."]),
    ],
)
def test_tokens_are_named_as_in_the_legend(position, action, events):
    assert told(position, action, face=5)[1 : 1 + len(events)] == events


def test_the_move_that_wins_a_game_shows_that_game_and_its_winner():
    game = dino_envs.game(DOMINANCE)
    before = game.from_position(
        "PPP.PP./CCC..../T....../W....../......P/......./....... turn=ceratops tiles=1 game=1 points=0,0"
    )
    states = np.concatenate([before, game.step(before, [10])[0]]).view(before.dtype)
    text = game.describe(shown_states(game, states)[1])
    assert "Game 1 of 2: player_1 wins the game with the ceratops" in text and " 2 C C C C . . ." in text
    assert "Game 2 of 2" in game.describe(states[1])
