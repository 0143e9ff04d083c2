"""Credit reaches the right seat."""

import numpy as np
import pytest
import torch

from dino_envs import seat_advantages
from dino_envs.algorithms.shares import rotated, value_targets


def credit(players, rewards, ending=None, values=None, **arguments):
    """One row of a batch. `ending` is how its last step ends."""
    flags = {name: np.zeros((len(players), 1), bool) for name in ("terminated", "truncated")}
    if ending:
        flags[ending][-1] = True
    values = None if values is None else np.c_[values]
    found = seat_advantages(np.c_[players], np.array(rewards)[:, None], **flags, values=values, **arguments)
    return [array[:, 0].tolist() for array in found]


def test_several_moves_in_a_row_keep_their_sign():
    _, returns, valid = credit([0, 0, 0, 1, 1], [[0, 0]] * 4 + [[-1, 1]], "terminated")
    assert returns == [-1, -1, -1, 1, 1] and all(valid)


def test_three_players_are_each_paid_for_an_ending_on_anothers_move():
    _, returns, _ = credit([0, 1, 2, 2], [[0, 0, 0]] * 3 + [[-0.5, 1, -0.5]], "terminated", gamma=0.5)
    assert returns == [-0.5, 1, -0.25, -0.5]


def test_a_reward_goes_to_the_seats_latest_action():
    _, returns, _ = credit([0, 1, 0, 1], [[1, 0], [2, 0], [0, 4], [0, 0]], "terminated", gamma=0)
    assert returns == [3, 4, 0, 0]


def test_advantages_follow_each_seats_own_values():
    advantages, _, _ = credit(
        [0, 1, 0], [[0, 0], [0, 0], [1, -1]], "terminated", [0.25, -0.5, 0.5], gae_lambda=0.5
    )
    assert advantages == [0.25 + 0.5 * 0.5, -0.5, 0.5]


@pytest.mark.parametrize("ending", [None, "truncated"])
def test_actions_whose_results_are_unknown_are_not_valid(ending):
    _, returns, valid = credit([0, 1, 0], [[0, 0]] * 3, ending, [0.0, 0.25, 0.5])
    assert valid == [True, False, False] and returns[0] == 0.5


def test_values_at_the_cut_make_every_action_valid():
    at_the_cut = np.array([[0.75, -0.75]])
    for ending, given in (
        (None, {"last_values": at_the_cut}),
        ("truncated", {"final_values": [at_the_cut] * 2}),
    ):
        assert credit([0, 1], [[0, 0]] * 2, ending, [0.0, 0.0], **given)[1:] == [[0.75, -0.75], [True, True]]


def test_nothing_crosses_the_end_of_an_episode():
    rewards, ended = np.array([[[1, -1]], [[-1, 1]]]), np.ones((2, 1), bool)
    assert seat_advantages([[0], [0]], rewards, ended, ~ended).returns.tolist() == [[1], [-1]]


def test_search_targets_are_seen_from_each_mover():
    searched, final = torch.full((3, 1, 4), 0.25), torch.zeros((3, 1, 4))
    final[-1, 0, 1] = 1  # the second of three seats wins on the third's move
    targets = value_targets(searched, torch.tensor([[False], [False], [True]]), final, td_lambda=1)
    seen = rotated(targets, torch.arange(3)[:, None], torch.full((3, 1), 3))
    assert seen[:, 0].tolist() == [[0, 1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0]]
