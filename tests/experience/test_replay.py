"""The replay buffer holds the newest rows, and draws them evenly."""

import pickle
from typing import NamedTuple

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dino_envs import ReplayBuffer, UserError


class Rows(NamedTuple):
    number: torch.Tensor
    pair: torch.Tensor


def rows(first, stop):
    numbers = torch.arange(first, stop)
    return Rows(numbers, torch.stack([numbers, -numbers], dim=1).float())


@given(st.integers(1, 9), st.lists(st.tuples(st.integers(0, 12), st.booleans()), min_size=1, max_size=6))
def test_it_holds_the_newest_rows_in_order(capacity, additions):
    buffer, added = ReplayBuffer(capacity), 0
    for count, is_read in additions:
        buffer.add(rows(added, added + count))
        added += count
        if is_read:
            buffer.columns()
    assert len(buffer) == min(added, capacity)
    assert buffer.columns()["number"].tolist() == list(range(added))[-capacity:]


def test_a_sample_is_even_and_in_the_form_that_was_added():
    buffer = ReplayBuffer(10)
    buffer.add(rows(0, 4))
    sample = buffer.sample(4000, torch.Generator().manual_seed(0))
    assert isinstance(sample, Rows) and torch.equal(sample.pair[:, 1], -sample.number.float())
    assert all(abs(count - 1000) < 100 for count in sample.number.bincount())


def test_a_loaded_buffer_draws_the_same_rows():
    buffer, other = ReplayBuffer(5), ReplayBuffer(5)
    buffer.add(rows(0, 4)), buffer.add(rows(4, 7))
    expected = buffer.sample(20, torch.Generator().manual_seed(0))
    other.load_state_dict(buffer.state_dict())
    for each in (buffer, other):
        assert torch.equal(each.sample(20, torch.Generator().manual_seed(0)).number, expected.number)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda buffer: ReplayBuffer(0), "capacity"),
        (lambda buffer: ReplayBuffer(3).sample(1), "empty"),
        (lambda buffer: ReplayBuffer(2**31).add({"large": torch.zeros(1, 10**6)}), "Lower its capacity"),
        (lambda buffer: buffer.add([1, 2]), "named tuple or a dict"),
        (lambda buffer: buffer.add({"number": torch.arange(2)}), "columns"),
        (lambda buffer: buffer.add(rows(0, 2)._replace(number=torch.arange(3))), "same number of rows"),
        (lambda buffer: buffer.add(rows(0, 2)._replace(pair=torch.zeros(2, 3))), "shape"),
        (lambda buffer: buffer.load_state_dict({}), "state_dict"),
    ],
)
def test_bad_input_is_refused_and_loses_nothing(use, message):
    buffer = ReplayBuffer(4)
    buffer.add(rows(5, 8))
    with pytest.raises(UserError, match=message):
        use(buffer)
    assert buffer.columns()["number"].tolist() == [5, 6, 7]


def test_a_restored_buffer_can_be_pickled():
    buffer, restored = ReplayBuffer(4), ReplayBuffer(4)
    buffer.add(rows(0, 3))
    restored.load_state_dict(buffer.state_dict())
    assert set(pickle.loads(pickle.dumps(restored)).sample(50).number.tolist()) == {0, 1, 2}
