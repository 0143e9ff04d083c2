"""No file makes any command or public function import code without permission. --import runs its file."""

import inspect
import json
import shutil
import sys
from pathlib import Path

import gymnasium
import pytest
from small_runs import SMALL, small_run, without_figures, write_config  # noqa: F401
from support import DOMINANCE, cli

import dino_envs
from dino_envs.cli import app
from dino_envs.common import imports
from dino_envs.common.registry import AGENTS, TRACKS
from dino_envs.exploitability.exploit import exploit

THEIRS = """
from dino_envs import PPO
from sample_agents import First as Agent
from sample_parts import Constant as Net
"""
BOARD = {"size": 5, "match": False}
ON_THE_BOARD = "--option size=5 --option match=false"
TRACK = "small-board-v0"


def unregister(registry, name):
    registry.registered.pop(name, None), registry._loaders.pop(name, None)


def forget_their_module():
    sys.modules.pop("theirs", None)
    for reference in [name for name in imports.known_objects if name.startswith("theirs:")]:
        del imports.known_objects[reference]


@pytest.fixture(scope="module")
def their_files(tmp_path_factory):
    """A colleague's folder. Every file in it names something in theirs.py."""
    folder = tmp_path_factory.mktemp("colleague")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.syspath_prepend(folder)
        patch.setattr("dino_envs.runs.sweep.draw_curves", lambda *_: None)
        dino_envs.register_track(dino_envs.Track(TRACK, DOMINANCE, BOARD, ["random"], 2, 0, anchor="random"))
        Path("theirs.py").write_text(THEIRS)
        naming_code = {
            "network": {"network": "theirs:Net"},
            "algorithm": {"algorithm": "theirs:PPO"},
            "opponent": {"ppo.opponents": "theirs:Agent"},
            "variant": {"variants": [{"opponents": "theirs:Agent"}]},
            "evaluation": {"evaluation.opponents": "theirs:Agent"},
            "stage": {"start_from": [SMALL | {"algorithm": "theirs:PPO"}]},
            "sweep": {"grid": {"evaluation.opponents": {"one": "theirs:Agent"}}},
        }
        for name, changes in naming_code.items():
            small_run(name, changes, allow_imports=True)
        write_config("start.yaml", start_from="network", network=None)
        Path("method.yaml").write_text("algorithm: theirs:PPO")
        write_config("factory-start.yaml", start_from="theirs:Agent")
        result = dino_envs.tournament(DOMINANCE, ["theirs:Agent", "random"], 2, out="result.json", **BOARD)
        result.replay(0).save("replay.json")
        dino_envs.evaluate("theirs:Agent", TRACK, episodes=2, out="evaluation.json")
    forget_their_module()
    yield folder
    unregister(TRACKS, TRACK)


@pytest.fixture
def in_their_folder(their_files, monkeypatch):
    shutil.copytree(their_files, ".", dirs_exist_ok=True)
    monkeypatch.syspath_prepend(Path.cwd())
    yield
    forget_their_module()


CONFIGS = ["network", "algorithm", "opponent", "variant", "evaluation", "stage", "sweep"]
# Each of these needs their code, and so has to ask for permission.
REFUSED_COMMANDS = [
    *(f"train {run}/config.yaml --out again" for run in CONFIGS),
    *(f"train {run} --resume" for run in CONFIGS if run != "stage"),
    "train start.yaml",
    "benchmark method.yaml",
    "train factory-start.yaml",
    f"tournament {DOMINANCE} network random {ON_THE_BOARD}",
    f"tournament {DOMINANCE} random --method both=network,network:2 {ON_THE_BOARD}",
    f"evaluate network --track {TRACK}",
    "report network --out paper",
    "report evaluation --out paper",
    "report sweep --out paper",
    "exploit network",
    f"exploit random --env {DOMINANCE} --set start_from=network",
    f"play {DOMINANCE} --against network --terminal {ON_THE_BOARD}",
    "analyse replay.json --agent network:2",
    f"export {DOMINANCE} network random --out games.npz {ON_THE_BOARD}",
    "export-policy network --out policy.onnx",
]
# These only show the names that a file holds.
HARMLESS_COMMANDS = [
    "list",
    "replay replay.json --terminal",
    "replay result.json --terminal",
    "evaluate --verify evaluation.json",
    "leaderboard evaluation.json --no-references",
    "train stage --resume",
    f"tournament {DOMINANCE} algorithm opponent evaluation sweep --episodes 2 {ON_THE_BOARD}",
]
REFUSED_CALLS = {
    "train": lambda: dino_envs.train("evaluation", resume=True),
    "benchmark": lambda: dino_envs.benchmark("method.yaml"),
    "report": lambda: dino_envs.report(["evaluation"], "paper"),
    "exploit": lambda: exploit("network"),
    "tournament": lambda: dino_envs.tournament(DOMINANCE, ["network", "random"], **BOARD),
    "cross_play": lambda: dino_envs.cross_play(DOMINANCE, ["network", "random"], **BOARD),
    "evaluate": lambda: dino_envs.evaluate("network", TRACK),
    "export_games": lambda: dino_envs.export_games(DOMINANCE, ["network", "random"], **BOARD),
    "make_agent": lambda: dino_envs.make_agent("network", DOMINANCE, **BOARD),
    "make_vec_env": lambda: dino_envs.make_vec_env(DOMINANCE, 1, opponent="network", **BOARD),
    "make_text": lambda: dino_envs.make_text(DOMINANCE, opponent="network", **BOARD),
    "gymnasium.make": lambda: gymnasium.make(f"dino/{DOMINANCE}", opponent="network", **BOARD),
    "gymnasium.make_vec": lambda: gymnasium.make_vec(f"dino/{DOMINANCE}", 1, opponent="network", **BOARD),
    "TrainingGames": lambda: dino_envs.TrainingGames(DOMINANCE, 1, opponents="network", **BOARD),
    "set_opponents": lambda: dino_envs.TrainingGames(DOMINANCE, 1, **BOARD).set_opponents("network"),
    "Policy": lambda: dino_envs.Policy.load("network"),
}
HARMLESS_CALLS = {
    "load_result": lambda: dino_envs.load_result("result.json").replay(0),
    "verify": lambda: dino_envs.verify("evaluation.json"),
}
# Public names that take neither a path nor an agent's name, or that only hand one on.
READ_NO_FILE = {
    "Agent", "Algorithm", "AlphaZero", "Analysis", "Callback", "Canvas", "Context", "Contexts", "FeatureSet",
    "GameSpec", "Layout", "Memory", "Method", "Notation", "Options", "PPO", "PolicyAgent", "Result",
    "Experience", "Minibatch", "Outcome",
    "RunView", "Symmetries", "TextAgent", "Track", "UserError", "Words", "below", "features_of", "game",
    "game_ids", "inline_rule", "make", "make_batch", "register_agent", "register_algorithm",
    "register_game", "register_network", "register_track", "rule", "seat_advantages", "state_dtype",
    "Metrics", "Opponents", "ReplayBuffer", "Schedule", "Setup", "TrainingStep", "Transitions",
    "FaceDown", "ValueMeaning", "averaged",
    "OpenSpielAgent", "JaxState", "check_game", "make_jax", "make_openspiel", "read_move",
    "Suite", "SuiteResult", "Task", "suite",
}  # fmt: skip


def test_every_command_and_public_function_is_walked():
    walked = {line.split()[0] for line in REFUSED_COMMANDS + HARMLESS_COMMANDS}
    assert {command.name for command in app.registered_commands} == walked
    public = {name for name in dir(dino_envs) if callable(getattr(dino_envs, name))}
    assert public - {*REFUSED_CALLS, *HARMLESS_CALLS, *READ_NO_FILE} == set()
    for name in public & READ_NO_FILE:
        if inspect.isfunction(function := getattr(dino_envs, name)):
            assert not {"path", "opponent", "allow_imports"} & set(inspect.signature(function).parameters)


@pytest.mark.parametrize("line", REFUSED_COMMANDS + HARMLESS_COMMANDS)
def test_no_command_imports_what_only_a_file_names(in_their_folder, line):
    done = cli(*line.split())
    assert "theirs" not in sys.modules
    if line in REFUSED_COMMANDS:
        assert done.code == 2 and "pass --allow-imports" in done.err
    else:
        assert done.code == 0, done.err


@pytest.mark.parametrize("name", REFUSED_CALLS | HARMLESS_CALLS)
def test_nor_does_any_function(in_their_folder, name):
    if name in REFUSED_CALLS:
        with pytest.raises(dino_envs.UserError, match="allow_imports=True"):
            REFUSED_CALLS[name]()
    else:
        assert HARMLESS_CALLS[name]()
    assert "theirs" not in sys.modules


def test_a_result_that_names_code_in_every_field_is_not_imported(in_their_folder):
    forged = json.loads(Path("evaluation.json").read_text())
    for agent in forged["agents"]:
        agent |= {"label": "theirs:Agent", "identity": "theirs:Agent"}
    for changes in ({}, {"track": "theirs:Agent"}, {"env": "theirs:Agent"}):
        Path("forged.json").write_text(json.dumps(forged | changes))
        for line in (
            "evaluate --verify forged.json",
            "leaderboard forged.json",
            "replay forged.json --save x",
        ):
            assert cli(*line.split()).code in (0, 2) and "theirs" not in sys.modules


def test_permission_lasts_for_one_call_and_reaches_no_callback(in_their_folder):
    def load_their_policy(run, metrics):
        dino_envs.Policy.load("network")

    assert cli("train", "evaluation", "--resume", "--allow-imports").code == 0 and "theirs" in sys.modules
    assert "pass --allow-imports" in cli("train", "evaluation", "--resume").err
    with pytest.raises(dino_envs.UserError, match="allow_imports=True"):
        small_run(allow_imports=True, callbacks=load_their_policy)


@pytest.fixture
def own_modules(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name in ("parts", "helper"):
        sys.modules.pop(name, None)


def counting_module(file, code=""):
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Path(file).write_text(f"with open('ran', 'a') as log:\n    print({file!r}, file=log)\n{code}")
    return file


@pytest.mark.parametrize(
    "files",
    [
        ["one/parts.py", "two/parts.py"],
        ["three/code.py"],
        ["json.py"],
        ["my.parts.py", "my parts.py"],
        ["PARTS.PY"],
    ],
    ids=" ".join,
)
def test_import_runs_each_file_that_it_is_given_once(own_modules, files):
    flags = [word for file in files for word in ("--import", counting_module(file))]
    assert cli("list", *flags, *flags).code == 0
    assert Path("ran").read_text().splitlines() == files
    assert sys.modules["json"] is json


def test_import_lets_a_file_import_its_neighbours(own_modules):
    counting_module("mine/helper.py"), counting_module("mine/parts.py", "import helper")
    assert cli("list", "--import", "mine/parts.py").code == 0
    assert Path("ran").read_text().splitlines() == ["mine/parts.py", "mine/helper.py"]


def test_a_module_that_hides_the_users_file_is_named(own_modules):
    counting_module("code.py", "class Agent: pass")
    assert "use --import code.py" in cli("list", "--import", "code").err
    assert "rename your file" in cli("tournament", DOMINANCE, "code:Agent", "random").err


@pytest.mark.slow
def test_workers_get_the_parts_of_a_file_whose_name_was_taken(own_modules, request):
    request.addfinalizer(lambda: unregister(AGENTS, "hidden-v0"))
    Path("code.py").write_text(
        "import dino_envs\n"
        "from sample_agents import First\n"
        "class Agent(First): pass\n"
        "dino_envs.register_agent('hidden', Agent)\n"
    )
    done = cli(
        "tournament", DOMINANCE, "hidden", "random", "--episodes", 600, "--jobs", 2, "--import", "code.py"
    )
    assert done.code == 0 and "hidden" in done.out
