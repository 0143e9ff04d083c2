"""What cannot fit is refused before any work, and paths work as people type them."""

from pathlib import Path

import pytest
from support import DOMINANCE, GIGANTOSAURUS, cli, tiny_config

import dino_envs
from dino_envs.common import limits

TRAIN = "train tiny.yaml --set "


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (
            TRAIN + "ppo= --set algorithm=alphazero --set num_envs=65536 --set alphazero.simulations=2000",
            "search trees",
        ),
        (TRAIN + "network.kind=conv --set network.width=4096 --set network.depth=40", "training the network"),
        (
            TRAIN + "network.kind=conv --set network.width=256 --set num_envs=65536 --set ppo.batch_size=1e6",
            "a step on",
        ),
        (
            TRAIN + "evaluation.opponents=[random,greedy,expert] --set evaluation.final_episodes=1e6",
            "5,000,000",
        ),
        (TRAIN + "seeds=[0,1,2,3,4,5] --set evaluation.final_episodes=1e6", "closing tournament"),
        (f"tournament {GIGANTOSAURUS} {'random ' * 200} --option players=4", "tables exceed"),
        (f"tournament {DOMINANCE} random mcts:1000000:threads=256", "trees of mcts"),
        (f"export {GIGANTOSAURUS} random --episodes 5e6 --out games.npz", "limit of 8 GB"),
    ],
)
def test_what_cannot_fit_is_refused_with_its_limit(command, message, monkeypatch):
    monkeypatch.setattr(limits, "memory_limit", lambda: 4e9)
    tiny_config()
    done = cli(*command.split())
    assert done.code == 2 and message in done.err and "limit" in done.err
    assert not Path("runs").exists()


@pytest.mark.parametrize("path", [".", "~nobody-at-all/x", "x" * 300, "new/" + "x" * 300, "file/inside"])
@pytest.mark.parametrize(
    "command",
    [
        "replay t.json --save",
        "train",
        "leaderboard",
        "evaluate --verify",
        "replay",
        f"tournament {DOMINANCE} random random --out",
    ],
)
def test_a_bad_path_exits_with_status_2(command, path):
    Path("file").touch()
    if "t.json" in command:
        dino_envs.tournament(DOMINANCE, ["random", "random"], 2, out="t.json")
    done = cli(*command.split(), path)
    assert done.code == 2 and done.err.startswith("Error: ")


@pytest.mark.slow
def test_the_home_folder_works_everywhere(monkeypatch):
    home = Path("home").absolute()
    home.mkdir()
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(home))
    tiny_config(home / "tiny.yaml")
    dino_envs.train("~/tiny.yaml", "~/run-0", quiet=True)
    dino_envs.train("~/tiny.yaml", "~/run-1", seed=1, quiet=True)
    dino_envs.train(
        Path("~/tiny.yaml"), Path("~/later"), overrides={"start_from": Path("~/run-0")}, quiet=True
    )
    dino_envs.tournament(
        DOMINANCE, [Path("~/run-0"), "~/run-1:2"], 2, size=5, out="~/t.json", journal="~/j"
    ).replay(0).save("~/g.json")
    dino_envs.evaluate("random", "gigantosaurus-2p", episodes=2, out="~/results/e.json")
    dino_envs.Policy.load("~/run-0").save("~/copy.safetensors")
    assert (
        dino_envs.verify("~/results/e.json")
        and cli("leaderboard", "~/results/e.json", "--out", "~/pages").code == 0
    )
    done = cli(
        "tournament", DOMINANCE, "~/run-1", "--method", "both=~/run-*", "--option", "size=5", "--episodes", 2
    )
    assert "both (2 seeds)" in done.out and "run-1" in done.out
    assert {"t.json", "g.json", "pages", "copy.safetensors"} < {path.name for path in home.iterdir()}
    assert not Path("~").exists()
