"""Set up a virtual environment in this folder, if need be, and run a task in it. Needs only Python."""

import argparse
import hashlib
import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
import venv
from pathlib import Path
from typing import NamedTuple

if not (3, 11) <= sys.version_info < (3, 15):
    sys.exit("dino-envs needs Python 3.11 to 3.14. Run this with one of those, such as python3.14.")

import tomllib

ROOT = Path(__file__).resolve().parent
PROJECT = ROOT / "pyproject.toml"
EVERY_EXTRA = "train render ray openspiel jax minari"
PYTEST = "-m pytest -n 2 --dist worksteal"


class Task(NamedTuple):
    extras: str  # of this package
    groups: str  # the dependency groups of pyproject.toml
    commands: list[str]  # further arguments go to the last one
    environment: str = ""  # the suffix of its folder and of its lock, if it has its own


def locking(file: str, extras: str, groups: str) -> str:
    """The command that writes a lock for every system and Python, keeping the versions that it holds."""
    wanted = [f"--extra {extra}" for extra in extras.split()] + [f"--group {each}" for each in groups.split()]
    return (
        f"uv pip compile pyproject.toml --universal --python-version 3.11 {' '.join(wanted)} --quiet "
        f"--no-annotate --custom-compile-command 'python3 bootstrap.py lock' --output-file {file}"
    )


TASKS = {
    "quickstart": Task("train render", "", ["-m dino_envs train quickstart"]),
    "install": Task(EVERY_EXTRA, "dev", []),
    "test": Task(EVERY_EXTRA, "dev", [PYTEST]),
    "lint": Task(
        EVERY_EXTRA,
        "dev",
        ["-m ruff check", "-m ruff format --check", "-m mypy", "lint-imports --no-logo"],
    ),
    "lowest": Task(EVERY_EXTRA, "dev", [PYTEST], "-lowest"),
    "docs": Task("train render openspiel jax", "docs", ["docs/tools/build.py"]),
    "bench": Task("train", "bench", ["benchmarks/run.py"]),
    "gpu": Task("train cuda", "", ["benchmarks/gpu.py"]),
    # RLlib and Tianshou pin older libraries.
    "frameworks": Task(
        "train openspiel jax minari",
        "frameworks",
        ["-m pytest -m frameworks tests/test_frameworks.py"],
        "-frameworks",
    ),
    "lock": Task(
        "",
        "lock",
        [
            locking("constraints-frameworks.txt", "train openspiel jax minari", "frameworks"),
            locking("constraints.txt", f"{EVERY_EXTRA} cuda", "dev slow docs bench"),
        ],
        "-lock",
    ),
}


def with_slow_tests(task: Task) -> Task:
    """The task for `--all`, whose tests also compile every kernel for a GPU."""
    return task._replace(extras=f"{task.extras} cuda", groups=f"{task.groups} slow")


def requirements(task: Task) -> list[str]:
    """What a task installs, as arguments of `pip install`."""
    by_group = tomllib.loads(PROJECT.read_text())["dependency-groups"]
    package = ["--editable", f".[{','.join(task.extras.split())}]"] if task.extras else []
    return package + [tool for group in task.groups.split() for tool in by_group[group]]


def constraints(task: Task) -> str:
    """The versions that a task installs, as the text of a constraints file."""
    if task.environment == "-lock":
        return ""  # it has to run when the locks are broken
    if task.environment == "-lowest":
        return lowest_bounds()
    return (ROOT / f"constraints{task.environment}.txt").read_text()


def lowest_bounds() -> str:
    """Each dependency at the least version that pyproject.toml allows."""
    project = tomllib.loads(PROJECT.read_text())["project"]
    every = [project["dependencies"], *project["optional-dependencies"].values()]
    pins = "\n".join(requirement.replace(">=", "==") for group in every for requirement in group)
    return re.sub(r"\[\w+\]", "", pins)  # pip takes no extras in a constraint


def prepared_python(task: Task) -> Path:
    folder = ROOT / f".venv{task.environment}"
    pins, wanted = constraints(task), requirements(task)
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    inputs = pins.encode() + PROJECT.read_bytes() + f"{ROOT} {wanted}".encode()
    stamp = folder / f"installed-{hashlib.sha256(inputs).hexdigest()[:16]}"
    if not stamp.exists():
        print(f"Installing into {folder.name}. The first time takes a few minutes.", flush=True)
        venv.create(folder, with_pip=True, symlinks=os.name != "nt")
        lock = folder / "constraints.txt"
        lock.write_text(pins)
        # Python compiles the modules that it imports, which are far fewer than pip would.
        pip = [python, "-m", "pip", "install", "--quiet", "--no-compile", "--constraint", lock]
        if subprocess.run([*pip, *wanted], cwd=ROOT).returncode:
            sys.exit("The installation failed: see pip's message above.")
        stamp.touch()
    return python


def program(python: Path, command: str) -> list[Path | str]:
    """A command is either arguments for Python, or a script that was installed beside it."""
    first, *rest = shlex.split(command)
    if first == "-m" or first.endswith(".py"):
        return [python, first, *rest]
    return [python.with_name(first), *rest]


def python_for_gpu(task: Task) -> Path:
    """This very Python if it has the packages, as a GPU machine's often does. It then runs the checkout."""
    if all(importlib.util.find_spec(module) for module in ("torch", "numba_cuda", "pettingzoo")):
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        return Path(sys.executable)
    if not shutil.which("nvidia-smi") or subprocess.run(["nvidia-smi", "-L"], capture_output=True).returncode:
        print("There is no NVIDIA GPU here, so nothing was checked.", file=sys.stderr)
        sys.exit(2)
    return prepared_python(task)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("more", nargs=argparse.REMAINDER, help="arguments for the task")
    arguments = parser.parse_args()
    task = TASKS[arguments.task]
    if arguments.task == "lowest" and sys.version_info >= (3, 12):
        sys.exit("Some of the lowest versions predate this Python. Run this task with Python 3.11.")
    if "--all" in arguments.more:
        task = with_slow_tests(task)
    # Many containers set this. As pip compiles nothing here, every process would compile torch's source anew.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    python = python_for_gpu(task) if arguments.task == "gpu" else prepared_python(task)
    for command in task.commands:
        more = arguments.more if command == task.commands[-1] else []
        if status := subprocess.run([*program(python, command), *more], cwd=ROOT).returncode:
            sys.exit(status)


if __name__ == "__main__":
    main()
