"""Any module's state goes through a file and comes back as torch would load it."""

import numpy as np
import pytest
import torch
from torch import nn

from dino_envs.common.formats import Format
from dino_envs.policies.network_state import MismatchError, load_network_tensors, network_tensors
from dino_envs.policies.state_trees import UnsavableError
from dino_envs.policies.tensor_files import digest_of, read_tensors, write_tensors

KIND = Format("test")


def through_a_file(tensors):
    write_tensors("tensors", tensors, KIND.stamped())
    return read_tensors("tensors", KIND)[0]


class Unusual(nn.Module):
    _version = 3

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(2, 3, 2).to(memory_format=torch.channels_last)
        self.first, self.tied = nn.Linear(3, 3), nn.Linear(3, 3)
        self.tied.weight = self.first.weight
        self.normed = nn.utils.parametrizations.spectral_norm(nn.Linear(3, 3))
        self.register_buffer("links", torch.randn(3, 3).relu().to_sparse())
        self.notes = {"calls": 0, "seen": torch.zeros(0)}

    def get_extra_state(self):
        return self.notes

    def set_extra_state(self, state):
        self.notes = state

    def _load_from_state_dict(self, state, prefix, metadata, *others):
        self.loaded_version = metadata.get("version")
        super()._load_from_state_dict(state, prefix, metadata, *others)


def test_extra_state_ties_formats_and_parametrisations_survive():
    source, target = Unusual(), Unusual()
    source.notes = {"calls": 7, "seen": torch.arange(4)}
    tensors = through_a_file(network_tensors(source))
    load_network_tensors(target, tensors)
    assert digest_of(network_tensors(target)) == digest_of(network_tensors(source))
    assert (target.notes["calls"], target.loaded_version) == (7, 3)
    assert target.tied.weight is target.first.weight and target.links.is_sparse
    assert target.conv.weight.is_contiguous(memory_format=torch.channels_last)
    target.notes["seen"] += 1
    assert digest_of(tensors) == digest_of(network_tensors(source))


def compiled(module):
    return torch.compile(module, backend="eager")


@pytest.mark.parametrize("wrap", [nn.DataParallel, compiled])
def test_wrappers_at_any_depth_leave_no_trace(wrap):
    plain = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))
    wrapped = wrap(nn.Sequential(wrap(nn.Linear(2, 2)), nn.BatchNorm1d(2)))
    assert list(network_tensors(wrapped)) == list(plain.state_dict())
    load_network_tensors(wrapped, network_tensors(plain))
    assert digest_of(network_tensors(wrapped)) == digest_of(plain.state_dict())
    load_network_tensors(wrapped, wrapped.state_dict())  # the names under which 0.2.0 saved it


def test_what_does_not_fit_or_cannot_be_saved_is_named():
    with pytest.raises(MismatchError, match=r"weight has shape \(2, 3\), not \(2, 2\)"):
        load_network_tensors(nn.DataParallel(nn.Linear(2, 2)), network_tensors(nn.Linear(3, 2)))
    with pytest.raises(MismatchError, match="bias is missing"):
        load_network_tensors(nn.Linear(2, 2), network_tensors(nn.Linear(2, 2, bias=False)))
    module = Unusual()
    module.notes = {"log": object()}
    with pytest.raises(UnsavableError, match="_extra_state/log"):
        network_tensors(module)


def test_files_and_digests_take_tensors_of_any_strides():
    tensors = {
        "empty": torch.from_numpy(np.zeros(0, np.int64)),
        "no rows": torch.zeros(0, 3),
        "one of a column": torch.eye(3)[:1, 0],
        "column": torch.eye(3)[:, 1],
        "expanded": torch.ones(1).expand(4),
        "scalar": torch.tensor(True),
    }
    found = through_a_file(tensors)
    assert digest_of(found) == digest_of(tensors)
    assert all(torch.equal(found[name], tensor) for name, tensor in tensors.items())
