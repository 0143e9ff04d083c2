"""`game.variants` is an ordinary list to its user, and a look-up in it writes out one variant."""

import numpy as np
import pytest
from support import GIGANTOSAURUS

import dino_envs
from dino_envs.games.gigantosaurus.options import GigantosaurusOptions

MANY = {"bullies": "any", "lair": "any"}


def test_the_options_are_written_out_once_however_often_they_are_looked_up(monkeypatch):
    game = dino_envs.game(GIGANTOSAURUS, **MANY)
    dumped = []
    dump = GigantosaurusOptions.model_dump

    def counted_dump(options, **arguments):
        dumped.append(options)
        return dump(options, **arguments)

    monkeypatch.setattr(GigantosaurusOptions, "model_dump", counted_dump)
    assert [game.variants[index]["lair"] for index in np.arange(0, 60, 4)] == list(range(1, 16))
    assert len(dumped) == 60


def test_an_edit_to_the_list_changes_neither_the_play_nor_another_game():
    edited, other = (dino_envs.game(GIGANTOSAURUS, **MANY) for _ in range(2))
    for variant in edited.variants:
        variant["die"].clear()
    assert type(other.variants) is list and len(other.variants[0]["die"]) == 6
    assert edited.initial(20, seed=0).tobytes() == other.initial(20, seed=0).tobytes()


def test_states_are_checked_against_every_value_that_can_be_drawn():
    game = dino_envs.game(GIGANTOSAURUS, die={"any": "without-3"}, lair={"any": [2, 5]})
    states = game.initial(200, seed=0)
    assert len(game.positions(states)) == 200
    for options, name in [({"lair": 3}, "lair"), ({"lair": 2, "die": (0, 1, 1, 1, 1, 3)}, "die")]:
        states[199] = dino_envs.game(GIGANTOSAURUS, **options).initial(seed=0)[0]
        with pytest.raises(dino_envs.UserError, match=f"{name} differs"):
            game.positions(states)
