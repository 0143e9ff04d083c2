"""Each script in training/ that uses another library. See docs/frameworks.md for the command."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT


@pytest.mark.frameworks
@pytest.mark.parametrize("framework", ["sb3", "tianshou", "torchrl", "rllib"])
def test_the_script_trains_a_policy_that_beats_random(framework):
    subprocess.run([sys.executable, ROOT / f"training/with_{framework}.py"], check=True)
    result = json.loads(Path(f"{framework}_tournament.json").read_text())
    best = result["standings"][0]
    assert best["agent"].startswith(framework) and best["score_low"] > 0.5 and not result["forfeits"]


@pytest.mark.frameworks
def test_the_callback_logs_to_weights_and_biases_offline():
    done = subprocess.run(
        [sys.executable, ROOT / "training/with_wandb.py"], check=True, capture_output=True, text=True
    )
    (log,) = Path("wandb").glob("offline-run-*/*.wandb")
    assert b"eval/greedy" in log.read_bytes() and "wandb sync" in done.stderr
