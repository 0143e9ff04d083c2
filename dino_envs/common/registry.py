"""Parts by versioned name. Our own, other packages' entry points and calls of `register` fill it alike."""

import functools
import importlib.metadata
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn

from dino_envs.common.errors import UserError, brief, suggestion
from dino_envs.common.imports import check_may_import, imported, is_reference, reference_to

Loader = Callable[[], Any]
_NAME = re.compile(r"[a-z][a-z0-9_-]*")


def versioned(name: str) -> str:
    """A name without a version means -v0, always, so that nobody's numbers change under them."""
    text = name.strip().lower()
    return text if re.search(r"-v\d+$", text) else f"{text}-v0"


def short(name: str) -> str:
    return name.removesuffix("-v0")


class Registry(Mapping[str, Any]):
    """The parts of one kind. Each is imported when it is first asked for."""

    def __init__(self, kind: str, group: str, shown: Callable[[str], str] = short) -> None:
        self.kind = kind
        self.group = group  # of entry points
        self._shown = shown  # how files and messages write a name
        self._loaders: dict[str, Loader] = {}
        self._built_in: set[str] = set()
        self._listeners: list[Callable[[str], None]] = []
        self.registered: dict[str, Any] = {}  # while running, so a worker has to be told about them

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._loaders))

    def __len__(self) -> int:
        return len(self._loaders)

    def __contains__(self, name: object) -> bool:
        return name in self._loaders

    def __getitem__(self, name: str) -> Any:
        return self._loaders[name]()

    def add(self, name: str, loader: Loader) -> None:
        is_new = name not in self._loaders
        self._loaders[name] = functools.cache(loader)
        if is_new:
            for listener in self._listeners:
                listener(name)

    def add_built_in(self, references: Mapping[str, str]) -> None:
        for name, reference in references.items():
            self.add(name, functools.partial(imported, reference))
        self._built_in |= references.keys()

    def is_built_in(self, name: str) -> bool:
        return name in self._built_in

    def register(self, name: Any, part: Any) -> None:
        """Registering a name again replaces its part, as a notebook needs."""
        name = self.free_name(name)
        self.registered[name] = part
        self.add(name, lambda: part)

    def free_name(self, name: Any) -> str:
        """Return `name` with its version, or refuse it if a user's part may not take it."""
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise UserError(f"{self.kind} names must be in lower case, like 'my-idea-v0', not {brief(name)}")
        if self.is_built_in(versioned(name)):
            raise UserError(f"{versioned(name)} is built in. Choose another name.")
        return versioned(name)

    def for_each(self, listener: Callable[[str], None]) -> None:
        """Call `listener` with every name, now and when one is added."""
        self._listeners.append(listener)
        for name in self:
            listener(name)

    def canonical(self, name: Any) -> str:
        """The full name of a known part."""
        full = versioned(str(name))
        if full not in self:
            offer = suggestion(name, map(self._shown, self))
            raise UserError(
                f"unknown {self.kind} {brief(name)}. {offer} "
                "If it is registered in a module of your own, load that module with --import."
            )
        return full

    def name_of(self, part: Any) -> str:
        """What a file calls `part`, which is a name, module:Name, or the class itself."""
        if isinstance(part, str):
            if is_reference(part.strip()):
                return part.strip()
            return self._shown(self.canonical(part))
        if not isinstance(part, type):
            raise UserError(f"{self.kind} should be a name, module:Name or a class, not {brief(part)}")
        is_ours = part.__module__.startswith("dino_envs.")
        candidates = self._built_in if is_ours else self.registered  # so that no other package is imported
        for name in candidates:
            if self[name] is part:
                return self._shown(name)
        return reference_to(part)

    def find(self, name: str) -> Any:
        """The part behind a registered name or module:Name."""
        if not is_reference(name):
            return self[self.canonical(name)]
        check_may_import(name)
        return imported(name)


GAMES = Registry("environment", "dino_envs.games", shown=str)
AGENTS = Registry("agent", "dino_envs.agents")
NETWORKS = Registry("network", "dino_envs.networks")
ALGORITHMS = Registry("algorithm", "dino_envs.algorithms")
TRACKS = Registry("track", "dino_envs.tracks", shown=str)
REGISTRIES = (GAMES, AGENTS, NETWORKS, ALGORITHMS, TRACKS)


def refuse(message: str) -> NoReturn:
    """The loader of a part that is known but cannot be had."""
    raise UserError(message)


def add_entry_points() -> None:
    """Note what installed packages offer. None is imported, and a faulty one harms only its own names."""
    everything = importlib.metadata.entry_points()
    for registry in REGISTRIES:
        offers: dict[str, set[str]] = {}
        for point in everything.select(group=registry.group):
            try:
                offers.setdefault(registry.free_name(point.name), set()).add(point.value)
            except UserError as error:
                warnings.warn(f"The entry point {point.value} is left out: {error}", stacklevel=1)
        for name, references in offers.items():
            if len(references) == 1:
                registry.add(name, functools.partial(imported, *references))
            else:
                clash = f"several packages offer {name}: {', '.join(sorted(references))}. Keep one."
                registry.add(name, functools.partial(refuse, clash))
