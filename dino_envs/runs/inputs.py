"""How a run was asked for, and whether the configs and policies that it named have changed since."""

import hashlib
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dino_envs.runs.config_paths import file_behind, located, names_in
from dino_envs.runs.folder import RunFacts, RunFolder, relative_path
from dino_envs.runs.overrides import Overrides
from dino_envs.runs.stages import Draft, start_name


@dataclass(frozen=True)
class Request:
    """How a run was asked for, which its written-out config no longer shows."""

    overrides: Overrides
    start_from: str | None = None
    stage_files: tuple[str, ...] = ()

    @classmethod
    def of(cls, data: dict[str, Any], overrides: Overrides, drafts: list[Draft]) -> "Request":
        start = data.get("start_from")
        files = tuple(str(draft.file) for draft in drafts if draft.file)
        return cls(overrides, start if isinstance(start, str) else None, files)


def _digest_of(name: str, env: Any) -> str | None:
    file = file_behind(name, env)
    try:
        return hashlib.sha256(file.read_bytes()).hexdigest() if file else None
    except OSError:
        return None


def facts_for(folder: RunFolder, config: dict[str, Any], request: Request) -> RunFacts:
    """What run.json is to say. A resumed run keeps what it said at the start, but for the overrides."""
    facts = folder.read_facts()
    updates: dict[str, Any] = {"overrides": request.overrides}
    if facts.working_directory is None:
        updates["working_directory"] = relative_path(Path.cwd(), folder.path)
    if folder.config.exists():
        updates["start_from"] = start_name(folder)
    else:
        updates["start_from"] = request.start_from
        digests = {
            name: _digest_of(name, config["env"]) for name in [*names_in(config), *request.stage_files]
        }
        updates["inputs"] = {name: digest for name, digest in digests.items() if digest}
    return facts.model_copy(update=updates)


def changed_inputs(folder: RunFolder, env: Any) -> list[str]:
    """Those that are still there, but hold something else than when the run began."""
    changed = []
    for name, digest in folder.read_facts().inputs.items():
        if _digest_of(located(name, folder.path_bases(), env), env) not in (None, digest):
            changed.append(name)
    return changed


def warn_of_changed_inputs(folder: RunFolder, env: Any) -> None:
    for name in changed_inputs(folder, env):
        message = f"{name} has changed since {folder.path} began."
        if name.lower().endswith((".yaml", ".yml")):
            message += f" The stages in {folder.config} are used instead."
        warnings.warn(message, stacklevel=1)
