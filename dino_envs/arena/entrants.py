"""Agents as a tournament holds them: named, fingerprinted, and ready to be shipped to a worker."""

import glob
import hashlib
import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from dino_envs.agents.base import description_of, digest_of_files, files_of, listed_files, runs_only_our_code
from dino_envs.agents.name_syntax import AgentName, split_name, with_version
from dino_envs.agents.names import as_agent, build_agent, fitted_to_board, is_name, parse_name
from dino_envs.arena.episodes import warm_up
from dino_envs.common.errors import UserError, brief, text
from dino_envs.common.files import PathLike, read_bytes
from dino_envs.engine.game import Game
from dino_envs.policies.run_files import sweep_points

MAX_POLICY_BYTES = 2**32


@dataclass(frozen=True)
class Method:
    """Several training seeds of one method, which enter a tournament as a single entry.

    The entry's confidence intervals include the variation between its seeds.

    Attributes:
        name: The entry's name in the standings.
        seeds: A list with one agent for each training seed, as names, paths or agent objects.
    """

    name: str
    seeds: Sequence[Any]


def parse_method(typed: str) -> Method:
    """Read NAME=AGENT,AGENT,... from the command line. No shell expands a wildcard there, so this does."""
    name, _, seeds = typed.partition("=")
    if not name or not seeds:
        raise UserError(f"--method takes NAME=AGENT,AGENT,..., not {brief(typed)}")
    expanded = [sorted(glob.glob(os.path.expanduser(seed))) or [seed] for seed in seeds.split(",")]  # noqa: PTH111, PTH207
    return Method(name, [agent for agents in expanded for agent in agents])


@dataclass
class Entrant:
    label: str  # as typed
    identity: str  # the versioned name, where there is one. A policy goes by its digest, not by where it lay.
    weights_digest: str | None = None
    source_digest: str | None = None  # of a factory's module
    name: AgentName | None = None
    live: Any = None
    policy: bytes | None = None  # the file's content, since workers may share no disk
    listed_digest: str | None = None  # of its `weight_files`, which for a champion are not what plays

    @property
    def digest(self) -> str | None:
        return self.weights_digest or self.source_digest

    def has_digest(self, recorded: str | None) -> bool:
        """Whether a result that recorded this digest may be of this agent.

        Results of 0.1.0 and 0.2.0 give a champion the digest of its file for torch, or none if it was live.
        """
        return recorded is None or recorded in (self.digest, self.listed_digest)

    def build(self, game: Game, seed: int) -> Any:
        if self.name is None:
            return fitted_to_board(self.live, game)
        if self.policy is not None:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder) / Path(self.name.target).name
                path.write_bytes(self.policy)
                return build_agent(replace(self.name, target=str(path)), game, seed)
        agent = build_agent(self.name, game, seed)
        if digest_of_files(files_of(agent)) != self.weights_digest:
            raise UserError(
                f"the weights of {self.label} changed while it played. "
                "Enter a copy of the weights that nothing writes to."
            )
        return agent


def enter(agent: Any, game: Game, label: str | None = None, any_board: bool = False) -> Entrant:
    """Check a name, a `Policy` or a live agent against the game. With `any_board`, ours is made to fit."""
    label = None if label is None else text("an agent's label", label)
    if is_name(agent):
        return _enter_name(parse_name(agent, game), game, label or os.fspath(agent))
    agent = as_agent(fitted_to_board(agent, game) if any_board else agent, game)
    described = description_of(agent, game)
    return Entrant(label or described.label, described.identity, described.digest, live=agent)


def _enter_name(name: AgentName, game: Game, label: str) -> Entrant:
    identity = with_version(name.target, game.id) if name.kind == "mixture" else str(name)
    entrant = Entrant(label, identity, name=name)
    if name.kind == "policy":  # read once, so that a run that is still training cannot swap it
        entrant.policy = read_bytes(name.target, MAX_POLICY_BYTES)
        entrant.weights_digest = hashlib.sha256(entrant.policy).hexdigest()
        entrant.identity = str(replace(name, target=f"policy-{entrant.weights_digest[:12]}"))
    agent = build_agent(name, game, 0)
    if name.kind != "policy":
        entrant.weights_digest = digest_of_files(files_of(agent))
    if name.is_built_in:
        entrant.listed_digest = digest_of_files(listed_files(agent))
    if name.kind == "factory":
        entrant.source_digest = _source_digest(name.target)
    if runs_only_our_code(agent):
        warm_up(agent, game)
    return entrant


def _source_digest(factory: str) -> str | None:
    module = sys.modules.get(factory.partition(":")[0])
    source = getattr(module, "__file__", None)
    return digest_of_files([source]) if source and Path(source).is_file() else None


class Entry(NamedTuple):
    """One row of the standings, as the caller gave it."""

    label: str | None
    agents: list[Any]  # one for each training seed
    is_method: bool


def labelled(agents: Any) -> list[Entry]:
    """The entries for a list of agents, or a dict of them by label."""
    if isinstance(agents, Mapping):
        pairs: list[tuple[Any, Any]] = [(str(label), agent) for label, agent in agents.items()]
    elif isinstance(agents, list | tuple):
        pairs = [(None, agent) for agent in agents]
    else:
        raise UserError(f"agents must be a list, or a dict of them by label, not {brief(agents)}")
    entries = []
    for label, agent in pairs:
        if is_name(agent) and (points := sweep_agents(agent)):
            entries += _sweep_entries(label, points)
        elif isinstance(agent, Method):
            entries.append(_method_entry(label, agent))
        else:
            entries.append(Entry(label, [agent], is_method=False))
    return entries


def sweep_agents(name: PathLike) -> dict[str, list[Any]]:
    """Return a sweep's runs by point, each with any @STEP and settings that follow the sweep's name."""
    if points := sweep_points(name):
        return dict(points)
    typed = os.fspath(name).strip()
    stem = split_name(typed)[0]
    for folder in (stem, stem.rpartition("@")[0]):
        if points := sweep_points(folder):
            rest = typed.removeprefix(folder)
            return {point + rest: [f"{run}{rest}" for run in runs] for point, runs in points.items()}
    return {}


def _sweep_entries(label: str | None, points: Mapping[str, Sequence[Any]]) -> list[Entry]:
    """Return one method for each point of a sweep's grid."""
    entries = []
    for point, runs in points.items():
        if label is None:
            point_label = point
        elif len(points) == 1:
            point_label = label
        else:
            point_label = f"{label} {point}"
        entries.append(Entry(point_label, list(runs), is_method=True))
    return entries


def _method_entry(label: str | None, method: Method) -> Entry:
    if not isinstance(method.seeds, list | tuple) or not method.seeds:
        raise UserError(f"the method {brief(method.name)} needs a list of agents, one for each seed")
    return Entry(label or text("a method's name", method.name), list(method.seeds), is_method=True)


def enter_all(agents: Any, game: Game) -> tuple[list[Entrant], list[tuple[str, list[int]]]]:
    """The entrants, and the entries of the standings: each a label with the indices of its entrants."""
    entrants: list[Entrant] = []
    entries = []
    for entry in labelled(agents):
        member_label = None if entry.is_method else entry.label
        members = [enter(agent, game, member_label) for agent in entry.agents]
        indices = list(range(len(entrants), len(entrants) + len(members)))
        entries.append((entry.label or members[0].label, indices))
        entrants += members
    return entrants, entries
