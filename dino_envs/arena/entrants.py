"""Agents as a tournament holds them: named, fingerprinted, and ready to be shipped to a worker."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dino_envs.agents.base import Contexts, act_function
from dino_envs.agents.names import AgentName, build_agent, parse_name
from dino_envs.common.errors import UserError, brief
from dino_envs.engine.game import Game
from dino_envs.envs.batch import Batch


@dataclass(frozen=True)
class Method:
    """One entry in the standings for several training seeds. Its interval resamples the seeds too."""

    name: str
    seeds: Sequence[Any]


def parse_method(text: str) -> Method:
    """NAME=AGENT,AGENT,... from the command line."""
    name, _, seeds = text.partition("=")
    if not name or not seeds:
        raise UserError(f"--method takes NAME=AGENT,AGENT,..., not {brief(text)}")
    return Method(name, seeds.split(","))


@dataclass
class Entrant:
    label: str  # as typed
    name: AgentName | None = None
    live: Any = None
    digest: str | None = None
    policy: bytes | None = None  # the file's content, since workers may share no disk

    @property
    def identity(self) -> str:
        """The versioned name, where there is one. A policy goes by its digest, not by where it lay."""
        if self.name and self.name.kind == "policy":
            return str(replace(self.name, target=f"policy-{str(self.digest)[:12]}"))
        return str(self.name) if self.name else str(getattr(self.live, "name", self.label))

    def build(self, game: Game, seed: int) -> Any:
        if self.name is None:
            return self.live
        if self.policy is None:
            return build_agent(self.name, game, seed)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / Path(self.name.target).name
            path.write_bytes(self.policy)
            return build_agent(replace(self.name, target=str(path)), game, seed)


def enter(agent: Any, game: Game, label: str | None = None) -> Entrant:
    """Check a name or a live agent against the game."""
    if not isinstance(agent, str | os.PathLike):
        act_function(agent)
        own = getattr(agent, "game", None)
        if isinstance(own, Game) and (own.id, own.observation_shape) != (game.id, game.observation_shape):
            raise UserError(f"{agent!r} was made for {own.id} with {own.options}, and does not fit this game")
        own_name = getattr(agent, "name", None)
        return Entrant(label or (own_name if isinstance(own_name, str) else type(agent).__name__), live=agent)
    name = parse_name(agent)
    built = build_agent(name, game, 0)
    if name.kind != "factory":  # compile once here, not in every worker, and not on the clock
        t = Batch(game, 1).reset(0)
        built.act(t.observation, t.action_mask, Contexts(1, game.players).next(t.player, t.episode))
    policy = Path(name.target).read_bytes() if name.kind == "policy" else None
    return Entrant(label or os.fspath(agent), name, digest=name.digest(game), policy=policy)


def enter_all(agents: Any, game: Game) -> tuple[list[Entrant], list[tuple[str, list[int]]]]:
    """The entrants, and the entries of the standings: each a label with the indices of its entrants."""
    labelled: list[tuple[str | None, Any]]
    if isinstance(agents, Mapping):
        labelled = [(str(label), agent) for label, agent in agents.items()]
    elif isinstance(agents, list | tuple):
        labelled = [(None, agent) for agent in agents]
    else:
        raise UserError(f"agents must be a list, or a dict of them by label, not {brief(agents)}")
    entrants: list[Entrant] = []
    entries = []
    for label, agent in labelled:
        if isinstance(agent, Method):
            if not isinstance(agent.seeds, list | tuple) or not agent.seeds:
                raise UserError(f"the method {brief(agent.name)} needs a list of agents, one for each seed")
            members, label = [enter(seed, game) for seed in agent.seeds], label or agent.name
        else:
            members = [enter(agent, game, label)]
        entries.append((label or members[0].label, list(range(len(entrants), len(entrants) + len(members)))))
        entrants += members
    return entrants, entries
