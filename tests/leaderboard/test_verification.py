"""Verification checks every figure that a file reports, and who played."""

import base64
import copy
import json
import zlib
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, cli

import dino_envs


def leaves(value, path=()):
    if isinstance(value, dict | list) and value:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*path, key))
    else:
        yield path, value


def changed(value, is_rating):
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value + (0.01 if isinstance(value, float) and not is_rating else 1)
    return "other" if value is None or isinstance(value, str) else [1]


def edited(content, path, value):
    content = place = copy.deepcopy(content)
    for key in path[:-1]:
        place = place[key]
    place[path[-1]] = value
    Path("edited.json").write_text(json.dumps(content))
    return "edited.json"


def is_unnoticed(content, path, value):
    is_rating = path[-1] in ("rating", "difference", "low", "high")
    try:
        dino_envs.verify(edited(content, path, changed(value, is_rating)))
    except dino_envs.UserError:
        return False
    return True


@pytest.mark.slow
def test_no_figure_can_be_edited_unnoticed():
    dino_envs.evaluate("mcts:2", "gigantosaurus-2p", episodes=6, out="result.json")
    assert dino_envs.verify("result.json")["identity_checked"]
    content = json.loads(Path("result.json").read_text())
    unnoticed = {
        path[-1] if path[0] in ("standings", "agents") else path[0]
        for path, value in leaves(content)
        if is_unnoticed(content, path, value)
    }
    # What no replay can show: timings, versions, and whose agent it was if it is not said to be ours.
    assert unnoticed == {
        "seconds_per_move",
        "version",
        "versions",
        "method",
        "description",
        "identity",
        "budget",
    }


@pytest.mark.parametrize("format", [1, 2, 3, 4])
def test_a_result_of_any_release_verifies_by_its_own_method_and_no_less_strictly(format):
    file = ROOT / f"tests/data/format-{format}/evaluation.json"
    if format == 4:
        file = Path("today.json")
        dino_envs.evaluate("expert", "gigantosaurus-2p", episodes=6, out=file)
    content = json.loads(file.read_text())
    assert content["format"] == format and dino_envs.verify(file)["score"] == content["score"]
    dino_envs.load_result(file).save("saved-again.json")
    assert dino_envs.verify("saved-again.json")["score"] == content["score"]

    # Only a bootstrap under another NumPy has any slack.
    content["versions"]["numpy"] = np.__version__ if format < 3 else "another"
    for path in [("standings", 1, "score_low"), ("standings", 0, "high"), ("comparisons", 0, "low")]:
        assert not is_unnoticed(content, path, content[path[0]][path[1]][path[2]])


@pytest.mark.parametrize("claimed", ["expert-v0", "champion-v0", "mcts-v0:50", "policy-0123456789ab"])
def test_an_entrant_must_be_who_it_is_said_to_be(claimed):
    content = dino_envs.evaluate("random", "gigantosaurus-2p", episodes=4).data
    with pytest.raises(dino_envs.UserError, match=f"not the move that {claimed} makes|digest"):
        dino_envs.verify(edited(content, ("agents", 0, "identity"), claimed))


def test_records_that_inflate_beyond_their_track_are_refused_unread():
    content = dino_envs.evaluate("random", "gigantosaurus-2p", episodes=2).data
    bomb = zlib.compress(b'{"deals":[],"lineups":[],"shares":[],"actions":[' + b"[]," * 10**6 + b"[]]}")
    done = cli("leaderboard", edited(content, ("records",), base64.b64encode(bomb).decode()))
    assert done.code == 2 and "limit of 4,800 episodes" in done.err
