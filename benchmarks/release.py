"""Run Python in this checkout or in release 0.3.0, which is the peer for the speed of learning."""

import functools
import io
import subprocess
import sys
import tarfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
VERSION, COMMIT = "0.3.0", "5194395"


@functools.cache
def released() -> Path:
    """Return a folder with the release's files, taken from git. It is kept, and with it the compiled code."""
    folder = CHECKOUT / "build" / f"release-{VERSION}"
    if not folder.exists():
        archive = ["git", "archive", COMMIT, "dino_envs", "configs"]
        files = subprocess.run(archive, cwd=CHECKOUT, stdout=subprocess.PIPE, check=True).stdout
        with tarfile.open(fileobj=io.BytesIO(files)) as tar:
            tar.extractall(folder, filter="data")
    return folder


def python(tree: Path, *arguments: object) -> str:
    """Run Python with `-m` or `-c` in a tree, whose package it then imports, and return what it prints."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=tree, stdout=subprocess.PIPE, text=True, check=True).stdout
