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
    """A kind of stored file, with the upgrades from its earlier formats.

    To change a format, add to `upgrades` the function that turns the last one into the new one.
    """

    kind: str
    upgrades: tuple[Callable[[Content], Content], ...] = ()

    @property
    def number(self) -> int:
        return len(self.upgrades) + 1

    def stamped(self, **content: Any) -> Content:
        """The content, with the keys that say what kind of file holds it and what wrote that."""
        return {"format": self.number, "kind": self.kind, "version": __version__, **content}

    def opened(self, content: Any, source: object) -> Content:
        """What a file of this kind holds, in today's format."""
        kind = content.get("kind") if isinstance(content, dict) else None
        if kind != self.kind:
            reason = 'it has no "kind"' if kind is None else f'its "kind" is {brief(kind)}, not {self.kind!r}'
            raise UserError(f"{source} is not a dino-envs {self.kind} file: {reason}")
        found = content.get("format")
        if isinstance(found, float) and found.is_integer():  # some tools write every number with a point
            found = int(found)
        if type(found) is not int or found < 1:
            raise UserError(
                f"{source} is damaged: its format is {brief(found)}, "
                "and should be a whole number from 1, without quotes"
            )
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
                    f"{source} is damaged: its content does not match format {found} ({error})"
                ) from None
        return content | {"format": self.number}


def as_json(content: Any, indent: int | None = 1) -> str:
    return json.dumps(content, indent=indent, allow_nan=False) + "\n"


def write_json(path: PathLike, content: Any, indent: int | None = 1) -> None:
    write_file(path, as_json(content, indent))


def _without_repeats(pairs: list[tuple[str, Any]]) -> Content:
    """Refuse a repeated key, of whose values Python would silently keep the last."""
    content = {}
    for key, value in pairs:
        if key in content:
            raise UserError(f"it gives the key {brief(key)} twice")
        content[key] = value
    return content


def _parsed_json(text: str) -> Any:
    if not text.strip():
        raise UserError("it is empty")
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        from_there = text[error.pos : error.pos + 20].partition("\n")[0]
        if not from_there:
            raise UserError(f"it is not valid JSON, and seems to be cut short ({error})") from None
        raise UserError(
            f"it is not valid JSON at {from_there!r} ({error}). JSON has straight double quotes, "
            "and no comments, code fences or commas after a last item."
        ) from None
    except UserError:
        raise
    except (ValueError, RecursionError) as error:  # a huge number, or endless nesting
        raise UserError(f"it is not valid JSON ({error})") from None


def read_json(path: PathLike, *formats: Format) -> Content:
    """A file of any of these kinds, upgraded."""
    text = read_text(path, MAX_JSON_BYTES)
    try:
        content = _parsed_json(text)
    except UserError as error:
        raise UserError(f"{path} is damaged: {error}") from None
    kind = content.get("kind") if isinstance(content, dict) else None
    for format in formats:
        if format.kind == kind:
            return format.opened(content, path)
    return formats[0].opened(content, path)  # which refuses it, and names the kind that was expected
