"""Output that exists is replaced only by that of the same job. Nothing else is ever lost."""

from pathlib import Path

import pytest
from support import GIGANTOSAURUS, cli

import dino_envs

TRACK = "gigantosaurus-2p-v0"
COMMANDS = {
    "tournament": ("out.json", ["tournament", GIGANTOSAURUS, "expert", "--episodes", 2]),
    "evaluate": ("out.json", ["evaluate", "--track", TRACK, "--name", "mine", "--episodes", 2]),
    "export": ("out.npz", ["export", GIGANTOSAURUS, "--episodes", 2]),
}


def files():
    return {path.as_posix(): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", COMMANDS)
def test_the_same_job_is_written_again_and_another_moves_it_aside(name):
    out, command = COMMANDS[name]
    Path(out).touch()  # as a script's temporary file
    for _ in range(2):
        done = cli(*command, "greedy", "--out", out)
        assert done.code == 0 and "Warning" not in done.err and list(files()) == [out]

    for number, agent in enumerate(["random", "greedy"], start=1):
        before = files()[out]
        done = cli(*command, agent, "--out", out)
        assert done.code == 0 and f"moved to {out}.old-{number}" in done.err
        assert files()[f"{out}.old-{number}"] == before != files()[out]


@pytest.mark.parametrize("content", [b"my notes", b'{"kind": "run", "format": 1}', b"PK\x03\x04"])
@pytest.mark.parametrize("name", COMMANDS)
def test_any_other_file_is_refused_before_any_play(name, content):
    out, command = COMMANDS[name]
    Path(out).write_bytes(content)
    done = cli(*command, "greedy", "--out", out)
    assert done.code == 2 and "already exists" in done.err and files() == {out: content}


@pytest.mark.slow
def test_an_exported_policy_is_replaced_only_by_itself():
    def export(seed):
        dino_envs.Policy.build(GIGANTOSAURUS, {"kind": "mlp", "width": 4}, seed=seed).export("policy.onnx")
        return files()

    first = export(0)
    assert export(0) == first
    assert export(1)["policy.onnx.old-1"] == first["policy.onnx"]


def test_a_new_result_of_the_same_name_keeps_the_old_one_off_the_leaderboard():
    for agent in ("expert", "random"):
        assert cli("evaluate", agent, "--name", "mine", "--track", TRACK, "--episodes", 2).code == 0
    assert dino_envs.verify(f"results/{TRACK}/mine.json.old-1")["identity"] == "expert-v0"
    assert cli("leaderboard").code == 0
    assert Path("leaderboard/leaderboard.md").read_text().count("| mine |") == 1


def test_a_leaderboard_may_grow_in_place_but_loses_no_rows_and_replaces_no_other_page():
    for name in ("first", "second"):
        cli("evaluate", "random", "--name", name, "--track", TRACK, "--episodes", 2)
        assert cli("leaderboard", "--no-references").err == ""
    both = files()
    assert "moved to" in cli("leaderboard", f"results/{TRACK}/second.json", "--no-references").err
    for page in ("leaderboard.md", "index.html"):
        assert files()[f"leaderboard/old-1/{page}"] == both[f"leaderboard/{page}"]

    Path("index.html").write_text("<h1>My home page</h1>")
    before = files()
    done = cli("leaderboard", "--out", ".")
    assert done.code == 2 and "index.html already exists" in done.err and files() == before
