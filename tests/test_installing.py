"""Every way to install resolves to wheels on each system, whatever this machine has on its disk.

It reads the package index, and installs nothing.
"""

import os
import re
import runpy
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from support import ROOT

pytestmark = pytest.mark.slow

bootstrap = runpy.run_path(str(ROOT / "bootstrap.py"))
TASKS = bootstrap["TASKS"]
SYSTEMS = ["x86_64-manylinux_2_28", "aarch64-apple-darwin", "x86_64-pc-windows-msvc"]
OLDEST, NEWEST = PYTHONS = ["3.11", "3.14"]


def documented_installs():
    pages = [
        ROOT / "README.md",
        *ROOT.glob("docs/*.md"),
        *ROOT.glob("docs/*.ipynb"),
        *ROOT.glob("training/*.py"),
    ]
    text = "\n".join(page.read_text(encoding="utf-8") for page in pages)
    text = text.replace('\\"', '"').replace("\\n", "\n")  # as the notebook writes them
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    each_extra = [f".[{name}]" for name in extras]  # as the error for a missing extra gives them
    return sorted({*re.findall(r"pip install ([^`\n]+)", text), ".", *each_extra})


def resolve(arguments, system, python):
    """The versions that would be installed, by name."""
    where = ["--python-platform", system, "--python-version", python, "--target", Path("empty").absolute()]
    only_wheels = ["--only-binary", ":all:", "--no-binary", "dino-envs"]
    done = subprocess.run(
        [sys.executable, "-m", "uv", "pip", "install", "--dry-run", *where, *only_wheels, *arguments],
        cwd=ROOT,
        env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0", "UV_CACHE_DIR": str(ROOT / ".pytest_cache/uv")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return dict(re.findall(r"^ \+ (\S+)==(\S+)", done.stderr, re.MULTILINE))


@pytest.mark.parametrize("system", SYSTEMS)
@pytest.mark.parametrize(
    ("name", "python"),
    [(name, python) for name in TASKS for python in PYTHONS if (name, python) != ("lowest", NEWEST)],
)
def test_each_task_resolves_to_its_locked_versions(name, python, system):
    task = bootstrap["with_slow_tests"](TASKS[name]) if name in ("test", "lowest") else TASKS[name]
    pins = Path("pins.txt").absolute()
    pins.write_text(bootstrap["constraints"](task))
    versions = resolve(["--constraint", pins, *bootstrap["requirements"](task)], system, python)
    assert versions
    if name not in ("lowest", "lock"):
        locked = set(re.findall(r"^(\S+)==(\S+)", pins.read_text(), re.MULTILINE))
        assert set(versions.items()) <= locked, "run python3 bootstrap.py lock"


def test_the_lowest_bounds_are_refused_on_a_python_that_they_predate(monkeypatch):
    monkeypatch.setattr(sys, "version_info", (3, 14, 0))
    monkeypatch.setattr(sys, "argv", ["bootstrap.py", "lowest"])
    with pytest.raises(SystemExit, match=f"Run this task with Python {OLDEST}"):
        bootstrap["main"]()


@pytest.mark.parametrize("system", SYSTEMS)
@pytest.mark.parametrize("python", PYTHONS)
@pytest.mark.parametrize("line", documented_installs())
def test_each_documented_install_resolves(line, python, system):
    versions = resolve(shlex.split(line), system, python)
    assert versions
    if "numba-cuda" in versions:
        assert tuple(map(int, versions["numpy"].split(".")[:2])) < (2, 5)
