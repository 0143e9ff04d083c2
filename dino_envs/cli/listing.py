"""The command that lists what there is."""

import inspect
from collections.abc import Callable
from typing import Any

from dino_envs.common.errors import UserError, is_installed
from dino_envs.common.registry import AGENTS, ALGORITHMS, GAMES, NETWORKS, TRACKS, Registry, short
from dino_envs.common.terminal import print_table

_OTHER_AGENTS = [
    ("PATH", "A run folder, RUN@STEP, a saved policy, or a MaskablePPO .zip. With :N it searches."),
    ("package.module:factory", "Your own."),
]


def _assignments(options: dict[str, object]) -> str:
    return " ".join(f"{key}={str(value).lower().replace(' ', '')}" for key, value in options.items())


def _rows(
    registry: Registry, describe: Callable[[str], str], shown: Callable[[str], str] = short
) -> list[Any]:
    """A part that fails to load says so in its row, and hides no other."""
    rows = []
    for name in registry:
        try:
            rows.append((shown(name), describe(name)))
        except UserError as error:
            rows.append((shown(name), f"Not usable: {error}"))
    return rows


def _summaries(registry: Registry) -> list[Any]:
    return _rows(registry, lambda name: (inspect.getdoc(registry[name]) or "").partition("\n")[0])


def list_everything() -> None:
    """List the environments, agents, networks, algorithms, configs and tracks."""
    from dino_envs.engine.game import Game
    from dino_envs.leaderboard.tracks import find_track
    from dino_envs.runs.config_files import shipped_configs

    def game(name: str) -> str:
        found = Game(name)
        scripts = ", ".join(map(short, found.spec.scripts))
        return _assignments(found.options) + (f"; its own agents: {scripts}" if scripts else "")

    def track(name: str) -> str:
        found = find_track(name)
        tables = "at mixed tables of" if found.mixed else "against each of"
        return f"{found.episodes:,} {tables} {' '.join(found.opponents)}" + " (saturated)" * bool(
            found.saturated
        )

    configs = [
        (name, path.read_text("utf-8").partition("\n")[0].lstrip("# "))
        for name, path in shipped_configs().items()
    ]
    print_table("Environments", ["id", "default options"], _rows(GAMES, game, str), names=2)
    print_table("Agents", ["name", "plays"], _summaries(AGENTS) + _OTHER_AGENTS, names=2)
    for title, registry in (("Networks", NETWORKS), ("Algorithms", ALGORITHMS)):
        rows = (
            _summaries(registry)
            if is_installed("torch")
            else _rows(registry, lambda _: "Needs the train extra.")
        )
        print_table(title, ["name", "is"], rows, names=2)
    print_table("Configs", ["name", "trains"], configs, names=2)
    print_table("Tracks", ["id", "episodes"], _rows(TRACKS, track, str), names=2)
