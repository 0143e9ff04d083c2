"""Threads, processes, start-up and the compiled cache."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support import GAMES, ROOT, posix_only, python, random_steps

import dino_envs
from dino_envs.common import threads


def checksum(env_id, count):
    batch = dino_envs.make_batch(env_id, 9000, threads=count)
    *_, t = random_steps(batch, 60)
    return hash(
        b"".join(
            a.tobytes() for a in (t.observation, t.action_mask, t.episode, t.rewards, t.final_observation)
        )
    )


@pytest.mark.parametrize("env_id", GAMES)
def test_results_are_the_same_for_any_threads_and_from_any_threads(env_id):
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(checksum, [env_id] * 4, [1, 2, 3, 8])) == {checksum(env_id, 1)}


@pytest.mark.slow
def test_threads_work_beside_torch_and_under_every_start_method():
    python("""
import multiprocessing, dino_envs

def work(_=None):
    batch = dino_envs.make_batch("gigantosaurus-v0", 9000, threads=2)
    batch.reset(seed=0)
    return int(batch.step([0] * 9000).observation.sum())

if __name__ == "__main__":
    import torch
    torch.set_num_threads(3)
    expected = work()
    assert torch.get_num_threads() == 3
    for method in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context(method).Pool(1) as pool:
            assert pool.apply_async(work).get(timeout=200) == expected, method
""")


@pytest.mark.slow
def test_help_imports_no_numba_and_the_core_needs_no_extras():
    done = python("""
import contextlib, sys
sys.modules.update(torch=None, pygame=None, PIL=None, matplotlib=None, ray=None)
from dino_envs.cli import main

with contextlib.suppress(SystemExit):
    main(["--help"])
assert "numba" not in sys.modules
for command in ("tournament dominance-v0 random greedy --episodes 4", "train quickstart"):
    try:
        main(command.split())
    except SystemExit as stop:
        print("status", stop.code)
""")
    assert "status 0" in done.stdout and done.stdout.endswith("status 2\n")
    assert done.stderr.endswith(
        "Error: Training needs torch: in the dino-envs folder, run pip install '.[train]'\n"
    )


KERNEL = """
import callee
from dino_envs.engine.jit.compiling import kernel

def answer():
    return callee.value()

print(kernel(answer, "the answer")())
"""


def write_callee(body="limits.LIMIT", limit=1):
    Path("limits.py").write_text(f"LIMIT = {limit}\n")
    Path("callee.py").write_text(f"import limits\n\ndef value():\n    return {body}\n")


@pytest.mark.slow
def test_the_cache_is_used_until_any_file_that_a_kernel_reaches_is_edited():
    def run():
        done = python(KERNEL, PYTHONDONTWRITEBYTECODE="1")
        return int(done.stdout), "compiling the answer" in done.stderr

    write_callee()
    assert [run(), run()] == [(1, True), (1, False)]
    write_callee(body="limits.LIMIT + 1")
    assert run() == (2, True)
    write_callee(body="limits.LIMIT + 1", limit=5)
    assert run() == (6, True)


@pytest.mark.slow
def test_an_edit_to_the_rules_renames_the_kernels():
    shutil.copytree(
        ROOT / "dino_envs", "dino_envs", ignore=shutil.ignore_patterns("__pycache__", "champions")
    )
    code = "import dino_envs; print(dino_envs.make('dominance-v0')._step_one.py_func.__qualname__)"
    before = python(code).stdout
    assert python(code).stdout == before
    rules = Path("dino_envs/games/dominance/rules.py")
    rules.write_text(rules.read_text().replace("SMOTHERING_PLANTS = 5", "SMOTHERING_PLANTS = 4 + 0"))
    assert python(code).stdout != before


def _cut_short(content):
    return content[:100]


def _one_bit_flipped(content):
    return content[:2000] + bytes([content[2000] ^ 1]) + content[2001:]


@pytest.mark.slow
@pytest.mark.parametrize("damage", [_cut_short, _one_bit_flipped])
def test_a_damaged_cache_costs_one_recompilation(damage):
    write_callee()
    python(KERNEL)
    (entry,) = Path("__pycache__").glob("*.nbc")
    entry.write_bytes(damage(entry.read_bytes()))
    assert [(done.stdout, "compiling" in done.stderr) for done in (python(KERNEL), python(KERNEL))] == [
        ("1\n", True),
        ("1\n", False),
    ]


@pytest.mark.slow
def test_another_processors_code_is_never_loaded():
    write_callee()
    python(KERNEL)
    (ours,) = Path("__pycache__").glob("*.nbc")
    python(KERNEL, NUMBA_CPU_NAME="generic")
    (theirs,) = set(Path("__pycache__").glob("*.nbc")) - {ours}
    theirs.replace(ours)
    assert "compiling" in python(KERNEL).stderr


@pytest.mark.slow
@posix_only
def test_a_full_cache_is_no_obstacle():
    write_callee()
    full = "import resource, signal\nsignal.signal(signal.SIGXFSZ, signal.SIG_IGN)\n"
    assert python(full + "resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))\n" + KERNEL).stdout == "1\n"
    assert not list(Path("__pycache__").glob("*.nb*"))


@pytest.mark.slow
def test_a_batch_steps_in_a_thread_that_outlives_the_main_one():
    done = python("""
import threading, dino_envs

def work():
    threading.main_thread().join()
    batch = dino_envs.make_batch("gigantosaurus-v0", 9000, threads=2)
    batch.reset(seed=0)
    print(len(batch.step([0] * 9000).player), dino_envs.make_batch("gigantosaurus-v0").threads)

threading.Thread(target=work).start()
""")
    assert done.stdout == "9000 1\n", done.stderr


@pytest.mark.parametrize(
    ("asked", "granted", "used"), [("2", 8, 2), ("4,2", 8, 4), ("16", 3, 3), ("", 5, 5), ("0", 5, 5)]
)
def test_threads_heed_omp_num_threads_and_the_quota(asked, granted, used, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    monkeypatch.setattr(threads, "_granted_cores", lambda: granted)
    assert dino_envs.make_batch(GAMES[0], 1).threads == used


@pytest.mark.slow
def test_no_writable_cache_is_needed():
    write_callee()
    Path("__pycache__").write_text("a file where the folder would go, which stops even root")
    blocked = str(Path("__pycache__/inside").absolute())
    assert python(KERNEL, HOME=blocked, XDG_CACHE_HOME=blocked, NUMBA_CACHE_DIR=blocked).stdout == "1\n"


SAME_GAMES = """
import warnings, dino_envs
from support import VARIANTS

warnings.simplefilter("error")
for env_id, options in VARIANTS[6:12]:
    batch = dino_envs.make_batch(env_id, 1, **options)
    names = ["greedy", "random", "mcts:4", "greedy", "greedy" if options.get("size") == 12 else "expert"]
    agents = [dino_envs.make_agent(name, env_id, 0, **options) for name in names]
    t, contexts = batch.reset(seed=0), dino_envs.Contexts(1, batch.players)
    for step in range(40):
        context = contexts.next(t.player, t.episode)
        t = batch.step(agents[step % 5].act(t.observation, t.action_mask, context))
        print(t.observation.tobytes().hex(), t.rewards, batch.game.key(batch.get_state().states))
"""


@pytest.mark.slow
def test_the_rules_run_the_same_as_plain_python():
    assert python(SAME_GAMES, NUMBA_DISABLE_JIT="1").stdout == python(SAME_GAMES).stdout


@pytest.mark.parametrize("env_id", GAMES)
def test_a_game_takes_at_most_512_bytes(env_id):
    batch = dino_envs.make_batch(env_id, 100)
    batch.reset()
    held = [
        value
        for owner in (batch, batch.live)
        for value in vars(owner).values()
        if isinstance(value, np.ndarray)
    ]
    assert sum(array.nbytes for array in held) <= 512 * 100


SIBLINGS = """
from dino_envs.engine.jit.compiling import kernel, rule

def sibling(answer):
    @rule
    def too_long_to_inline(x):
        for _ in range(x):
{body}
        return answer + (x == -7)

    def ask(x):
        return too_long_to_inline(x) + too_long_to_inline(x + 1)

    return kernel(ask, "a sibling")

print([sibling(int(answer))(1) for answer in open("answers").read().split()])
""".format(body="\n".join(f"            x = x * x % {1009 + step} + (x >> 3)" for step in range(80)))


@pytest.mark.slow
def test_kernels_that_were_cached_by_different_processes_keep_their_own_rules():
    for answers, expected in [("1", [2]), ("2", [4]), ("1 2", [2, 4])]:
        Path("answers").write_text(answers)
        done = python(SIBLINGS, PYTHONDONTWRITEBYTECODE="1")
        assert done.stdout == f"{expected}\n"
    assert "compiling" not in done.stderr
