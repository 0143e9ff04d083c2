"""Every example in the manual runs, and its tables agree with the code."""

import ast
import inspect
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from support import DOMINANCE, GAMES, ROOT, cli, planned

import dino_envs
from dino_envs.cli import app
from dino_envs.common.registry import ALGORITHMS, NETWORKS, TRACKS
from dino_envs.common.schema import Schema
from dino_envs.common.yaml_input import parse_yaml
from dino_envs.runs.config import Config
from dino_envs.runs.config_files import shipped_configs

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
QUICK_PAGES = ("dominance", "gigantosaurus")  # whose examples train nothing and compile nothing of their own
# Commands run as typed, but with less to do and without a window. The last flag of a kind counts.
BRIEF_TRAINING = "--steps 300 --set num_envs=16 --set evaluation.episodes=2 --set threads=1"
SHORTENED = {
    "train": f"{BRIEF_TRAINING} --set evaluation.final_episodes=4 --jobs 1",
    "exploit": f"{BRIEF_TRAINING} --episodes 4 --simulations 2",
    "tournament": "--episodes 8 --jobs 1",
    "evaluate": "--episodes 2 --jobs 1",
    "report": "--episodes 2 --jobs 1",
    "analyse": "--agent champion-v1:4",
    "export": "--episodes 4",
    "play": "--terminal",
    "replay": "--terminal",
}


def run_command(line):
    _, command, *arguments = shlex.split(line, comments=True)
    shortened = "--episodes 2 --simulations 2" if "search" in arguments else SHORTENED.get(command, "")
    done = cli(command, *arguments, *shortened.split(), typed="0\n24\n")
    assert done.code == 0, f"{line}\n{done.err}"


def pages_with_examples():
    for page in PAGES:
        if BLOCK.search(page.read_text()):
            marks = [] if page.stem in QUICK_PAGES else [pytest.mark.slow]
            yield pytest.param(page, id=page.name, marks=marks)


@pytest.mark.parametrize("page", list(pages_with_examples()))
def test_the_examples_run(page, monkeypatch):
    """A block that starts with a file's name is saved as that file. Other Python blocks share their names."""
    monkeypatch.syspath_prepend(".")
    names = {}
    for language, code in BLOCK.findall(page.read_text()):
        if named := re.match(r"# ([\w-]+\.(py|yaml))\n", code):
            Path(named[1]).write_text(code)
            monkeypatch.delitem(sys.modules, Path(named[1]).stem, raising=False)  # another page's
        if language == "yaml":
            planned(parse_yaml(code, page.name), "unused", allow_imports=True)
        elif language == "python":
            exec(compile(code, str(page), "exec"), names)
        elif language == "sh":
            for line in code.splitlines():
                if line.startswith("dino-envs"):
                    run_command(line)
                elif script := re.match(r"python3? (\S+\.py)", line):
                    assert (ROOT / script[1]).exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_use_only_names_and_flags_that_exist(page):
    """A quick stand-in for running them."""
    commands = typer.main.get_command(app).commands
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            for node in ast.walk(ast.parse(code)):
                if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "dino_envs":
                    assert hasattr(dino_envs, node.attr), node.attr
        elif language == "sh":
            for line in re.findall(r"^dino-envs .*", code, re.MULTILINE):
                _, command, *arguments = shlex.split(line, comments=True)
                known = {
                    flag for each in commands[command].params for flag in each.opts + each.secondary_opts
                }
                used = {word.partition("=")[0] for word in arguments if re.match(r"--[a-z]", word)}
                assert used <= known, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if heading:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert heading in [each.replace(" ", "-") for each in headings], f"{file}#{heading}"


@pytest.mark.parametrize("env_id", GAMES)
def test_a_games_page_has_its_real_shapes_and_defaults(env_id):
    page, env = (ROOT / f"docs/{env_id.removesuffix('-v0')}.md").read_text(), dino_envs.make(env_id)
    assert f"| Observation | `int8 {env.observation_space('player_0')['observation'].shape}`" in page
    assert f"| Actions | `{env.action_space('player_0')}`" in page
    assert f"| `state()` | `int8 {env.state_space.shape}`" in page
    for option, default in env.game.parsed_options:
        assert f"| `{option}` | `{default!r}` |".replace("'", '"') in page


def test_the_config_reference_has_every_key():
    def keys(schema, prefix=""):
        for name, field in schema.model_fields.items():
            is_section = isinstance(field.default, Schema)
            yield from keys(type(field.default), f"{prefix}{name}.") if is_section else [prefix + name]

    page = (ROOT / "docs/training.md").read_text()
    every_key = [
        *keys(Config),
        *(
            key
            for name in ("mlp-v0", "conv-v0", "ring-v0")
            for key in keys(NETWORKS[name].Settings, "network.")
        ),
    ]
    for algorithm in (ALGORITHMS[name] for name in ALGORITHMS if ALGORITHMS.is_built_in(name)):
        every_key += keys(algorithm.Settings, f"{algorithm.section}.")
    assert [key for key in every_key if not re.search(rf"^\| [^|]*`{key}`", page, re.MULTILINE)] == []
    assert [name for name in shipped_configs() if f"`{name}`" not in page] == []


def test_every_track_is_listed():
    page, listing = (ROOT / "docs/tracks.md").read_text(), cli("list").out
    assert (
        all(track in page and track in listing for track in filter(TRACKS.is_built_in, TRACKS))
        and DOMINANCE in listing
    )


@pytest.mark.slow
def test_the_training_script_is_the_command():
    done = subprocess.run(
        [sys.executable, ROOT / "training/train.py", "missing"], capture_output=True, text=True
    )
    assert done.returncode == 2 and "no config file" in done.stderr


def test_public_functions_name_their_arguments():
    """In the docstring that an editor shows. A few are passed on, and named where they lead."""
    unnamed = []
    for name in dir(dino_envs):
        if inspect.isfunction(function := getattr(dino_envs, name)):
            text = inspect.getdoc(function) or ""
            passed_on = inspect.getdoc(dino_envs.tournament) * ("those of `tournament`" in text)
            parameters = inspect.signature(function).parameters.values()
            named = (each.name for each in parameters if each.kind is not each.VAR_KEYWORD)
            unnamed += [f"{name}({each})" for each in named if not re.search(rf"`{each}\b", text + passed_on)]
    assert unnamed == []
