"""Set up a virtual environment in this folder, if need be, and run a task in it. Needs only Python."""

import argparse
import hashlib
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

if not (3, 11) <= sys.version_info < (3, 15):
    sys.exit("dino-envs needs Python 3.11 to 3.14.")

import tomllib

ROOT = Path(__file__).resolve().parent
PROJECT = ROOT / "pyproject.toml"
EVERY_EXTRA = "train,render,ray,openspiel,jax,minari"

# Each task's extras, dependency groups and commands. Further arguments go to the last command.
TASKS = {
    "quickstart": ("train,render", "", ["-m dino_envs train quickstart"]),
    "test": (EVERY_EXTRA, "dev", ["-m pytest -n 2 --dist worksteal"]),
    "lint": (
        EVERY_EXTRA,
        "dev",
        ["-m ruff check", "-m ruff format --check", "-m mypy", "lint-imports --no-logo"],
    ),
    "lowest": (EVERY_EXTRA, "dev", ["-m pytest -n 2 --dist worksteal"]),
    "docs": ("train,render,openspiel,jax", "docs", ["docs/tools/build.py"]),
    "bench": ("train", "bench", ["benchmarks/run.py"]),
    "gpu": ("train,cuda", "", ["benchmarks/gpu.py"]),
    "frameworks": (
        "train,openspiel,jax,minari",
        "frameworks",
        ["-m pytest -m frameworks tests/test_frameworks.py"],
    ),
}


def lowest_bounds() -> str:
    """Each dependency at the least version that pyproject.toml allows."""
    project = tomllib.loads(PROJECT.read_text())["project"]
    every = [project["dependencies"], *project["optional-dependencies"].values()]
    pins = "\n".join(requirement.replace(">=", "==") for group in every for requirement in group)
    return re.sub(r"\[\w+\]", "", pins)  # pip takes no extras in a constraint


def prepared_python(task: str, extras: str, groups: str) -> Path:
    # RLlib and Tianshou pin older libraries, so the frameworks get their own environment and lock.
    suffix = f"-{task}" if task in ("frameworks", "lowest") else ""
    folder = ROOT / f".venv{suffix}"
    pins = lowest_bounds() if task == "lowest" else (ROOT / f"constraints{suffix}.txt").read_text()
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    inputs = pins.encode() + PROJECT.read_bytes() + f"{ROOT} {extras} {groups}".encode()
    stamp = folder / f"installed-{hashlib.sha256(inputs).hexdigest()[:16]}"
    if not stamp.exists():
        print(f"Installing into {folder.name}. The first time takes a few minutes.", flush=True)
        venv.create(folder, with_pip=True, symlinks=os.name != "nt")
        lock = folder / "constraints.txt"
        lock.write_text(pins)
        by_group = tomllib.loads(PROJECT.read_text())["dependency-groups"]
        tools = [tool for group in groups.split() for tool in by_group[group]]
        # Python compiles the modules that it imports, which are far fewer than pip would.
        pip = [python, "-m", "pip", "install", "--quiet", "--no-compile", "--constraint", lock]
        install = [*pip, "--editable", f".[{extras}]", *tools]
        if subprocess.run(install, cwd=ROOT).returncode:
            sys.exit("The installation failed: see pip's message above.")
        stamp.touch()
    return python


def program(python: Path, command: str) -> list[Path | str]:
    """A command is either arguments for Python, or a script that was installed beside it."""
    first, *rest = command.split()
    if first == "-m" or first.endswith(".py"):
        return [python, first, *rest]
    return [python.with_name(first), *rest]


def python_for_gpu(extras: str) -> Path:
    """This very Python if it has the packages, as a GPU machine's often does. It then runs the checkout."""
    if all(importlib.util.find_spec(module) for module in ("torch", "numba_cuda", "pettingzoo")):
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        return Path(sys.executable)
    if not shutil.which("nvidia-smi") or subprocess.run(["nvidia-smi", "-L"], capture_output=True).returncode:
        print("There is no NVIDIA GPU here, so nothing was checked.", file=sys.stderr)
        sys.exit(2)
    return prepared_python("gpu", extras, "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("more", nargs=argparse.REMAINDER, help="arguments for the task")
    arguments = parser.parse_args()
    extras, groups, commands = TASKS[arguments.task]
    if "--all" in arguments.more:
        extras += ",cuda"  # the slow tests compile every kernel for a GPU
        groups += " slow"
    if arguments.task == "gpu":
        python = python_for_gpu(extras)
    else:
        python = prepared_python(arguments.task, extras, groups)
    for command in commands:
        more = arguments.more if command == commands[-1] else []
        if status := subprocess.run([*program(python, command), *more], cwd=ROOT).returncode:
            sys.exit(status)


if __name__ == "__main__":
    main()
