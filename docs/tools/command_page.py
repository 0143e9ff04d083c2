"""The command reference, from the same definitions as --help."""

from collections.abc import Iterator
from typing import Any

import typer
from docstrings import one_line, table

from dino_envs.cli import app

INTRODUCTION = """# Command reference

`dino-envs COMMAND --help` prints the same text. `python -m dino_envs` is another way to run the command.
A number may be written as `1e6` or `1_000_000`. Bad input prints one message and exits with status 2.

Every command also takes these options:"""
SHARED = ("imports", "allow_imports")


def _row(parameter: Any) -> list[str]:
    is_option = parameter.opts[0].startswith("-")
    value = "" if getattr(parameter, "is_flag", False) else parameter.metavar or parameter.name.upper()
    flags = ", ".join(parameter.opts + parameter.secondary_opts) if is_option else ""
    meaning = one_line(parameter.help or "")
    if getattr(parameter, "multiple", False) and "repeat" not in meaning:
        meaning += " Can be repeated."
    default = parameter.default
    if parameter.secondary_opts and default is not None:
        default = (parameter.opts if default else parameter.secondary_opts)[0]
    shown_default = "" if default is None or default is False else f"`{default}`"
    return [f"`{f'{flags} {value}'.strip()}`", "required" if parameter.required else shown_default, meaning]


def _table(parameters: list[Any]) -> str:
    return table(["Argument", "Default", "Meaning"], [_row(parameter) for parameter in parameters])


def _blocks() -> Iterator[str]:
    commands = typer.main.get_command(app).commands
    yield INTRODUCTION
    yield _table([each for each in commands["list"].params if each.name in SHARED])
    for name, command in commands.items():
        own = [each for each in command.params if each.name not in SHARED and not each.hidden]
        yield f"## `dino-envs {name}`"
        yield command.help
        if own:
            yield _table(own)


def command_page() -> str:
    return "\n\n".join(_blocks()) + "\n"
