"""What was stored with release 0.1.0 still opens. The files in tests/data never change."""

import hashlib
import shutil
from pathlib import Path

import pytest
import torch
from support import GAMES, ROOT, checkpoint, cli

import dino_envs


@pytest.fixture
def stored():
    return Path(shutil.copytree(ROOT / "tests/data/format-1", "stored"))


def test_results_and_replays_open(stored):
    assert cli("replay", stored / "replay.json", "--terminal").code == 0
    assert cli("replay", stored / "run/tournament.json", "--terminal").code == 0
    assert dino_envs.verify(stored / "evaluation.json")["agent"] == "greedy"


@pytest.mark.parametrize("run", ["run", "recurrent-run", "alphazero-run"])
def test_runs_resume_with_all_that_they_had(stored, run):
    before, header = checkpoint(stored / run)
    assert cli("train", stored / run, "--resume").code == 0
    after = checkpoint(stored / run)[0].values()  # under today's names
    for tensor in before.values():
        assert any(tensor.dtype == each.dtype and torch.equal(tensor, each) for each in after)
    assert cli("train", stored / run, "--resume", "--steps", header["steps"] + 1).code == 0
    after, later = checkpoint(stored / run)
    assert later["steps"] > header["steps"]
    assert later["history"][: len(header["history"])] == header["history"]
    assert after["optimizers/items/0/state/0/step"] > before["optimizer/0/0/step"]


@pytest.mark.slow  # the search has to be compiled for a second game
def test_its_champions_play_as_they_did():
    """A new digest here needs a new version of the champion."""
    digest = hashlib.sha256()
    for env_id in GAMES:
        for players in (2, 3):
            for episode in dino_envs.tournament(
                env_id, ["champion-v0", "champion-v0:8"], 4, players=players
            ).records:
                digest.update(bytes(episode.actions))
    assert digest.hexdigest()[:16] == "cff20eadfeebdf6e"
