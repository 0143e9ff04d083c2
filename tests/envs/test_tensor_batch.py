"""The batch in tensors is the NumPy batch, bit for bit. With a GPU, these tests run there too."""

import copy

import numpy as np
import pytest
import torch
from support import DOMINANCE, GIGANTOSAURUS, VARIANTS

import dino_envs
from dino_envs.envs import tensors

FIELDS = ("observation", "action_mask", "player", "episode", "rewards", "terminated", "truncated")
DRAWN = [(GIGANTOSAURUS, {"players": "any", "die": "any", "max_turns": 20}), (DOMINANCE, {"players": "any"})]
DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
pytestmark = pytest.mark.parametrize("device", DEVICES)


def assert_same(in_tensors, in_numpy):
    for name in (*FIELDS, "final_observation"):
        found, expected = getattr(in_tensors, name).cpu().numpy(), getattr(in_numpy, name)
        assert found.dtype == expected.dtype and np.array_equal(found, expected), name


def twins(device, env_id=GIGANTOSAURUS, rows=6, **arguments):
    batches = [dino_envs.make_batch(env_id, rows, device=each, **arguments) for each in (device, None)]
    steps = [batch.reset(seed=1) for batch in batches]
    assert_same(*steps)
    return *batches, steps[1]


def play_both(ours, theirs, t, steps):
    generator = np.random.default_rng(0)
    for _ in range(steps):
        actions = (t.action_mask * generator.uniform(1, 2, t.action_mask.shape)).argmax(axis=1)
        t = theirs.step(actions)
        assert_same(ours.step(torch.tensor(actions, device=ours.device)), t)
    return t


@pytest.mark.parametrize(("env_id", "options"), VARIANTS + DRAWN, ids=str)
def test_every_step_equals_the_numpy_batchs(device, env_id, options):
    ours, theirs, t = twins(device, env_id, 24, **options)
    play_both(ours, theirs, t, 80)
    assert np.array_equal(ours.state().cpu(), theirs.state())
    assert np.array_equal(ours.observe(1).cpu(), theirs.observe(1))
    assert np.array_equal(ours.variant.cpu(), theirs.variant) and ours.positions() == theirs.positions()


def test_the_other_methods_agree_too(device):
    ours, theirs, t = twins(device, autoreset=False, max_turns=6)
    t = play_both(ours, theirs, t, 9)
    ended = ~theirs.running()
    assert ended.sum() > 0 and np.array_equal(ours.running().cpu(), ~ended)
    assert_same(ours.reset(rows=torch.tensor(ended, device=device)), theirs.reset(rows=ended))
    assert_same(ours.reset(rows=[1, 4]), t := theirs.reset(rows=[1, 4]))
    actions = t.action_mask[[0, 4]].argmax(axis=1)
    assert_same(ours.step_rows(torch.tensor([0, 4]), actions), theirs.step_rows([0, 4], actions))
    saved = ours.get_state()
    assert_same(ours.reset(), theirs.reset())
    assert_same(ours.set_state(saved), t := theirs.set_state(saved))
    play_both(copy.deepcopy(ours), theirs, t, 3)
    setup = {"setup": {"rolls": [1, 2, 0]}}
    assert_same(ours.reset(2, setup, episodes=[7] * 6), t := theirs.reset(2, setup, episodes=[7] * 6))
    play_both(ours, theirs, t, 9)


@pytest.mark.parametrize(("action", "message"), [(None, "is illegal"), (-1, "outside"), (10, "outside")])
def test_a_refused_action_moves_no_row(device, action, message):
    ours, theirs, t = twins(device)
    actions = torch.tensor(t.action_mask.argmax(axis=1), device=device)
    actions[2] = int(t.action_mask[2].argmin()) if action is None else action
    with pytest.raises(dino_envs.UserError, match=f"row 2 .*{message}"):
        ours.step(actions)
        ours.check()
    play_both(ours, theirs, t, 5)


def test_until_the_host_sees_the_flag_no_row_moves(device, monkeypatch):
    """As on a GPU that is some steps behind."""
    ours, theirs, t = twins(device)
    legal = torch.tensor(t.action_mask.argmax(axis=1), device=device)
    with monkeypatch.context() as patch:
        patch.setattr(tensors.Mailbox, "send", lambda self: None)
        for actions in (torch.where(ours.rows == 4, 99, legal), legal):
            assert_same(ours.step(actions), theirs.current())
    with pytest.raises(dino_envs.UserError, match="action 99 in row 4"):
        ours.positions()
    play_both(ours, theirs, t, 5)


def test_a_masked_action_forfeits_if_that_is_asked_for(device):
    ours, theirs, t = twins(device, on_illegal="forfeit")
    actions = t.action_mask.argmin(axis=1)
    with pytest.warns(UserWarning, match="forfeits"):
        step = ours.step(actions)
        ours.check()
    with pytest.warns(UserWarning, match="forfeits"):
        assert_same(step, theirs.step(actions))


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda batch: batch.step(torch.zeros(6)), "integers"),
        (lambda batch: batch.step(torch.zeros(6, dtype=torch.bool)), "integers"),
        (lambda batch: batch.step(torch.zeros((6, 1), dtype=torch.int64)), "shape"),
        (lambda batch: batch.step_rows([3, 1], [0, 0]), "ascending"),
        (lambda batch: batch.step_rows([6], [0]), "ascending"),
        (lambda batch: batch.observe(2), "seat"),
        (lambda batch: dino_envs.make_batch(DOMINANCE, 2, device=batch.device).step([0, 0]), "reset"),
        (lambda batch: dino_envs.make_batch(DOMINANCE, 2, device="mps"), "cpu, cuda or cuda:N"),
    ],
)
def test_bad_input_is_refused(device, use, message):
    with pytest.raises(dino_envs.UserError, match=message):
        use(twins(device)[0])
