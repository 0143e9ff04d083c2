"""Agents as a tournament holds them: named, fingerprinted, and ready to be shipped to a worker."""

import hashlib
import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from dino_envs.agents.base import BuiltInAgent
from dino_envs.agents.compiled import script_of
from dino_envs.agents.lineup import Lineup
from dino_envs.agents.mcts import MctsAgent
from dino_envs.agents.names import AgentName, as_agent, build_agent, is_name, parse_name
from dino_envs.agents.policy import PolicyAgent
from dino_envs.agents.text import TextAgent
from dino_envs.common.errors import UserError, brief, text
from dino_envs.common.files import as_path, matching, read_bytes
from dino_envs.common.registry import AGENTS, versioned
from dino_envs.engine.game import Game
from dino_envs.envs.batch import Batch
from dino_envs.policies.onnx_policy import OnnxPolicy
from dino_envs.policies.sweeps import sweep_points

MAX_POLICY_BYTES = 2**32


@dataclass(frozen=True)
class Method:
    """One entry in the standings for several training `seeds`, each an agent. Its interval resamples them."""

    name: str
    seeds: Sequence[Any]


def parse_method(typed: str) -> Method:
    """NAME=AGENT,AGENT,... from the command line, where no shell expands wildcards."""
    name, _, seeds = typed.partition("=")
    if not name or not seeds:
        raise UserError(f"--method takes NAME=AGENT,AGENT,..., not {brief(typed)}")
    return Method(name, [agent for seed in seeds.split(",") for agent in matching(seed)])


@dataclass
class Entrant:
    label: str  # as typed
    identity: str  # the versioned name, where there is one. A policy goes by its digest, not by where it lay.
    weights_digest: str | None = None
    source_digest: str | None = None  # of a factory's module
    name: AgentName | None = None
    live: Any = None
    policy: bytes | None = None  # the file's content, since workers may share no disk

    @property
    def digest(self) -> str | None:
        return self.weights_digest or self.source_digest

    def build(self, game: Game, seed: int) -> Any:
        if self.name is None:
            return _for_board(self.live, game)
        if self.policy is None:
            agent = build_agent(self.name, game, seed)
            if weights_digest(agent) != self.weights_digest:
                raise UserError(f"the weights of {self.label} changed while it played. Play a copy of them.")
            return agent
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / Path(self.name.target).name
            path.write_bytes(self.policy)
            return build_agent(replace(self.name, target=str(path)), game, seed)


def _for_board(agent: Any, game: Game) -> Any:
    """One of our live agents is made again for another board. Any other has to read every board itself."""
    if not isinstance(agent, BuiltInAgent) or agent.game.observation_shape == game.observation_shape:
        return agent
    if type(agent) is TextAgent:
        return agent.for_game(game)
    if type(agent) is PolicyAgent and not names_a_built_in(agent.name):
        return PolicyAgent(agent.policy.for_game(game), 0, agent.simulations, agent.temperature)
    if agent.made_as and _plays_as_named(agent, agent.game):
        return build_agent(agent.made_as, game, 0)
    return as_agent(agent, game)


def _file_digest(path: Any) -> str:
    try:
        with as_path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None


def weights_digest(agent: Any) -> str | None:
    """The SHA-256 of the file that an agent names in `weight_files`, or of several files' digests."""
    named = getattr(agent, "weight_files", None) or ()
    digests = [_file_digest(file) for file in (named if isinstance(named, list | tuple) else [named])]
    if len(digests) > 1:
        return hashlib.sha256("".join(digests).encode()).hexdigest()
    return digests[0] if digests else None


def names_a_built_in(label: str) -> bool:
    return AGENTS.is_built_in(versioned(label.partition(":")[0]))


def _enter_live(agent: Any, game: Game, label: str | None) -> Entrant:
    """Whatever an object calls itself, only one of ours, unchanged and made for this game, is a baseline."""
    is_ours = isinstance(agent, BuiltInAgent) and type(agent).__module__.startswith("dino_envs.")
    own_name = getattr(agent, "name", None)
    if not isinstance(own_name, str) or (
        names_a_built_in(own_name) and (not is_ours or isinstance(agent, TextAgent))
    ):
        own_name = type(agent).__name__
    identity, digest = f"live:{type(agent).__name__}", weights_digest(agent)
    is_champion = (
        is_ours and isinstance(getattr(agent, "policy", None), OnnxPolicy) and names_a_built_in(agent.name)
    )
    if is_ours and isinstance(agent, PolicyAgent) and not is_champion:
        digest = agent.policy.digest()  # it may have been trained since it was loaded
        identity = f"live:policy-{digest[:12]}" + f":{agent.simulations}" * bool(agent.simulations)
    elif is_ours and agent.made_as and _plays_as_named(agent, game):
        identity = agent.made_as
    return Entrant(label or own_name, identity, digest, live=agent)


def _plays_as_named(agent: BuiltInAgent, game: Game) -> bool:
    if vars(agent).keys() & {"act", "choose"}:  # patched
        return False
    if isinstance(agent, PolicyAgent):
        name = parse_name(agent.made_as, game)
        as_made = (name.simulations, name.settings.get("temperature", 0)) == (
            agent.simulations,
            agent.temperature,
        )
        return as_made and repr(agent.game) == repr(game)
    if isinstance(agent, MctsAgent):
        return repr(agent.game) == repr(game) and agent.name == f"mcts-v0:{agent.simulations}"
    return agent.game.layout.memory == game.layout.memory  # a script reads the rest from its observation


def enter(agent: Any, game: Game, label: str | None = None, any_board: bool = False) -> Entrant:
    """Check a name, a `Policy` or a live agent against the game. With `any_board`, ours is made to fit."""
    label = None if label is None else text("an agent's label", label)
    if not is_name(agent):
        agent = _for_board(agent, game) if any_board else agent
        return _enter_live(as_agent(agent, game), game, label)
    name = parse_name(agent, game)
    entrant = Entrant(label or os.fspath(agent), str(name), name=name)
    if name.kind == "policy":  # read once, so that a run that is still training cannot swap it
        entrant.policy = read_bytes(name.target, MAX_POLICY_BYTES)
        entrant.weights_digest = hashlib.sha256(entrant.policy).hexdigest()
        entrant.identity = str(replace(name, target=f"policy-{entrant.weights_digest[:12]}"))
    built = build_agent(name, game, 0)
    entrant.weights_digest = entrant.weights_digest or weights_digest(built)
    if name.kind == "factory":
        source = getattr(sys.modules.get(name.target.partition(":")[0]), "__file__", None)
        entrant.source_digest = _file_digest(source) if source and Path(source).is_file() else None
    if isinstance(built, BuiltInAgent) and not isinstance(built, TextAgent):
        # Compile once here, not in every worker, and not on the clock.
        batch = Batch(game, 1, autoreset=False)
        t = batch.reset(0)
        lineup = Lineup([built], np.zeros((1, game.players), np.int64), 0)
        lineup.play(batch, t, batch.rows) if script_of(built) else lineup.moves(batch.rows, t, batch.rows)
    return entrant


def _within(label: str | None, point: str, points: int) -> str:
    return point if label is None else label if points == 1 else f"{label} {point}"


def labelled(agents: Any) -> list[tuple[str | None, list[Any], bool]]:
    """The entries of the standings: a label if one is given, an agent for each seed, and if it is a method.

    A sweep's folder gives a method for each point of its grid.
    """
    if isinstance(agents, Mapping):
        pairs: list[tuple[Any, Any]] = [(str(label), agent) for label, agent in agents.items()]
    elif isinstance(agents, list | tuple):
        pairs = [(None, agent) for agent in agents]
    else:
        raise UserError(f"agents must be a list, or a dict of them by label, not {brief(agents)}")
    entries: list[tuple[str | None, list[Any], bool]] = []
    for label, agent in pairs:
        if is_name(agent) and (points := sweep_points(agent)):
            entries += [
                (_within(label, name, len(points)), list(runs), True) for name, runs in points.items()
            ]
        elif not isinstance(agent, Method):
            entries.append((label, [agent], False))
        elif isinstance(agent.seeds, list | tuple) and agent.seeds:
            entries.append((label or text("a method's name", agent.name), list(agent.seeds), True))
        else:
            raise UserError(f"the method {brief(agent.name)} needs a list of agents, one for each seed")
    return entries


def enter_all(agents: Any, game: Game) -> tuple[list[Entrant], list[tuple[str, list[int]]]]:
    """The entrants, and the entries of the standings: each a label with the indices of its entrants."""
    entrants: list[Entrant] = []
    entries = []
    for label, seeds, is_method in labelled(agents):
        own_label = None if is_method else label
        members = [enter(seed, game, own_label) for seed in seeds]
        entries.append((label or members[0].label, list(range(len(entrants), len(entrants) + len(members)))))
        entrants += members
    return entrants, entries
