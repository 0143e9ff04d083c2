"""Nested states survive safetensors."""

import collections

import numpy as np
import pytest
import safetensors.torch
import torch

from dino_envs.policies.state_trees import UnsavableError, flatten_state, unflatten_state


def test_a_nested_state_comes_back_with_its_types():
    state = {
        1: [torch.arange(3), (np.eye(2), np.float32(0.5))],
        "1": {"0": torch.ones(2), "best": float("inf"), "name": "a/b", (2, 3): None},
        "recent": collections.deque([2**70, True], maxlen=4),
    }
    stored = safetensors.torch.load(safetensors.torch.save(flatten_state(state)))
    assert repr(unflatten_state(stored)) == repr(state)


def test_a_flat_dict_of_tensors_is_stored_as_it_is():
    state = torch.nn.Linear(2, 2).state_dict()
    assert list(flatten_state(state)) == ["weight", "bias"]


def test_what_needs_a_pickle_is_named():
    with pytest.raises(UnsavableError, match="logs/1 is a object"):
        flatten_state({"logs": [0, object()]})
