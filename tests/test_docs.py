"""Every example in the manual runs, and its tables agree with the code."""

import ast
import importlib
import inspect
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from support import GAMES, ROOT, cli, planned

import dino_envs
from dino_envs.cli import app
from dino_envs.common.registry import TRACKS
from dino_envs.common.shipped import shipped_configs
from dino_envs.common.yaml_input import parse_yaml

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
QUICK_PAGES = ("dominance", "gigantosaurus")  # whose examples train nothing and compile nothing of their own
# Commands run as typed, but with less to do and without a window. The last flag of a kind counts.
BRIEF_TRAINING = "--steps 300 --set num_envs=16 --set evaluation.episodes=2 --set threads=1"
SHORTENED = {
    "train": f"{BRIEF_TRAINING} --set evaluation.final_episodes=4 --jobs 1",
    "benchmark": "--seeds 1 --fraction 0.0002 --set num_envs=16 --jobs 1",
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
    if "--results" in arguments:
        shortened = ""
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
        if language == "yaml" and page.stem != "benchmark":  # whose configs the commands below them read
            planned(parse_yaml(code, page.name), "unused", allow_imports=True)
        elif language == "python":
            exec(compile(code, str(page), "exec"), names)
        elif language == "sh":
            for line in code.splitlines():
                if line.startswith("dino-envs"):
                    run_command(line)
                elif script := re.match(r"python3? (\S+\.py)", line):
                    assert (ROOT / script[1]).exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text()], ids=lambda page: page.name
)
def test_the_python_examples_exit_as_scripts(page):
    """Work that goes on in the background can keep a process alive, which only a process of its own shows."""
    blocks = []
    for language, code in BLOCK.findall(page.read_text()):
        if named := re.match(r"# ([\w-]+\.(py|yaml))\n", code):
            Path(named[1]).write_text(code)
        if language == "python":
            blocks.append(code)
        elif language == "sh" and page.stem == "paper":  # the one page whose Python reads what commands wrote
            for line in re.findall(r"^dino-envs (?:train|report) .*", code, re.MULTILINE):
                run_command(line)
    Path("example.py").write_text("\n".join(blocks))
    done = subprocess.run([sys.executable, "example.py"], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr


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


@pytest.mark.parametrize("page", [*PAGES, *sorted(ROOT.glob("docs/api/*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if heading:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings], (
                f"{file}#{heading}"
            )


@pytest.mark.parametrize("env_id", GAMES)
def test_a_games_page_has_its_real_shapes_and_defaults(env_id):
    page, env = (ROOT / f"docs/{env_id.removesuffix('-v0')}.md").read_text(), dino_envs.make(env_id)
    assert f"| Observation | `int8 {env.observation_space('player_0')['observation'].shape}`" in page
    assert f"| Actions | `{env.action_space('player_0')}`" in page
    assert f"| `state()` | `int8 {env.state_space.shape}`" in page
    for option, default in env.game.parsed_options:
        assert f"| `{option}` | `{default!r}` |".replace("'", '"') in page


@pytest.fixture
def tools(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs/tools")
    return importlib.import_module


def test_the_reference_pages_are_those_that_the_code_gives(tools):
    for name, text in tools("build").generated_pages().items():
        assert (ROOT / "docs" / name).read_text("utf-8") == text, "run: python3 bootstrap.py docs"


def test_every_shipped_config_and_every_page_is_listed():
    configs, index = ((ROOT / "docs" / name).read_text() for name in ("results.md", "index.md"))
    assert [name for name in shipped_configs() if f"`{name}`" not in configs] == []
    assert [page.name for page in PAGES[1:] if f"]({page.name})" not in index] == ["index.md"]


@pytest.mark.slow
def test_the_notebook_runs_and_shows_a_picture_a_curve_a_table_and_a_replay():
    import nbclient
    import nbformat

    notebook = nbformat.read(ROOT / "docs/tour.ipynb", as_version=4)
    nbclient.execute(notebook, timeout=900)
    shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])]
    table, replay = (data["text/html"] for data in shown if "text/html" in data)
    assert sum("image/png" in data for data in shown) == 2
    assert "<table" in table and "mine" in table and "<iframe" in replay


def test_every_track_is_listed():
    page, listing = (ROOT / "docs/tracks.md").read_text(), cli("list").out
    for track in filter(TRACKS.is_built_in, TRACKS):
        assert "-tuning-" in track or (track in page and (track in listing) != bool(TRACKS[track].saturated))


@pytest.mark.slow
def test_the_training_script_is_the_command():
    done = subprocess.run(
        [sys.executable, ROOT / "training/train.py", "missing"], capture_output=True, text=True
    )
    assert done.returncode == 2 and "no config file" in done.stderr


def test_the_api_reference_has_every_public_name_and_every_argument(tools):
    api_page, docstring_of = tools("api_page"), tools("docstrings").docstring_of
    listed = " ".join(api_page.SECTIONS.values()).split()
    assert sorted(name for name in listed if ":" not in name) == dir(dino_envs)

    undescribed = []
    for name in set(listed) - api_page.VALUES.keys():
        thing = api_page.resolved(name)
        assert docstring_of(thing).text, name
        functions = api_page.public_members(thing).values() if inspect.isclass(thing) else [thing]
        for function in filter(callable, functions):
            described = {each.lstrip("*") for each in docstring_of(function).entries("Args")}
            missing = inspect.signature(function).parameters.keys() - described - {"self"}
            undescribed += [f"{function.__qualname__}({each})" for each in missing]
    assert undescribed == []
