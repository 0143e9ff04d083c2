"""The search that a network guides, with stand-ins for the network."""

import numpy as np
import pytest
from support import DOMINANCE, GIGANTOSAURUS

import dino_envs
from dino_envs.search.forest import halving_schedule
from dino_envs.search.gumbel import Roots, search

# The ceratops win on d2, and otherwise lose to the plants' d1.
WIN_IN_ONE = "PPP.PP./CCC..../T....../W....../......P/......./....... turn=ceratops tiles=1 game=1 points=0,0"
D2 = 10


def evaluator(logits):
    """It answers every position with those logits, and an even share for each of two seats."""

    def evaluate(observations, players):
        rows = len(observations)
        return np.tile(np.float32(logits), (rows, 1)), np.tile(np.float32([0.5, 0.5, 0, 0]), (rows, 1))

    return evaluate


def roots_of(game, states, noise=None):
    masks = game.legal_actions(states)
    noise = np.zeros(masks.shape) if noise is None else noise
    return Roots(game.observe(states), masks, np.arange(len(states)), noise)


def test_halving_visits_all_the_candidates_and_then_ever_fewer():
    """With 4 candidates and 16 simulations, all four get two visits, and the best two get four more."""
    schedule = halving_schedule(4, 16)
    assert schedule[4].tolist() == [0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5]
    assert schedule[2].tolist() == np.arange(8).repeat(2).tolist()


def test_the_simulations_go_to_the_actions_with_the_best_logits():
    game = dino_envs.game(DOMINANCE)
    found = search(game, evaluator(np.arange(49) / 10), roots_of(game, game.initial(2, 0)), 16, 4)
    assert found.visits[:, 45:].tolist() == [[2, 2, 6, 6]] * 2
    assert found.visits.sum() == 32 and found.actions.tolist() == [48, 48]
    assert np.array_equal(np.isnan(found.action_values), found.visits == 0)


def test_where_all_values_are_equal_the_improved_policy_is_the_networks():
    game, logits = dino_envs.game(DOMINANCE), np.arange(49) / 10
    found = search(game, evaluator(logits), roots_of(game, game.initial(1, 0)), 16, 4)
    assert found.policies[0] == pytest.approx(np.exp(logits) / np.exp(logits).sum(), rel=1e-3)
    assert found.shares[0] == pytest.approx([0.5, 0.5, 0, 0])


def test_noise_picks_the_action_and_leaves_the_training_target_alone():
    game = dino_envs.game(DOMINANCE)
    noise = 5.0 * np.eye(49)[[7, 30]]
    found = search(game, evaluator(np.zeros(49)), roots_of(game, game.initial(2, 0), noise), 16, 4)
    assert found.actions.tolist() == [7, 30]
    assert found.policies == pytest.approx(1 / 49, rel=1e-3)


@pytest.mark.parametrize("logit", [0, np.nan, np.inf])
def test_a_win_is_found_whatever_the_network_says(logit):
    game = dino_envs.game(DOMINANCE, match=False)
    roots = roots_of(game, game.from_position(WIN_IN_ONE))
    found = search(game, evaluator(np.full(49, logit)), roots, 400, 49)
    assert found.actions[0] == D2 and found.action_values[0, D2] == 1
    assert found.policies[0, D2] > 0.99 and not found.policies[roots.masks == 0].any()


def test_guidance_finds_a_win_that_is_not_among_the_networks_candidates():
    game = dino_envs.game(DOMINANCE, match=False)
    roots, misled = roots_of(game, game.from_position(WIN_IN_ONE)), evaluator(np.arange(49) / 10)
    assert search(game, misled, roots, 8, 2).actions[0] != D2
    assert search(game, misled, roots, 8, 2, guidance=0.5).actions[0] == D2


@pytest.mark.slow  # the search has to be compiled for a second game
@pytest.mark.parametrize(("forced_too", "visits"), [(False, 0), (True, 8)])
def test_a_forced_move_is_searched_only_on_request(forced_too, visits):
    game = dino_envs.game(GIGANTOSAURUS)
    roots = roots_of(game, game.initial(3, 0))
    roots.masks[:, 1:] = 0
    found = search(game, evaluator(np.zeros(10)), roots, 8, 4, forced_too=forced_too)
    assert found.actions.tolist() == [0] * 3
    assert found.visits[:, 0].tolist() == found.visits.sum(axis=1).tolist() == [visits] * 3
