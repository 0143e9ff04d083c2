"""The `ring` network, its features and its memory."""

import hashlib

import numpy as np
import pytest
import torch
from support import GIGANTOSAURUS, MEMORY_TASK, random_steps

import dino_envs
from dino_envs.games.gigantosaurus import places
from dino_envs.games.gigantosaurus.observation import FORGETS_ROW, RULES


def played(options, rows, steps, seed=0):
    """Random play, which hides often: each timestep, and the states behind it."""
    batch = dino_envs.make_batch(GIGANTOSAURUS, rows, **options)
    return [(t, batch.live.states.copy()) for t in random_steps(batch, steps, seed)]


def test_the_features_v1_never_change():
    every = {"players": "any", "die": "any", "advanced": True}
    t, _ = played(every, 256, 60)[-1]
    assert (
        hashlib.sha256(dino_envs.features_of(t.game, "v1")(t.observation)).hexdigest()[:16]
        == "2b4d80a30533e05e"
    )


def test_they_tell_of_every_seat_and_follow_the_die():
    def features(**options):
        game = dino_envs.game(GIGANTOSAURUS, **options)
        return dino_envs.features_of(game, "v1")(game.observe(game.initial(seed=0)))[0]

    for players in (2, 3, 4):
        assert (
            np.count_nonzero(features(players=players)[places.RIVALS : places.TABLE, places.IS_TAKEN])
            == players - 1
        )
    by_twos, by_threes = (features(die=(0, *[steps] * 5))[places.STAYING, places.REACH :] for steps in (2, 3))
    assert by_twos[2] > 2 * by_twos[3] and by_threes[3] > 2 * by_threes[2]


def test_notes_give_back_all_that_the_observation_forgot():
    task = MEMORY_TASK | {"players": 3}
    notes, forgotten = np.zeros((3, 32, 32), np.int8), 0
    for (t, _), (whole, _) in zip(played(task, 32, 120), played(task | {"recall": True}, 32, 120)):
        own = notes[t.player, np.arange(32)]
        assert np.array_equal(t.game.spec.recall(t.observation, own), whole.observation)
        notes[t.player, np.arange(32)] = own
        t.observation[:, FORGETS_ROW, RULES] = 0
        forgotten += (t.observation != whole.observation).any()
    assert forgotten > 50


@pytest.mark.slow
def test_its_memory_finds_hidden_items_wherever_the_observer_has_walked():
    """A supervised probe: is a face-down token, which was once seen, the observer's own?"""
    slots = dino_envs.Policy.build(GIGANTOSAURUS, {"kind": "ring", "memory": 2}, seed=0).network.slots

    def guesses(steps):
        memory, was_seen, found = torch.zeros(64, 64), np.zeros(64, np.int64), []
        for t, states in steps:
            recalled, after = slots(torch.from_numpy(t.observation), memory)
            memory = torch.where(torch.from_numpy(t.player == 0)[:, None], after, memory)
            was_seen |= states["face_up"]
            asked = (was_seen & states["face_down"] & ~states["recalled"][:, 0]) * (t.player == 0)
            own = states["items"][np.arange(64), states["books"][:, 0]]
            rivals = states["items"][np.arange(64), states["books"][:, 1]]
            rows, tokens = np.nonzero((asked & (own | rivals))[:, None] >> np.arange(32) & 1)
            found.append(
                (recalled[..., 0].flatten(1)[rows, tokens], torch.tensor(own[rows] >> tokens & 1).float())
            )
        return map(torch.cat, zip(*found))

    training, optimizer = played(MEMORY_TASK, 64, 80), torch.optim.Adam(slots.parameters(), 0.1)
    for _ in range(12):
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(*guesses(training)).backward()
        optimizer.step()
    logits, is_own = guesses(played(MEMORY_TASK, 64, 200, seed=1))
    assert 0.2 < is_own.mean() < 0.8 and ((logits > 0) == is_own).float().mean() > 0.97
