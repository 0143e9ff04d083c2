"""AlphaZero's targets."""

import pytest
import torch

from dino_envs.algorithms.shares import value_targets


@pytest.mark.parametrize(
    ("td_lambda", "expected"),
    [
        (0.0, [0.2, 0.4, 0.6, 0.8]),
        (0.5, [0.45, 0.7, 0.7, 0.8]),
        (0.8, [0.744, 0.88, 0.76, 0.8]),
        (1.0, [1.0, 1.0, 0.8, 0.8]),
    ],
)
def test_td_lambda_blends_the_searches_values_with_what_followed(td_lambda, expected):
    """Seat 0 wins at the second of four moves. The next episode is unfinished, so its last search counts."""
    searched = torch.tensor([[[0.2, 0.8]], [[0.4, 0.6]], [[0.6, 0.4]], [[0.8, 0.2]]])
    ended = torch.tensor([[False], [True], [False], [False]])
    final = ended[..., None] * torch.tensor([1.0, 0.0])
    targets = value_targets(searched, ended, final, td_lambda)
    assert targets[:, 0, 0].tolist() == pytest.approx(expected)
    assert targets[:, 0, 1].tolist() == pytest.approx([1 - share for share in expected])
