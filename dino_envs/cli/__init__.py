"""The dino-envs command. Commands import what they need when they run, so that help comes at once."""

import functools
import inspect
import io
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer

from dino_envs.cli import learning, listing, rating, watching
from dino_envs.cli.arguments import AllowImports, Imports
from dino_envs.common.errors import UserError
from dino_envs.common.imports import import_parts, imports_allowed
from dino_envs.common.own_process import keep_freed_memory, limit_spinning
from dino_envs.common.terminal import say
from dino_envs.version import __version__

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        say(f"dino-envs {__version__}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Two dinosaur board games for reinforcement learning: train, rank, watch and play."""


_SHARED_OPTIONS = (
    inspect.Parameter("imports", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Imports),
    inspect.Parameter(
        "allow_imports", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=AllowImports
    ),
)


def _as_command(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command, so that it takes --import and --allow-imports and reports errors in one message."""

    @functools.wraps(command)
    def run(imports: list[str] | None, allow_imports: bool, **arguments: Any) -> None:
        try:
            for module in imports or ():
                import_parts(module)
            with imports_allowed(allow_imports):
                command(**arguments)
        except UserError as error:
            say(f"Error: {error}", stderr=True)
            raise typer.Exit(2) from None
        except KeyboardInterrupt as interrupt:
            say(f"Interrupted. {interrupt}".strip(), stderr=True)
            raise typer.Exit(130) from None

    # Typer reads a command's options from its signature and its annotations.
    signature = inspect.signature(command)
    parameters = [*signature.parameters.values(), *_SHARED_OPTIONS]
    vars(run)["__signature__"] = signature.replace(parameters=parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


_COMMANDS: dict[str, Callable[..., None]] = {
    "train": learning.train,
    "benchmark": learning.benchmark,
    "tournament": rating.tournament,
    "evaluate": rating.evaluate,
    "leaderboard": rating.leaderboard,
    "report": learning.report,
    "exploit": learning.exploit,
    "play": watching.play,
    "replay": watching.replay,
    "analyse": watching.analyse,
    "export": rating.export,
    "export-policy": learning.export_policy,
    "list": listing.list_everything,
}
for _name, _command in _COMMANDS.items():
    app.command(_name)(_as_command(_command))


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:  # the process is ours, not that of somebody's program
        keep_freed_memory()
        limit_spinning()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a name that the terminal cannot encode
    # Given no arguments, Typer reads them itself, and on Windows expands * and ~ as other shells do.
    app(arguments, prog_name="dino-envs")
