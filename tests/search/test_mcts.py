"""The tree search behind `mcts:N`."""

import numpy as np
import pytest
from support import DOMINANCE, GAMES, GIGANTOSAURUS, random_steps

import dino_envs
from dino_envs.search import mcts
from dino_envs.search.transpositions import KEY, NODE, find_slot, slots_for

# The ceratops win on d2, and otherwise lose to the plants' d1.
WIN_IN_ONE = "PPP.PP./CCC..../T....../W....../......P/......./....... turn=ceratops tiles=1 game=1 points=0,0"
D2, G7 = 10, 48


def search_win_in_one(allowed=None, simulations=300):
    """The action, and the root's mean shares and visits."""
    game = dino_envs.game(DOMINANCE, match=False)
    states = game.from_position(WIN_IN_ONE)
    masks = game.legal_actions(states)
    if allowed is not None:
        masks[0] = np.isin(np.arange(game.num_actions), allowed)
    roots = np.zeros((1, 3, game.num_actions), np.float32)
    (action,) = mcts.search(game, game.observe(states), masks, np.array([0]), simulations, 1, roots)
    return action, roots[0, mcts.MEAN], roots[0, mcts.VISITS]


def test_a_win_gets_the_visits_and_the_whole_share():
    action, means, visits = search_win_in_one()
    assert action == D2
    assert visits[D2] == visits.sum() == 300
    assert means[D2] == pytest.approx(1)


def test_where_the_mask_rules_out_every_hint_the_allowed_actions_are_searched():
    action, means, visits = search_win_in_one(allowed=[G7 - 1, G7])
    assert action in (G7 - 1, G7)
    assert np.flatnonzero(visits).tolist() == [G7 - 1, G7]
    assert means[action] < 0.9


@pytest.mark.parametrize("env_id", GAMES)
def test_a_rows_action_depends_on_its_key_and_not_on_the_batch_or_the_threads(env_id, monkeypatch):
    monkeypatch.setattr(mcts, "SIMULATIONS_A_CALL", 40)  # so that the threads have calls to share
    *_, t = random_steps(dino_envs.make_batch(env_id, 60), 4)
    keys = np.arange(60)

    def search(rows, keys, threads=1):
        return mcts.search(t.game, t.observation[rows], t.action_mask[rows], keys[rows], 20, threads).tolist()

    together = search(slice(None), keys)
    assert search(slice(None), keys, threads=3) == together
    assert search(slice(50, 60), keys) == together[50:]
    assert search(slice(None), keys + 60) != together


def test_an_observation_that_could_not_occur_is_refused():
    t = dino_envs.make_batch(GIGANTOSAURUS, 1).reset(seed=0)
    with pytest.raises(dino_envs.UserError, match="could not occur"):
        mcts.search(t.game, np.full_like(t.observation, 100), t.action_mask, np.array([0]), 10, 1)


@pytest.mark.parametrize("env_id", GAMES)
def test_the_stated_memory_is_that_of_a_tree(env_id):
    game = dino_envs.game(env_id)
    real = sum(array.nbytes for array in mcts._new_tree(game, 10_000))
    assert mcts.tree_bytes(game, 10_000) == pytest.approx(real, rel=0.05)


def test_every_key_keeps_a_slot_of_its_own():
    table = np.zeros((slots_for(100), 2), np.int64)
    for key in range(1, 101):
        table[find_slot(table, key), NODE] = key
    assert [table[find_slot(table, key), NODE] for key in range(1, 101)] == list(range(1, 101))
    assert np.count_nonzero(table[:, KEY]) == 100 < len(table) / 2
