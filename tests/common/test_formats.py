"""Each kind of file moves on by itself."""

import dataclasses
import json
from pathlib import Path

import egg_race
import pytest

import dino_envs
from dino_envs.common.formats import Format, read_json, write_json
from dino_envs.common.registry import GAMES

FIRST = Format("note")
THIRD = Format(
    "note", (lambda old: old | {"words": [old["word"]]}, lambda old: old | {"count": len(old["words"])})
)


def test_an_old_file_goes_through_every_upgrade_and_a_newer_one_is_refused():
    write_json("old.json", FIRST.stamped(word="egg"))
    write_json("new.json", THIRD.stamped(words=[], count=7))
    assert [read_json(name, THIRD)["count"] for name in ("old.json", "new.json")] == [1, 7]
    with pytest.raises(dino_envs.UserError, match="has format 3.*up to format 1. Upgrade"):
        read_json("new.json", FIRST)


@pytest.mark.parametrize("content", [{"format": 1}, {"format": "1", "word": ""}, {"format": 0, "word": ""}])
def test_a_file_that_does_not_hold_to_its_format_is_damaged(content):
    write_json("bad.json", content | {"kind": "note"})
    with pytest.raises(dino_envs.UserError, match="bad.json is damaged"):
        read_json("bad.json", THIRD)


@pytest.mark.slow
def test_a_new_option_with_a_default_leaves_old_results_and_runs_whole():
    class WithNest(dino_envs.Options):
        nest: bool = False

    before = GAMES["egg-race-v0"]
    assert before.start is egg_race.start
    dino_envs.register_track(dino_envs.Track("egg-race-2p-v0", before.id, {}, ["random"], 4, 1))
    dino_envs.evaluate("random", "egg-race-2p", out="result.json")
    run = dino_envs.train(
        {
            "env": before.id,
            "steps": 1,
            "num_envs": 2,
            "ppo": {"opponents": "random"},
            "evaluation": {"opponents": []},
        },
        "run",
        quiet=True,
    )
    assert "nest" not in json.loads(Path("result.json").read_text())["options"]
    try:
        dino_envs.register_game(dataclasses.replace(before, options=WithNest))
        assert dino_envs.verify("result.json")["episodes"] == 4
        assert dino_envs.train(run, resume=True, steps=500, quiet=True) == run
    finally:
        dino_envs.register_game(before)
