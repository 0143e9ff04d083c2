"""A replay reads the same however it was saved, or gets a message that names the cause."""

import json
import re
from pathlib import Path

import pytest
from support import DOMINANCE, cli

import dino_envs
from dino_envs.arena.replay import Replay, load_replay

POSITION = "PPP.PP./CCC..../T....../W....../......P/......./....... turn=ceratops tiles=1 game=1 points=0,0"
RECORD = Replay(
    env=DOMINANCE,
    options={"size": 7},
    seed=5,
    deal=0,
    players=["Zoë", "b"],
    actions=[48, 41],
    position=POSITION,
)


@pytest.fixture
def saved():
    RECORD.save("clean.json")
    return Path("clean.json").read_text()


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: json.dumps(json.loads(text), indent=4, sort_keys=True).replace("\n", "\r\n").encode(),
        lambda text: json.dumps(json.loads(text), ensure_ascii=False).encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: json.dumps(json.loads(text, parse_int=float)).encode(),
        lambda text: json.dumps(json.loads(text) | {"note": "a close one"}).encode(),
    ],
    ids=["indented", "with a byte-order mark", "UTF-16", "numbers with points", "with a note"],
)
def test_a_replay_that_another_tool_saved_is_the_same(saved, resave):
    Path("game.json").write_bytes(resave(saved))
    assert cli("replay", "game.json", "--terminal").out == cli("replay", "clean.json", "--terminal").out
    assert load_replay("game.json") == RECORD


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (r"(?s).+", "", "it is empty"),
        (r'(?s), "position.*', "", "cut short"),
        (r"^", "```json\n", "at '```json'.*code fences"),
        (r"41\]", "41,]", "commas after a last item"),
        (r'"seed"', "“seed”", "straight double quotes"),
        (r'"seed": 5', '"seed": 5, "seed": 6', "'seed' twice"),
        (r'"replay"', '"Replay"', "is 'Replay', not 'replay'"),
        (r'"kind": "replay", ', "", 'no "kind"'),
        (r'"format": 3', '"format": "3"', "without quotes"),
        (r"41\]", '"41"]', "step 2: action '41' should be a whole number"),
        (r'"position"', '"Postion"', "Did you mean 'position'"),
    ],
)
def test_any_other_gets_a_message_with_the_cause(saved, old, new, cause):
    Path("game.json").write_text(re.sub(old, new, saved), "utf-8")
    done = cli("replay", "game.json", "--terminal")
    assert done.code == 2 and "game.json" in done.err and re.search(cause, done.err), done.err


@pytest.mark.parametrize("flag", ["--save", "--gif"])
def test_a_result_is_not_replaced_by_one_of_its_episodes(flag):
    dino_envs.tournament(DOMINANCE, ["random", "random"], 2, out="result.json")
    before = Path("result.json").read_bytes()
    assert cli("replay", "result.json", flag, "./result.json").code == 0
    assert Path("result.json.old-1").read_bytes() == before


def test_a_replay_may_be_saved_over_itself(saved):
    assert cli("replay", "clean.json", "--save", "clean.json").code == 0
    assert load_replay("clean.json") == RECORD
