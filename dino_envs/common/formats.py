"""Each kind of stored file has a format number of its own, and an upgrade from every older one."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dino_envs.common.errors import UserError, brief
from dino_envs.common.files import PathLike, read_text, write_file
from dino_envs.version import __version__

MAX_JSON_BYTES = 512 * 2**20
Content = dict[str, Any]


@dataclass(frozen=True)
class Format:
    """To change a format, add to `upgrades` the function that turns the last one into the new one."""

    kind: str
    upgrades: tuple[Callable[[Content], Content], ...] = ()

    @property
    def number(self) -> int:
        return len(self.upgrades) + 1

    def stamped(self, **content: Any) -> Content:
        return {"format": self.number, "kind": self.kind, "version": __version__, **content}

    def opened(self, content: Any, source: object) -> Content:
        """What a file of this kind holds, in today's format."""
        if not isinstance(content, dict) or content.get("kind") != self.kind:
            raise UserError(f"{source} is not a dino-envs {self.kind} file")
        found = content.get("format")
        if type(found) is not int or found < 1:
            raise UserError(f"{source} is damaged: its format is {brief(found)}")
        if found > self.number:
            raise UserError(
                f"{source} has format {brief(found)}, and dino-envs {__version__} reads {self.kind} files "
                f"up to format {self.number}. Upgrade dino-envs."
            )
        for upgrade in self.upgrades[found - 1 :]:
            try:
                content = upgrade(content)
            except (KeyError, TypeError, AttributeError) as error:
                raise UserError(
                    f"{source} is damaged: it does not hold to format {found} ({error})"
                ) from None
        return content | {"format": self.number}


def write_json(path: PathLike, content: Any, indent: int | None = 1) -> None:
    write_file(path, json.dumps(content, indent=indent, allow_nan=False) + "\n")


def read_json(path: PathLike, *formats: Format) -> Content:
    """A file of any of these kinds, upgraded."""
    text = read_text(path, MAX_JSON_BYTES)
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is damaged: it is not valid JSON ({error})") from None
    kind = content.get("kind") if isinstance(content, dict) else None
    return next((each for each in formats if each.kind == kind), formats[0]).opened(content, path)
