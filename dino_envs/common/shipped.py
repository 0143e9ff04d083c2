"""The configs that ship with the package."""

import itertools
from pathlib import Path


def shipped_configs() -> dict[str, Path]:
    """Return every shipped config by name: those to start from, and then those in the subfolders."""
    package = Path(__file__).parents[1]
    folder = package / "configs"
    if not folder.is_dir():  # in a clone they lie beside the package
        folder = package.parent / "configs"
    return {path.stem: path for path in [*sorted(folder.glob("*.yaml")), *sorted(folder.glob("*/*.yaml"))]}


def opening_comment(config: Path) -> list[str]:
    """Return the lines of the comment with which a config begins, which say what it trains."""
    lines = config.read_text("utf-8").splitlines()
    return [line.lstrip("# ") for line in itertools.takewhile(lambda line: line.startswith("#"), lines)]
