"""Every kernel that runs on tensors compiles to PTX, for the arguments that it is really launched with.

That needs NVIDIA's compiler, from the `cuda` extra, but no GPU. It does not show that the code runs.
"""

import dataclasses
import sys
import types

import numba
import numpy as np
import pytest
import torch
from support import DOMINANCE, GAMES, planned

import dino_envs
from dino_envs.engine.features import feature_versions
from dino_envs.engine.jit import arrays
from dino_envs.engine.jit.cache import KernelCache
from dino_envs.engine.jit.launcher import RowKernel
from dino_envs.envs import tensors
from dino_envs.experience.sampling import tensor_features

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform == "darwin", reason="CUDA has no macOS build"),
]
H100 = (9, 0)


@pytest.fixture
def to_ptx(monkeypatch):
    from numba import cuda
    from numba.cuda.cudadrv import devices

    from dino_envs.engine.jit.cuda import for_cuda

    # Parts of numba-cuda ask the current device for its compute capability, even when they are told it.
    device = types.SimpleNamespace(compute_capability=H100)
    for name, module in list(sys.modules.items()):
        if name.startswith("numba") and "get_current_device" in vars(module):
            monkeypatch.setattr(module, "get_current_device", lambda: device)
    monkeypatch.setattr(devices, "get_context", lambda *_: types.SimpleNamespace(device=device))

    def compile_one(kernel, groups):
        signature = tuple(cuda.typing.typeof.typeof(argument) for argument in (1, groups))
        return cuda.compile_ptx(for_cuda(kernel).py_func, signature, cc=H100)[0]

    return compile_one


@pytest.fixture
def launched(monkeypatch):
    """Each kernel that is launched, with its arguments."""
    found, launch = {}, tensors.launch

    def note(kernel, device, rows, *groups, threads=1):
        found[kernel] = tuple(map(tensors.kernel_view, groups))
        launch(kernel, device, rows, *groups, threads=threads)

    monkeypatch.setattr(tensors, "launch", note)
    return found


def use_the_batch(env_id):
    batch = dino_envs.make_batch(env_id, 4, device="cpu")
    t = batch.step(batch.reset(seed=0).action_mask.argmax(dim=1))
    batch.reset(rows=t.done), batch.observe(0), batch.state(), t.final_observation
    return t


@pytest.mark.parametrize("env_id", GAMES)
def test_every_kernel_compiles(env_id, launched, to_ptx):
    observation, game = use_the_batch(env_id).observation, dino_envs.game(env_id)
    for version in feature_versions(game):
        tensor_features(dino_envs.features_of(game, version), observation)
    settings = {"opponents": ["self", "random", "greedy", "expert"], "rollout_steps": 16}
    plan = planned({"env": env_id, "num_envs": 4, "network": {"width": 8}, "ppo": settings})
    dino_envs.PPO(plan.settings, plan.setup).iterate()

    assert len(launched) == 11 + len(feature_versions(game))
    for kernel, groups in launched.items():
        ptx = to_ptx(kernel, groups)
        assert ".entry" in ptx and ".extern .func" not in ptx, kernel.functions


def allocating_play(state, action):
    pile = np.zeros(state.eggs + 1)
    state.eggs -= 1 + int(pile.sum())


def sorting_play(state, action):
    state.eggs -= 1 + np.argsort(state.points)[0]


@pytest.mark.parametrize("play", [None, allocating_play, sorting_play])
def test_a_users_game_compiles_or_the_error_names_its_function(play, launched, to_ptx):
    import egg_race  # noqa: F401

    from dino_envs.engine.jit.cuda import explained

    spec = dino_envs.game("egg-race-v0").spec
    if play is not None:
        spec = dataclasses.replace(spec, id=f"{play.__name__.replace('_', '-')}-v0", play=play)
        dino_envs.register_game(spec)
    use_the_batch(spec.id)
    errors = []
    for kernel, groups in launched.items():
        try:
            to_ptx(kernel, groups)
        except Exception as error:
            errors.append(str(explained(error, kernel) or error))
    assert len(errors) == (play is not None), errors
    assert all(f"because {play.__name__} (" in error for error in errors), errors


def test_the_launcher_hands_numba_the_kernels_arguments_and_torchs_stream(monkeypatch):
    from dino_envs.engine.jit import cuda as launcher

    calls = []

    class Compiled:
        def __getitem__(self, configuration):
            return lambda *arguments: calls.append((configuration, arguments))

    monkeypatch.setattr(launcher, "for_cuda", lambda kernel: Compiled())
    monkeypatch.setattr(launcher.cuda, "external_stream", lambda handle: f"stream {handle}")
    monkeypatch.setattr(torch.cuda, "device", lambda device: torch.no_grad())
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: types.SimpleNamespace(cuda_stream=7))
    states = tensors.Records.of(dino_envs.game(DOMINANCE).initial(130), torch.device("cpu"))
    tensors.launch(None, torch.device("cuda"), 130, states, 5)
    (((blocks, threads, stream), (rows, (view, number))),) = calls
    assert (blocks - 1) * threads < rows == len(view) <= blocks * threads
    assert (stream, number, view.dtype) == ("stream 7", 5, states.dtype)


def test_bits_are_spread_without_the_cast_that_nvidias_compiler_gets_wrong(to_ptx, monkeypatch):
    spread = []
    monkeypatch.setattr(arrays, "_flags_by_cast", None)
    by_masks = arrays._flags_by_masks
    monkeypatch.setattr(arrays, "_flags_by_masks", lambda *given: spread.append(1) or by_masks(*given))
    arrays_only = (np.zeros((4, 16), np.int8),)

    def write_bits(row, out):
        spreader(out[row], 0, row)

    spreader = arrays._spreader(16)
    assert ".entry" in to_ptx(RowKernel("a test", write_bits), arrays_only) and spread


@pytest.mark.parametrize("width", [8, 16])
def test_the_gpus_way_to_spread_bits_is_right_for_every_word(width, monkeypatch):
    monkeypatch.setattr(arrays, "_flags_by_cast", arrays._flags_by_masks)
    spreader = arrays._spreader(width)

    @numba.njit
    def spread_all(out):
        for word in range(len(out)):
            spreader(out[word], 0, word)

    out = np.empty((2**width, width), np.int8)
    spread_all(out)
    assert np.array_equal(out, np.arange(2**width)[:, None] >> np.arange(width) & 1)


def test_each_kernel_is_cached_under_a_name_of_its_own(to_ptx):
    from dino_envs.engine.jit.cuda import for_cuda

    def kernel_that_writes(number):
        def write(row, out):
            out[row] = number

        return for_cuda(RowKernel("a test", write))

    one, again, other = map(kernel_that_writes, (1, 1, 2))
    assert isinstance(one._cache, KernelCache)
    assert one._cache._cache_file.stem == again._cache._cache_file.stem != other._cache._cache_file.stem
