"""Module paths of earlier releases that have moved since. Older scripts and pickles still name them."""

import importlib
import importlib.abc
import importlib.machinery
import sys
from types import ModuleType
from typing import Any

# Each old module, with those in which its names are now looked for, in order.
_MODULES: dict[str, tuple[str, ...]] = {
    **{name: (f"common.{name}",) for name in ("errors", "schema", "terminal", "threads", "yaml_input")},
    "files": ("common.files", "common.formats"),
    **{f"games.{name}": (f"engine.{name}",) for name in ("chance", "contract", "game", "kernels")},
    **{f"games.{name}": (f"engine.jit.{name}",) for name in ("arrays", "bits", "compiling")},
    "games.engine": ("engine.rules",),
    "games.registry": ("engine.registry", "registration"),
    "games.canvas": ("render.canvas",),
    "envs.window": ("render.window",),
    "envs.tables": ("envs.batch_state",),
    **{
        f"arena.{name}": (f"leaderboard.{name}",)
        for name in ("evaluation", "pages", "tracks", "verification")
    },
    "arena.leaderboard": ("leaderboard.ranking",),
    "algorithms.mixture": ("algorithms.numpy_interface",),
    "solo.table": ("moved.solo",),
    "learn": (),
    **{f"learn.{name}": (f"runs.{name}",) for name in ("curves", "exploit", "metrics")},
    "learn.config_files": ("runs.config_files", "runs.overrides"),
    **{
        f"learn.{name}": ("moved.policies",)
        for name in ("config", "networks", "policy", "policy_agent", "sb3_import")
    },
}
_RENAMED = {"Tables": "BatchState", "wide": "as_int64"}


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        package, _, old = name.partition(".")
        if package != "dino_envs" or old not in _MODULES:
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=not _MODULES[old])

    def exec_module(self, module: ModuleType) -> None:
        def find(name: str) -> Any:
            for home in () if name.startswith("__") else _MODULES[module.__name__.partition(".")[2]]:
                found = vars(importlib.import_module(f"dino_envs.{home}"))
                if _RENAMED.get(name, name) in found:
                    return found[_RENAMED.get(name, name)]
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

        vars(module)["__getattr__"] = find


# First, so that an old module's left-over folder of bytecode is not taken for a package.
sys.meta_path.insert(0, _Finder())
