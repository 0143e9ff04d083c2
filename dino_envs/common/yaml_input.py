"""YAML as people type it. Nothing in it is evaluated."""

import itertools
import re
from typing import Any

import yaml

from dino_envs.common.errors import UserError, brief
from dino_envs.common.files import PathLike, read_text

MAX_BYTES = 10**6
MAX_NODES = 20_000  # counting every use of an alias
MAX_DEPTH = 20
_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    """YAML 1.2's scalars: 3e-4 is a number, `no` is a word, 010 is ten, and mcts:10 or 1:30 is text."""

    yaml_implicit_resolvers: dict[Any, Any] = {}


class _Dumper(yaml.SafeDumper):
    """A dumper that also quotes the text that `_Loader` would read as a number."""


_DIGITS = r"[0-9][0-9_]{0,40}"
for _kind, _pattern in [
    ("null", r"~|null|"),
    ("bool", r"true|false"),
    ("int", rf"[-+]?{_DIGITS}"),
    ("float", rf"[-+]?({_DIGITS}(\.[0-9_]*)?|\.{_DIGITS})(e[-+]?[0-9]+)?"),
    ("merge", r"<<"),
]:
    for _side in (_Loader, _Dumper):
        _side.add_implicit_resolver(_TAG + _kind, re.compile(f"(?:{_pattern})$", re.IGNORECASE), None)
_Loader.add_constructor(_TAG + "int", lambda loader, node: int(node.value.replace("_", "")))


def _check_size(text: str, source: str) -> None:
    """Count what the document would expand to, without expanding it."""
    sizes: dict[str, int] = {}  # of what each anchor stands for
    open_nodes: list[
        tuple[str | None, int]
    ] = []  # the anchor of each open collection, and the count before it
    nodes = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((event.anchor, nodes))
            sizes[event.anchor or ""] = MAX_NODES  # an alias inside its own anchor has no end
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = open_nodes.pop()
            sizes[anchor or ""] = nodes - before
        if isinstance(event, yaml.AliasEvent):
            nodes += sizes.get(event.anchor or "", 1)
        else:
            nodes += 1
        if nodes > MAX_NODES:
            raise UserError(f"{source}: with its aliases expanded it holds more than {MAX_NODES:,} values")
        if len(open_nodes) > MAX_DEPTH:
            raise UserError(f"{source}: it is nested more than {MAX_DEPTH} levels deep")


def _check_keys(node: yaml.Node, source: str, path: str = "") -> None:
    """Refuse a key that is given twice. PyYAML would keep the last in silence."""
    if isinstance(node, yaml.SequenceNode):
        for index, item in enumerate(node.value):
            _check_keys(item, source, f"{path}{index}.")
    elif isinstance(node, yaml.MappingNode):
        lines: dict[str, int] = {}
        for key, value in node.value:
            name, line = str(key.value), key.start_mark.line + 1
            if name in lines:
                where = f"on lines {lines[name]} and {line}"
                raise UserError(f"{source}: duplicate key {brief(path + name)}, {where}. Keep one.")
            lines[name] = line
            _check_keys(value, source, f"{path}{name}.")


def _text_of(node: yaml.Node) -> str:
    return node.value if isinstance(node, yaml.ScalarNode) else ""


def _check_commas(node: yaml.Node, source: str) -> None:
    """Refuse 0,001 or 1,000 between brackets, where YAML would take the comma for the end of a value."""
    if isinstance(node, yaml.MappingNode):
        children = [child for pair in node.value for child in pair]
        # As in {gamma: 0,99}: a key of digits that has no value.
        suspects = [key for key, value in node.value if value.value == ""]
    elif isinstance(node, yaml.SequenceNode):
        children = node.value
        suspects = [item for item in children if re.match(r"0\d", _text_of(item))]
    else:
        return
    for before, after in itertools.pairwise(children):
        is_joined = after.start_mark.index == before.end_mark.index + 1
        number = f"{_text_of(before)},{_text_of(after)}"
        if is_joined and re.fullmatch(r"-?\d+,\d+", number) and after in suspects:
            raise UserError(
                f"{source}, line {after.start_mark.line + 1}: {number} would be read as two values. "
                "Write a number with a decimal point, and with no comma."
            )
    for child in children:
        _check_commas(child, source)


def _mend_for(problem: object) -> str:
    if "'\\t'" in str(problem):
        return " Use spaces, not tabs."
    if "'`'" in str(problem):
        return " Leave out the ``` lines around code that was copied."
    return ""


def parse_yaml(text: str, source: str) -> Any:
    # Text pasted from a web page brings no-break spaces, which YAML would make part of a key.
    text = text.replace("\u00a0", " ")
    try:
        _check_size(text, source)
        node = yaml.compose(text, _Loader)
        if node is None:
            return None
        _check_keys(node, source)
        _check_commas(node, source)
        return _Loader("").construct_document(node)
    except UserError:
        raise
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        mend = _mend_for(error.problem)
        raise UserError(f"{source}{line}: not valid YAML: {error.problem}.{mend}") from None
    except (yaml.YAMLError, ValueError, KeyError, AttributeError) as error:  # the rest come from !!tags
        raise UserError(f"{source}: not valid YAML: {' '.join(str(error).split())}") from None


def read_yaml(path: PathLike) -> Any:
    return parse_yaml(read_text(path, MAX_BYTES), str(path))


def dump_yaml(data: Any) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True)


def parse_assignments(assignments: list[str] | None, flag: str) -> dict[str, Any]:
    """KEY=VALUE pairs from the command line."""
    values: dict[str, Any] = {}
    for assignment in assignments or ():
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals or not key:
            raise UserError(f"{flag} takes KEY=VALUE, not {brief(assignment)}")
        if key in values:
            raise UserError(f"{flag} gives {brief(key)} twice. Keep one.")
        if re.fullmatch(r"0,\d", text) and key != "seeds":
            raise UserError(
                f"{flag} {key}: {text} is ambiguous. Write {text.replace(',', '.')}, or [{text}]."
            )
        if re.fullmatch(r"\(?\d(\s*,\s*\d)+\)?", text):  # die=1,1,2,2,0,0
            text = f"[{text.strip('()')}]"
        values[key] = parse_yaml(text, f"{flag} {key}")
    return values
