"""Users' code, named as module:Name. A name that comes from a file is imported only with permission."""

import contextlib
import importlib
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from dino_envs.common.errors import UserError, brief, described
from dino_envs.common.files import input_path

# What no import can find again: objects that were handed to us, and those of a script or a notebook.
# Workers get a copy.
at_hand: dict[str, Any] = {}


def is_reference(text: str) -> bool:
    module, _, name = text.partition(":")
    return all(part.isidentifier() for part in (*module.split("."), *name.split(".")))


def import_module(name: str) -> ModuleType:
    if "" not in sys.path and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # a console script does not look there by itself
    importlib.invalidate_caches()  # the file may be newer than Python's listing of its folder
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        raise UserError(f"cannot import {name}: {described(error)}") from error


def import_parts(name: str) -> None:
    """Import a module for what it registers. Its file's path will do as well as its name."""
    if name.endswith(".py"):
        file = input_path(name)
        if not file.is_file():
            raise UserError(f"cannot import {name}: there is no such file")
        sys.path += [] if str(file.resolve().parent) in sys.path else [str(file.resolve().parent)]
        name = file.stem
    import_module(name)


def imported(reference: str) -> Any:
    """The object that `module:Name` names."""
    module, _, name = reference.partition(":")
    is_redefinable = module == "__main__" and hasattr(sys.modules[module], name.partition(".")[0])
    if reference in at_hand and not is_redefinable:
        return at_hand[reference]
    found: Any = import_module(module)
    for part in name.split("."):
        if not hasattr(found, part):
            raise UserError(f"{module} has no {name}")
        found = getattr(found, part)
    if module == "__main__":
        at_hand[reference] = found
    return found


def reference_to(part: Any) -> str:
    """A name for a class or function that the user has handed over, under which `imported` finds it."""
    reference = f"{part.__module__}:{part.__qualname__.replace('<locals>.', '')}"
    if not is_reference(reference):
        raise UserError(f"{brief(part)} has no name by which a saved file could refer to it")
    at_hand[reference] = part
    return reference


@contextlib.contextmanager
def trusting(references: list[str]) -> Iterator[None]:
    """For names that the user has typed, on their way through a config."""
    added = {reference: imported(reference) for reference in references if reference not in at_hand}
    at_hand.update(added)
    try:
        yield
    finally:
        for reference in added:
            at_hand.pop(reference, None)
