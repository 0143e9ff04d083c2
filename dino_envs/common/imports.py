"""Import users' code, named as module:Name. A name that comes from a file needs permission.

A command or public function gives that once, from its `allow_imports`. Whatever reads a name from a file then
calls `check_may_import`, and nothing in between has to pass the permission on.
"""

import contextlib
import contextvars
import functools
import hashlib
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

from dino_envs.common.errors import UserError, brief, described, flag
from dino_envs.common.files import as_path

# What no import can find again: objects that were handed to us, and those of a script or a notebook.
# Workers get a copy.
known_objects: dict[str, Any] = {}


def is_reference(text: str) -> bool:
    """Whether it has the form package.module:Name."""
    module, _, name = text.partition(":")
    return all(part.isidentifier() for part in (*module.split("."), *name.split(".")))


def _search_working_directory() -> None:
    if "" not in sys.path and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # a console script does not look there by itself


@contextlib.contextmanager
def _importing(what: object) -> Iterator[None]:
    importlib.invalidate_caches()  # the file may be newer than Python's listing of its folder
    try:
        yield
    except (Exception, SystemExit) as error:
        raise UserError(f"cannot import {what}: {described(error)}") from error


def import_module(name: str) -> ModuleType:
    if not name.startswith("dino_envs."):  # our own parts must not make the files here importable
        _search_working_directory()
    with _importing(name):
        return importlib.import_module(name)


def _is_module_of(name: str, file: Path) -> bool:
    """Whether importing `name` gives this very file. Nothing is imported to find out."""
    if "." in name:
        return False
    if name in sys.modules:
        origin = getattr(sys.modules[name], "__file__", None)
    else:
        spec = importlib.util.find_spec(name)
        origin = spec.origin if spec else None
    return origin is not None and Path(origin).resolve() == file.resolve()


def _hidden_file(module: str) -> Path | None:
    """A file in the working directory that has the module's name, but that Python finds another for."""
    file = Path(f"{module}.py")
    return file if module.isidentifier() and file.is_file() and not _is_module_of(module, file) else None


def _import_file(file: Path) -> None:
    """Import a file under its own name, so that STEM:Name finds it, or a new one if that is taken."""
    if not file.is_file():
        raise UserError(f"cannot import {file}: there is no such file")
    _search_working_directory()
    with _importing(file):
        folder = str(file.absolute().parent.resolve())
        if folder not in sys.path:
            sys.path.append(folder)  # for the file's own imports, and for workers
        if _is_module_of(file.stem, file):
            importlib.import_module(file.stem)
        else:
            _run_under_new_name(file.resolve())


def _run_under_new_name(file: Path) -> None:
    import cloudpickle

    name = f"imported_file_{hashlib.sha256(bytes(file)).hexdigest()[:12]}"
    if name in sys.modules:
        return
    spec = importlib.util.spec_from_file_location(name, file, loader=SourceFileLoader(name, str(file)))
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    cloudpickle.register_pickle_by_value(module)  # no worker could import it by this name


def import_parts(name: str) -> None:
    """Run a module for what it registers. `name` is the module's name, or the path of its file."""
    if name.lower().endswith(".py"):
        _import_file(as_path(name))
        return
    if "/" in name or "\\" in name:
        raise UserError(f"cannot import {name}: give a module's name, or the path of a .py file")
    import_module(name)
    if hidden := _hidden_file(name):
        raise UserError(
            f"the name {name} belongs to another module, which hides your {hidden}: use --import {hidden}"
        )


def imported(reference: str) -> Any:
    """The object that `module:Name` names."""
    module, _, name = reference.partition(":")
    # A notebook may have defined the name anew since it was last used.
    is_redefinable = module == "__main__" and hasattr(sys.modules[module], name.partition(".")[0])
    if reference in known_objects and not is_redefinable:
        return known_objects[reference]
    found: Any = import_module(module)
    for part in name.split("."):
        if not hasattr(found, part):
            hidden = _hidden_file(module)
            mend = f". Another module has the name of your {hidden}: rename your file." if hidden else ""
            raise UserError(f"{module} has no {name}{mend}")
        found = getattr(found, part)
    if module == "__main__":
        known_objects[reference] = found
    return found


def reference_to(part: Any) -> str:
    """A name for a class or function that the user has handed over, under which `imported` finds it."""
    reference = f"{part.__module__}:{part.__qualname__.replace('<locals>.', '')}"
    if not is_reference(reference):
        raise UserError(f"{brief(part)} has no name by which a saved file could refer to it")
    known_objects[reference] = part
    return reference


@contextlib.contextmanager
def trusting(references: list[str]) -> Iterator[None]:
    """Permit the import of names that the user has typed, on their way through a config."""
    added = {reference: imported(reference) for reference in references if reference not in known_objects}
    known_objects.update(added)
    try:
        yield
    finally:
        for reference in added:
            known_objects.pop(reference, None)


def loaded_class(module: str, name: str) -> Any:
    """Return a class by its module and qualified name, or None. Nothing is imported."""
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found if isinstance(found, type) else None


Function = TypeVar("Function", bound=Callable[..., Any])

_permission = contextvars.ContextVar("allow_imports", default=False)


def may_import() -> bool:
    """What the call in progress was told."""
    return _permission.get()


@contextlib.contextmanager
def imports_allowed(allow_imports: bool) -> Iterator[None]:
    token = _permission.set(flag("allow_imports", allow_imports))
    try:
        yield
    finally:
        _permission.reset(token)


def decides_trust(function: Function) -> Function:
    """Make a public function's `allow_imports` hold for every file that is read during its call.

    Permission is never inherited, so a user's callback that loads a file has to give its own.
    """
    default = inspect.signature(function).parameters["allow_imports"].default

    @functools.wraps(function)
    def with_permission(*arguments: Any, **named: Any) -> Any:
        with imports_allowed(named.get("allow_imports", default)):
            return function(*arguments, **named)

    return cast(Function, with_permission)


def check_may_import(reference: str) -> None:
    """Refuse a module:Name from a file, unless imports are allowed or the user has handed it over."""
    if not may_import() and reference not in known_objects:
        raise UserError(
            f"{reference} would import code. If you trust it, pass --allow-imports, "
            "or allow_imports=True in Python."
        )
