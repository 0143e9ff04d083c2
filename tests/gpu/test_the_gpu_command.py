"""`python3 bootstrap.py gpu`, as far as it can be run without a GPU."""

import os
import subprocess
import sys

import pytest
from support import ROOT

pytestmark = pytest.mark.slow


def run(*arguments):
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, env=hidden)


def test_without_a_gpu_it_says_so_and_exits_with_2():
    done = run(ROOT / "bootstrap.py", "gpu")
    assert done.returncode == 2 and "GPU here, so nothing was checked" in done.stderr


def test_its_checks_and_its_table_pass_on_the_cpu():
    done = run(ROOT / "benchmarks/gpu.py", "--rehearse")
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("passed in") == 10 and "| PPO, two layers of 256 | dominance-v0 |" in done.stdout
