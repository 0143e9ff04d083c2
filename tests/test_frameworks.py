"""Each script in training/ that uses another library. See docs/frameworks.md for the command."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

TOURNAMENTS = {"sb3": 1, "tianshou": 1, "torchrl": 1, "rllib": 1, "openspiel": 3, "mctx": 1, "minari": 1}


@pytest.mark.frameworks
@pytest.mark.parametrize("framework", TOURNAMENTS)
def test_the_script_makes_agents_that_beat_random(framework, monkeypatch, tmp_path):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    subprocess.run([sys.executable, ROOT / f"training/with_{framework}.py"], check=True)
    results = [json.loads(file.read_text()) for file in Path().glob(f"{framework}*_tournament.json")]
    assert len(results) == TOURNAMENTS[framework]
    for result in results:
        best = result["standings"][0]
        assert best["agent"].startswith(framework) and best["score_low"] > 0.5 and not result["forfeits"]


@pytest.mark.frameworks
def test_the_callback_logs_to_weights_and_biases_offline():
    done = subprocess.run(
        [sys.executable, ROOT / "training/with_wandb.py"], check=True, capture_output=True, text=True
    )
    (log,) = Path("wandb").glob("offline-run-*/*.wandb")
    assert b"eval/greedy" in log.read_bytes() and "wandb sync" in done.stderr
