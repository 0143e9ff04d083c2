"""The command that lists what there is."""

import inspect
from collections.abc import Callable

from dino_envs.common.errors import UserError, is_installed
from dino_envs.common.registry import AGENTS, ALGORITHMS, GAMES, NETWORKS, TRACKS, Registry, short, versioned
from dino_envs.common.shipped import opening_comment, shipped_configs
from dino_envs.common.terminal import print_table

_OTHER_AGENTS = [
    ("PATH", "A run folder, RUN@STEP, a saved policy or a MaskablePPO .zip. PATH:N adds N simulations."),
    ("package.module:factory", "Your own agent, made by that function or class."),
]


def _rows(
    registry: Registry, describe: Callable[[str], str], shown: Callable[[str], str] = short
) -> list[tuple[str, str]]:
    """Each part's name and description. A part that fails to load says so in its row, and hides no other."""
    rows = []
    for name in registry:
        try:
            rows.append((shown(name), describe(name)))
        except UserError as error:
            rows.append((shown(name), f"Not usable: {error}"))
    return rows


def _summaries(registry: Registry) -> list[tuple[str, str]]:
    """Each part's name, and the first line of its docstring."""

    def summary(name: str) -> str:
        docstring = inspect.getdoc(registry[name]) or ""
        return docstring.partition("\n")[0]

    return _rows(registry, summary)


def _describe_game(env_id: str) -> str:
    from dino_envs.engine.game import Game

    game = Game(env_id)
    assignments = []
    for key, value in game.options.items():  # as --option takes them
        typed = str(value).lower().replace(" ", "")
        assignments.append(f"{key}={typed}")
    description = " ".join(assignments)
    if game.spec.scripts:
        description += f"; its own agents: {', '.join(map(short, game.spec.scripts))}"
    return description


def _describe_track(name: str) -> str:
    from dino_envs.leaderboard.tracks import find_track

    track = find_track(name)
    tables = "at mixed tables of" if track.mixed else "against each of"
    return f"{track.episodes:,} {tables} {' '.join(track.opponents)}"


def _configs() -> list[tuple[str, str]]:
    """Return the name and first comment of each config to start from."""
    to_start_from = {
        name: path for name, path in shipped_configs().items() if path.parent.name != "reproduce"
    }
    return [(name, opening_comment(path)[0]) for name, path in to_start_from.items()]


def list_everything() -> None:
    """List the environments, agents, networks, algorithms, configs, suites and tracks."""
    from dino_envs.agents.name_syntax import CHAMPION
    from dino_envs.benchmarking.suites import SUITES
    from dino_envs.leaderboard.tracks import is_saturated

    print_table("Environments", ["id", "default options"], _rows(GAMES, _describe_game, shown=str), names=2)
    agents = [(versioned(name) if name == CHAMPION else name, plays) for name, plays in _summaries(AGENTS)]
    agents.append((CHAMPION, "The game's newest champion."))
    print_table("Agents", ["name", "plays"], agents + _OTHER_AGENTS, names=2)
    for title, registry in (("Networks", NETWORKS), ("Algorithms", ALGORITHMS)):
        if is_installed("torch"):
            rows = _summaries(registry)
        else:
            rows = [(short(name), "Needs the train extra.") for name in registry]
        print_table(title, ["name", "is"], rows, names=2)
    print_table("Configs", ["name", "trains"], _configs(), names=2)
    print_table("Suites", ["id", "is"], [(each.id, each.purpose) for each in SUITES.values()], names=2)
    for_tuning = [task.track for task in SUITES["core-tuning-v0"].tasks]
    tracks = _rows(TRACKS, _describe_track, shown=str)
    tracks = [row for row in tracks if not is_saturated(row[0]) and row[0] not in for_tuning]
    print_table("Tracks", ["id", "episodes"], tracks, names=2)
