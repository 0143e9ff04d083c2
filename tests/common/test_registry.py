"""Parts by name: registered, imported, or offered by another package."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import sample_agents
from support import DOMINANCE, ROOT, cli, python, row_of

import dino_envs
from dino_envs.common.registry import Registry


@pytest.mark.slow
def test_another_package_adds_a_game_a_track_and_a_network_by_entry_points():
    install = ["pip", "install", "-q", "--no-index", "--no-build-isolation", "--target", "site"]
    subprocess.run([sys.executable, "-m", *install, ROOT / "tests/data/plugin"], check=True)
    Path("hunt.yaml").write_text(
        "env: fossil-hunt-v0\nsteps: 4000\nnum_envs: 32\nlearning_rate: 0.05\nsymmetries: true\n"
        "network: {kind: lookup, sharpness: 2}\nppo: {opponents: half-blind, batch_size: 128, shaping: 1}\n"
        "evaluation: {opponents: [random, half-blind], episodes: 6, final_episodes: 0}\n"
    )
    commands = [
        "list",
        "train hunt.yaml --out run",
        "tournament fossil-hunt-v0 run half-blind random --episodes 240 --jobs 2 --out t.json",
        "evaluate run --track fossil-hunt-3p --out results/run.json",
        "evaluate --verify results/run.json",
        "leaderboard",
        "replay t.json --gif hunt.gif",
        "tournament fossil-hunt-v0 run random --option players=2",
    ]
    done = python(
        f"""
import sys, gymnasium, dino_envs
from support import cli
assert "fossil-hunt-v0" in dino_envs.game_ids() and "fossil_hunt" not in sys.modules
assert gymnasium.make("dino/fossil-hunt-v0").reset(seed=0)[0].sum() == 1
for command in {commands!r}:
    done = cli(*command.split())
    print(done.out, done.err, "status", done.code)
""",
        PYTHONPATH=os.pathsep.join(["site", str(ROOT / "tests")]),
    )
    assert done.stdout.count("status 0") == 7 and "'players' should be 3 or 4" in done.stdout
    assert "A row of logits" in done.stdout and "its own agents: half-blind" in done.stdout
    standings = json.loads(Path("t.json").read_text())["standings"]
    assert [row["agent"] for row in standings] == ["run", "half-blind", "random"] and standings[0][
        "score"
    ] > 0.7
    assert "## fossil-hunt-3p-v0" in Path("leaderboard/leaderboard.md").read_text()


@pytest.mark.slow
def test_a_faulty_entry_point_harms_only_its_own_name():
    for name, lines in {"a": "greedy = a:x\ntwice = a:x\nbroken = nowhere:x", "b": "twice = b:x"}.items():
        Path(f"site/{name}-1.dist-info").mkdir(parents=True)
        Path(f"site/{name}-1.dist-info/METADATA").write_text(f"Name: {name}\nVersion: 1\n")
        Path(f"site/{name}-1.dist-info/entry_points.txt").write_text(f"[dino_envs.agents]\n{lines}\n")
    code = """
import dino_envs
for name in ("greedy", "twice", "broken"):
    try:
        print(dino_envs.make_agent(name, "dominance-v0").name)
    except dino_envs.UserError as error:
        print(error)
"""
    done = python(code, PYTHONPATH="site")
    ours, twice, broken = done.stdout.splitlines()
    assert ours == "greedy-v0" and "several packages" in twice and "cannot import nowhere" in broken
    assert "greedy-v0 is built in" in done.stderr


@pytest.mark.parametrize("module", ["extra_agents", "folder/more_agents.py"])
def test_import_loads_a_module_that_registers_parts(module):
    name = Path(module).stem.replace("_", "-")
    file = Path(module).with_suffix(".py")
    file.parent.mkdir(exist_ok=True)
    file.write_text(
        f"import dino_envs, sample_agents\ndino_envs.register_agent({name!r}, sample_agents.First)"
    )
    command = ["tournament", DOMINANCE, name, "random", "--episodes", 2]
    assert "unknown agent" in cli(*command).err
    assert cli(*command, "--import", module).code == 0


def test_versions_of_an_agent_live_side_by_side_and_a_bare_name_means_v0():
    dino_envs.register_agent("opener", sample_agents.First)
    dino_envs.register_agent(
        "opener-v1", lambda game: dino_envs.make_agent("greedy", game.id, **game.options)
    )
    result = dino_envs.tournament(DOMINANCE, ["opener", "opener-v1"], 20)
    assert [agent["identity"] for agent in result.agents] == ["opener-v0", "opener-v1"]
    assert row_of(result, "opener-v1").score > 0.9


@pytest.mark.parametrize(
    ("name", "message"), [("greedy", "built in"), ("My Agent", "lower case"), (3, "lower case")]
)
def test_a_name_that_cannot_be_had_is_refused(name, message):
    with pytest.raises(dino_envs.UserError, match=message):
        dino_envs.register_agent(name, sample_agents.First)


def test_nothing_is_loaded_until_it_is_asked_for():
    registry, loads = Registry("part", "unused"), []
    registry.add("lazy-v0", lambda: loads.append(1) or "the part")
    assert list(registry) == ["lazy-v0"] and not loads
    assert registry.find("Lazy") == registry["lazy-v0"] == "the part" and loads == [1]
