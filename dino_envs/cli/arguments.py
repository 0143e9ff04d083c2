"""Arguments that several commands share."""

import os
import re
from pathlib import Path
from typing import Annotated, Any

import typer

from dino_envs.common.errors import UserError


def count(text: Any) -> int:
    """A whole number, also written as 1e6 or 1_000_000."""
    try:
        number = int(text) if re.fullmatch(r"[-+]?[\d_]+", str(text)) else float(text)
        if number == int(number):
            return int(number)
    except (ValueError, OverflowError):
        pass
    raise typer.BadParameter(f"{text!r} is not a whole number")


def count_option(help: str, metavar: str = "N") -> Any:
    return typer.Option(parser=count, metavar=metavar, help=help)


Env = Annotated[str, typer.Argument(metavar="ENV", help="The id of the game, such as dominance-v0.")]
Options = Annotated[
    list[str] | None,
    typer.Option(
        "--option", metavar="KEY=VALUE", help="Set an option of the game, such as players=3. Can be repeated."
    ),
]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="Override a config key, such as ppo.epochs=4. Can be repeated."
    ),
]
Seed = Annotated[int, count_option("The random seed of the deals, the dice and the agents.", "S")]
Methods = Annotated[
    list[str] | None,
    typer.Option(
        "--method",
        metavar="NAME=AGENT,AGENT",
        help="Treat these agents as training seeds of one method, and report them as one entry called NAME. "
        "Can be repeated.",
    ),
]
Anchor = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The agent whose rating is fixed at 1,000. The default is greedy."),
]
Jobs = Annotated[int, count_option("The number of processes to run in parallel.", "J")]
Ray = Annotated[bool, typer.Option("--ray", help="Start a local Ray cluster, and run on it.")]
RayAddress = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Run on the Ray cluster at ADDRESS, or with auto on a running one."),
]
Timeout = Annotated[
    float,
    typer.Option(
        metavar="SECONDS",
        help="The time that an agent may take for one batch of moves. A slower agent forfeits.",
    ),
]
Resume = Annotated[bool, typer.Option("--resume", help="Continue from the run's last checkpoint.")]
RunOut = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="The run folder to write. The default is a new folder in runs/."),
]
Imports = Annotated[
    list[str] | None,
    typer.Option(
        "--import",
        metavar="MODULE",
        help="First import a module or a .py file that registers your own games, agents, networks, "
        "algorithms or tracks. Can be repeated.",
    ),
]
AllowImports = Annotated[
    bool,
    typer.Option(
        "--allow-imports",
        help="Allow configs and policy files to import the code that they name as module:Name. "
        "Use this only for files that you trust.",
    ),
]
InWindow = Annotated[
    bool | None,
    typer.Option(
        "--window/--terminal",
        help="Show the game in a window or in the terminal. The default is a window, if one can be opened.",
    ),
]


def cluster(ray: bool, ray_address: str | None) -> str | None:
    """Return the `ray` argument of a function, for the two flags."""
    return ray_address or ("local" if ray else None)


def game_options(assignments: list[str] | None) -> dict[str, Any]:
    from dino_envs.common.yaml_input import parse_assignments

    return parse_assignments(assignments, "--option")


def journal_for(out: Path | None) -> Path | None:
    """Beside the output, or else in the user's cache. Where neither is writable, nothing resumes."""
    from dino_envs.common.files import as_path, check_writable

    if out is not None:
        check_writable(out)
        return as_path(out).absolute().parent / f"{out.name}.partial"
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "dino-envs" / "journals"
        check_writable(folder / "journal")
    except (UserError, RuntimeError, OSError):
        return None
    return folder


def typed_options(context: typer.Context) -> set[str]:
    """Return the names of the command's parameters that the user gave, even with their default values."""
    sources = {name: context.get_parameter_source(name) for name in context.params}
    return {name for name, source in sources.items() if source and source.name == "COMMANDLINE"}
