"""`game.variants` is an ordinary list to its user, and a look-up in it writes out one variant."""

import copy
import json
import pickle

import numpy as np
import pytest
from support import GIGANTOSAURUS

import dino_envs
from dino_envs.games.gigantosaurus.options import GigantosaurusOptions

FEW, MANY = {"bullies": "any"}, {"bullies": "any", "lair": "any"}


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


@pytest.mark.parametrize("options", [{}, FEW, MANY])
@pytest.mark.parametrize(
    "last_of",
    [
        lambda variants: variants[-1],
        lambda variants: variants[-1:][0],
        lambda variants: list(variants)[-1],
        lambda variants: next(reversed(variants)),
        lambda variants: variants.copy()[-1],
        lambda variants: variants.pop(),
        lambda variants: (variants + variants)[-1],
    ],
)
def test_an_edit_reaches_no_later_look_up(options, last_of):
    game = dino_envs.game(GIGANTOSAURUS, **options)
    before = json.dumps(game.variants)
    variant = last_of(game.variants)
    assert type(variant) is dict
    variant["die"].clear()
    del variant["players"]
    assert json.dumps(game.variants) == before


def test_a_list_keeps_its_own_edits_and_travels_as_a_plain_one():
    variants = dino_envs.game(GIGANTOSAURUS, **MANY).variants
    for variant in variants:
        variant["weight"] = 2
    assert isinstance(variants, list) and variants[59]["weight"] == 2
    for other in (pickle.loads(pickle.dumps(variants)), copy.deepcopy(variants)):
        assert type(other) is list and other == variants


def test_states_are_checked_against_every_value_that_can_be_drawn():
    game = dino_envs.game(GIGANTOSAURUS, die={"any": "without-3"}, lair={"any": [2, 5]})
    states = game.initial(200, seed=0)
    assert len(game.positions(states)) == 200
    for options, name in [({"lair": 3}, "lair"), ({"lair": 2, "die": (0, 1, 1, 1, 1, 3)}, "die")]:
        states[199] = dino_envs.game(GIGANTOSAURUS, **options).initial(seed=0)[0]
        with pytest.raises(dino_envs.UserError, match=f"{name} differs"):
            game.positions(states)
