"""The first use of a game on a GPU is compared with the CPU. Here the device `cpu:0` stands in for a GPU."""

import pytest
import torch
from support import DOMINANCE, GIGANTOSAURUS

import dino_envs
from dino_envs.envs import gpu_check, tensors
from dino_envs.experience.kernels import Episodes, TrainingStep

GPU = torch.device("cpu", 0)
# The comparison knows nothing of the game, and each game's kernels take long to compile.
BOTH_GAMES = [DOMINANCE, pytest.param(GIGANTOSAURUS, marks=pytest.mark.slow)]


@pytest.fixture
def faults(monkeypatch):
    """A list of functions that are called with the arguments of each kernel that has run on the GPU."""
    faults, launch = [], tensors.launch

    def faulty_launch(kernel, device, rows, *groups, threads=1):
        launch(kernel, device, rows, *groups, threads=threads)
        if device == GPU:
            for fault in faults:
                fault(*(getattr(group, "tensors", group) for group in groups))

    monkeypatch.setattr(tensors, "launch", faulty_launch)
    monkeypatch.setattr(tensors, "games_device", lambda name: GPU if name in ("cuda", GPU) else gpu_check.CPU)
    monkeypatch.setattr(gpu_check, "_checked", set())
    return faults


def spoil(field, where=lambda group: slice(None)):
    def fault(*groups):
        for group in groups:
            if hasattr(group, field):
                getattr(group, field)[where(group)] += 1

    return fault


def use_a_batch(env_id, **options):
    return dino_envs.make_batch(env_id, 4, device="cuda", **options).reset(seed=0)


def use_training_games(env_id, opponents="self", **options):
    return dino_envs.TrainingGames(env_id, 4, opponents=opponents, seed=0, device="cuda", **options).reset()


@pytest.mark.parametrize("env_id", BOTH_GAMES)
@pytest.mark.parametrize("use", [use_a_batch, use_training_games])
def test_a_sound_gpu_is_tried_once_and_leaves_torchs_generator_alone(env_id, use, faults):
    launches, before = [], torch.get_rng_state()
    faults.append(lambda *_: launches.append(1))
    use(env_id, players="any")
    assert len(launches) > gpu_check.FEWEST_STEPS and torch.equal(torch.get_rng_state(), before)
    launches.clear()
    use(env_id, players="any")
    assert 0 < len(launches) < 5


@pytest.mark.parametrize("env_id", BOTH_GAMES)
@pytest.mark.parametrize("use", [use_a_batch, use_training_games])
def test_wrong_observations_are_refused_every_time(env_id, use, faults):
    faults.append(spoil("observation"))
    for _ in range(2):
        with pytest.raises(dino_envs.UserError, match="disagreed on observation. Keep the games on the CPU"):
            use(env_id)


@pytest.mark.parametrize("env_id", BOTH_GAMES)
@pytest.mark.parametrize("use", [use_a_batch, use_training_games])
def test_a_fault_that_shows_only_when_an_episode_ends_is_refused(env_id, use, faults):
    faults.append(spoil("rewards", where=lambda group: group.terminated))
    with pytest.raises(dino_envs.UserError, match="disagreed on rewards"):
        use(env_id)


def test_other_options_are_tried_anew(faults):
    use_a_batch(DOMINANCE)
    faults.append(spoil("observation"))
    with pytest.raises(dino_envs.UserError, match="does not run correctly"):
        use_a_batch(DOMINANCE, size=8)


def other_replies(one_in):
    """Change the outcome of some of the steps in which an opponent moved."""
    before = torch.zeros(gpu_check.ROWS, dtype=torch.int64)

    def fault(*groups):
        if isinstance(groups[-1], TrainingStep) and len(groups[-1].key) == len(before):
            (episodes,) = [group for group in groups if isinstance(group, Episodes)]
            is_chosen = (episodes.opponent_moves != before) & (groups[-1].key % one_in == 0)
            groups[-1].points[is_chosen] += 1
            before.copy_(episodes.opponent_moves)

    return fault


@pytest.mark.slow
def test_a_script_may_break_a_few_ties_otherwise_but_not_many(faults):
    faults.append(other_replies(one_in=50))
    assert use_training_games(GIGANTOSAURUS, "greedy").action_mask.any()
    faults[:] = [other_replies(one_in=3)]
    with pytest.raises(dino_envs.UserError, match="disagreed on the opponents' moves"):
        use_training_games(GIGANTOSAURUS, "greedy", lair=7)
