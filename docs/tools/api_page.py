"""The API reference, from the signatures and docstrings of the public names."""

import functools
import inspect
import pkgutil
import re
from collections.abc import Iterator
from typing import Any

from docstrings import Docstring, docstring_of, one_line, table

import dino_envs

INTRODUCTION = """# API reference

Every name in the reference is an attribute of `dino_envs`, unless its entry says that a function returns it.
In the shapes, `N` is the number of rows and `A` is the number of actions. Bad input raises a `UserError`.
A path may be text or a `Path`, and may start with `~`. The [glossary](glossary.md) defines our terms.
"""
# A name with a colon is that of a class which users get from a function, and never import.
SECTIONS = {
    "Environments": """make envs.aec:DinoEnv make_batch envs.batch:Batch envs.batch:Timestep
        envs.tensor_batch:TensorBatch make_vec_env game_ids seat_advantages UserError""",
    "The rules": "game engine.game:Game RUNNING TERMINATED TRUNCATED",
    "Agents": """make_agent Agent agents.base:BuiltInAgent Analysis Context Contexts Memory PolicyAgent
        register_agent""",
    "Runs and policies": "train Callback RunView Policy ValueMeaning features_of register_network",
    "PPO and AlphaZero": "PPO Minibatch Experience Outcome AlphaZero",
    "New algorithms": """Algorithm Setup Opponents Schedule Metrics averaged register_algorithm TrainingGames
        TrainingStep Transitions ReplayBuffer""",
    "Tournaments": """tournament Method Result arena.stats.payoffs:Payoffs arena.replay:Replay load_result
        cross_play exploit report export_games""",
    "The benchmark": "benchmark suite Suite Task SuiteResult",
    "Tracks": "evaluate verify Track register_track",
    "Language models": "TextAgent make_text bridges.text:TextEnv bridges.text:TextBatch read_move",
    "OpenSpiel and JAX": """make_openspiel bridges.openspiel.game:OpenSpielGame
        bridges.openspiel.state:OpenSpielState OpenSpielAgent make_jax bridges.jax.env:JaxEnv JaxState""",
    "New games": """register_game check_game GameSpec Layout state_dtype Options below rule inline_rule
        Symmetries FaceDown FeatureSet Words Notation Canvas __version__""",
}
UNLISTED_BASES = ("MinibatchAlgorithm", "Model")
# A constant or a type alias has no docstring of its own.
VALUES = {
    "RUNNING": "The `status` of a state whose episode is not over.",
    "TERMINATED": "The `status` of a state whose episode has ended by the rules.",
    "TRUNCATED": "The `status` of a state whose episode was cut off by a time limit.",
    "Opponents": "The type of a setting that names opponents: one name, a list of names, or weights by name.",
    "Schedule": "The type of a setting that may change during a run: one number, or a list of numbers.",
    "Metrics": "The type that `Algorithm.iterate` returns: a dict of numbers or scalar tensors, by name.",
    "__version__": "The version of the package, as text.",
}


def _signature(name: str, function: Any) -> str:
    """Without the annotations, since the table of arguments says what each one takes."""
    parameters = inspect.signature(function).parameters.values()
    shown = [each.replace(annotation=each.empty) for each in parameters if each.name not in ("self", "cls")]
    arguments = str(inspect.Signature(shown))
    if len(name + arguments) > 80:
        marks_and_arguments = [str(each) for each in shown]
        keyword_only = [index for index, each in enumerate(shown) if each.kind is each.KEYWORD_ONLY]
        if keyword_only:
            marks_and_arguments.insert(keyword_only[0], "*")
        arguments = "(\n" + "".join(f"    {each},\n" for each in marks_and_arguments) + ")"
    arguments = re.sub(r"<class '(.*?)'>", r"\1", arguments)  # a type as a default
    return f"```py\n{name}{arguments}\n```"


def _body(docstring: Docstring) -> Iterator[str]:
    yield docstring.text
    for heading, column in [("Args", "Argument"), ("Attributes", "Attribute")]:
        if entries := docstring.entries(heading):
            yield table([column, "Meaning"], [[f"`{name}`", text] for name, text in entries.items()])
    if "Returns" in docstring.sections:
        yield f"**Returns:** {one_line(docstring.sections['Returns'])}"
    for error, cause in docstring.entries("Raises").items():
        yield f"**Raises** `{error}`: {cause}"


def public_members(cls: type) -> dict[str, Any]:
    """The methods and properties that the class documents, with those of any base that has no entry."""
    members, own = {}, dict(vars(cls))
    for base in cls.__mro__[1:]:
        if base.__name__ in UNLISTED_BASES:
            own |= {name: member for name, member in vars(base).items() if name not in own}
    for name, member in own.items():
        is_code = inspect.isfunction(member) or isinstance(
            member, property | functools.cached_property | classmethod | staticmethod
        )
        if is_code and (name == "__call__" or not name.startswith("_")):
            text = docstring_of(getattr(cls, name)).text
            if text and not text.startswith("Internal:"):
                members[name] = getattr(cls, name)
    return members


def _class_entry(name: str, cls: type, is_exported: bool) -> Iterator[str]:
    docstring = docstring_of(cls)
    if not is_exported:
        yield "*This class is returned by a function, and is not imported.*"
    elif "Args" in docstring.sections:
        yield _signature(f"dino_envs.{name}", cls.__init__)
    yield from _body(docstring)
    for member_name, member in public_members(cls).items():
        yield f"### `{name}.{member_name}`"
        if callable(member):
            yield _signature(member_name, member)
        yield from _body(docstring_of(member))


def resolved(listed: str) -> Any:
    return pkgutil.resolve_name(f"dino_envs.{listed}") if ":" in listed else getattr(dino_envs, listed)


def _entry(listed: str) -> Iterator[str]:
    name, thing = listed.rpartition(":")[2], resolved(listed)
    yield f"## `{name}`"
    if name in VALUES:
        yield VALUES[name]
    elif inspect.isclass(thing):
        yield from _class_entry(name, thing, is_exported=":" not in listed)
    else:
        yield _signature(f"dino_envs.{name}", thing)
        yield from _body(docstring_of(thing))


def page_of(topic: str) -> str:
    return f"api/{topic.lower().replace(' ', '-')}.md"


def api_pages() -> dict[str, str]:
    """Return a page for each topic, and the page that lists all their names, by their paths in the manual."""
    pages, rows = {}, []
    for topic, names in SECTIONS.items():
        blocks = [f"# {topic}", *(block for listed in names.split() for block in _entry(listed))]
        pages[page_of(topic)] = "\n\n".join(filter(None, blocks)) + "\n"
        shown = [listed.rpartition(":")[2] for listed in names.split()]
        links = [f"[`{name}`]({page_of(topic)}#{name.lower()})" for name in shown]
        rows.append([f"[{topic}]({page_of(topic)})", ", ".join(links)])
    return {"api.md": f"{INTRODUCTION}\n{table(['Topic', 'Names'], rows)}\n", **pages}
