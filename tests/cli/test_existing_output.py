"""Whatever a command finds in the place of its output is moved aside."""

from pathlib import Path

import pytest
from support import GIGANTOSAURUS, cli

import dino_envs

TRACK = "gigantosaurus-2p-v0"
COMMANDS = {
    "out.json": ["tournament", GIGANTOSAURUS, "greedy", "random", "--episodes", 2, "--out"],
    "mine.json": ["evaluate", "greedy", "--track", TRACK, "--episodes", 2, "--out"],
    "out.npz": ["export", GIGANTOSAURUS, "greedy", "--episodes", 2, "--out"],
    "out.jsonl": ["export", GIGANTOSAURUS, "greedy", "--episodes", 2, "--out"],
    "game.json": ["play", "dominance-v0", "--terminal", "--against", "random", "--save"],
    "copy.json": ["replay", "short.json", "--save"],
    "out.html": ["replay", "short.json", "--html"],
    "out.gif": ["replay", "short.json", "--gif"],
    "out.png": ["analyse", "short.json", "--agent", "mcts:2", "--out"],
}


@pytest.mark.parametrize("out", COMMANDS)
def test_every_command_moves_what_is_there_aside(out):
    cli(*COMMANDS["game.json"], "short.json", typed="d4\nq\n")
    for number, content in enumerate([b"my notes", b'{"kind": "run"}'], start=1):
        Path(out).write_bytes(content)
        done = cli(*COMMANDS[out], out, typed="d4\nd5\nq\n")
        assert done.code == 0 and f"moved to {out}.old-{number}" in done.err
        assert Path(f"{out}.old-{number}").read_bytes() == content != Path(out).read_bytes()
    assert len(list(Path().glob("*.old-*"))) == 2


def test_an_empty_file_and_the_very_same_content_are_not_kept():
    Path("out.jsonl").touch()  # as a script's temporary file
    for _ in range(2):
        assert cli(*COMMANDS["out.jsonl"], "out.jsonl").code == 0
    assert [file.name for file in Path().glob("out*")] == ["out.jsonl"]


def test_a_result_survives_being_saved_over_by_one_of_its_own_episodes():
    cli(*COMMANDS["out.json"], "out.json")
    assert cli("replay", "out.json", "--save", "out.json").code == 0
    assert dino_envs.load_result("out.json.old-1").episodes == 2


@pytest.mark.slow
def test_an_exported_policy_is_moved_aside_by_another():
    def export(seed):
        dino_envs.Policy.build(GIGANTOSAURUS, {"kind": "mlp", "width": 4}, seed=seed).export("policy.onnx")
        return Path("policy.onnx").read_bytes()

    assert export(0) != export(1) and Path("policy.onnx.old-1").read_bytes() == export(0)


def test_a_new_result_of_the_same_name_keeps_the_old_one_off_the_leaderboard():
    for agent in ("expert", "random"):
        assert cli("evaluate", agent, "--name", "mine", "--track", TRACK, "--episodes", 2).code == 0
    assert dino_envs.verify(f"results/{TRACK}/mine.json.old-1")["identity"] == "expert-v0"
    Path("index.html").write_text("<h1>My home page</h1>")
    assert cli("leaderboard", "--out", ".").code == 0
    assert Path("leaderboard.md").read_text().count("- **mine**") == 1
    assert Path("index.html.old-1").read_text() == "<h1>My home page</h1>"
