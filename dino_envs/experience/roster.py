"""Every opponent that can be drawn or is still seated, with its odds and the learner's scores against it."""

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dino_envs.agents.mixtures import plain_agents_in
from dino_envs.agents.name_syntax import as_in_0_3, with_version
from dino_envs.agents.names import as_agent, parse_name
from dino_envs.agents.opponents import cumulative_weights
from dino_envs.agents.scripts import RANDOM
from dino_envs.agents.seat_draws import LEARNER
from dino_envs.common.errors import UserError
from dino_envs.common.imports import imports_allowed
from dino_envs.common.terminal import say
from dino_envs.engine.game import Game
from dino_envs.envs.tensors import Records, Resident
from dino_envs.experience.kernels import ASKED, SELF_PLAY, Opponents
from dino_envs.experience.opponents import (
    AskedOpponent,
    Choice,
    HostOpponent,
    NetworkOpponent,
    Opponent,
    check_opponents_may_import,
    opponent_for,
)
from dino_envs.policies.model import SELF
from dino_envs.policies.policy import Policy


class MissingOpponentError(UserError):
    """Saved games had an agent object as an opponent, and the games that load them lack it."""


class Roster:
    """Every opponent that can be drawn or is still seated.

    `members` is what the seats index. A member that can no longer be drawn has the weight 0.
    """

    def __init__(
        self, games: Sequence[Game], num_envs: int, device: torch.device, allow_imports: bool
    ) -> None:
        self.members: list[Opponent] = []
        self.weights: list[float] = []
        self.script_memory = max(game.layout.memory for game in games)
        self._games, self._num_envs, self._device = games, num_envs, device
        self._allow_imports = allow_imports
        self._past_scores: dict[str, np.ndarray] = {}  # by name: the sum of the shares, and their number
        self._announced: set[str] = set()
        self._numbered = 0  # how many agent objects have been given a name

    def namer(self) -> Callable[[Any], str]:
        """Return a function that names agent objects. A member keeps its name, and no name is used again."""
        names = {id(each.given): each.name for each in self.members if _number_in(each.name) is not None}

        def name_of(agent: Any) -> str:
            if id(agent) not in names:
                names[id(agent)] = f"agent-{self._numbered}"
                self._numbered += 1
            return names[id(agent)]

        return name_of

    def replace(self, mixtures: Sequence[Sequence[Choice]], seats: Tensor) -> None:
        """Give each table its mixture. Whoever holds one of `seats` stays, and `seats` is renumbered."""
        weights: dict[Opponent, float] = {}
        for table, mixture in enumerate(mixtures):
            for choice in mixture:
                member = self._member_for(choice, table, [*self.members, *weights])
                weights[member] = weights.get(member, 0.0) + choice.weight
        for index in seats[seats != LEARNER].unique().tolist():
            weights.setdefault(self.members[index], 0.0)

        members = list(weights)
        new_indexes = [members.index(old) if old in weights else LEARNER for old in self.members]
        renumbering = torch.tensor(
            [*new_indexes, LEARNER], device=seats.device
        )  # LEARNER, -1, reads the last
        seats.copy_(renumbering[seats])
        self._install(members, list(weights.values()))

    def _member_for(self, choice: Choice, table: int, known: Sequence[Opponent]) -> Opponent:
        """Return the member that plays a choice of opponent.

        One that we have keeps its memory. A policy's file is read again, since it may have changed.
        """
        for member in known:
            is_same = (member.name, member.table) == (choice.name, table) and member.given is choice.agent
            if is_same and not (member in self.members and member.fingerprint):
                return member
        return self._new_member(choice, table)

    def _new_member(self, choice: Choice, table: int) -> Opponent:
        if choice.name == SELF:
            return Opponent(SELF, table, None)
        game = self._games[table]
        with imports_allowed(self._allow_imports):
            agent = as_agent(choice.name if choice.agent is None else choice.agent, game)
        parsed = parse_name(choice.name, game) if choice.agent is None else None
        is_a_file = parsed is not None and parsed.kind == "policy"
        policy: Any = plain_agents_in(agent)[0].policy if is_a_file else None
        if self._device.type == "cuda" and isinstance(policy, Policy):
            policy.network.to(self._device)

        member = opponent_for(choice, table, agent, self._num_envs, self.script_memory)
        member.identity = None if parsed is None else with_version(choice.name, game.id)
        if parsed is not None and is_a_file:
            member.fingerprint = str(dataclasses.replace(parsed, target=policy.digest()))
        has_cpu_network = isinstance(member, NetworkOpponent) and member.policy.device.type == "cpu"
        if self._device.type != "cpu" and (isinstance(member, HostOpponent) or has_cpu_network):
            self._announce(choice.name)
        return member

    def _announce(self, name: str) -> None:
        if name not in self._announced:
            self._announced.add(name)
            say(
                f"The opponent {name} does not run on the GPU, so it moves on the host (the CPU).",
                stderr=True,
            )

    def _install(self, members: list[Opponent], weights: list[float]) -> None:
        """Make the kernel's arrays anew."""
        if self.members:
            self._collect_scores()
        self.members, self.weights = members, weights
        self.scripts = tuple(sorted({RANDOM} | {each.script.name for each in members if each.script}))
        self.asked = {index: each for index, each in enumerate(members) if isinstance(each, AskedOpponent)}

        odds = np.zeros((len(self._games), len(members)))
        odds[[each.table for each in members], np.arange(len(members))] = weights
        templates = [each.script.template if each.script else self._games[0].template for each in members]
        self.arrays = Resident(
            Opponents(
                weights=torch.tensor(cumulative_weights(odds), device=self._device),
                kinds=torch.tensor([self._kind(each) for each in members], device=self._device),
                templates=Records.of(np.concatenate(templates).view(templates[0].dtype), self._device),
                memory_bytes=torch.tensor([each.memory_bytes for each in members], device=self._device),
                scores=torch.zeros(
                    (self._num_envs, len(members), 2), dtype=torch.float32, device=self._device
                ),
            )
        )

    def _kind(self, member: Opponent) -> int:
        if member.script is not None:
            return self.scripts.index(member.script.name)
        return ASKED if isinstance(member, AskedOpponent) else SELF_PLAY

    @property
    def is_self_play_alone(self) -> bool:
        return all(member.name == SELF for member in self.members)

    def in_self_play(self) -> "Roster":
        """A roster with no opponents. It names the same scripts, so that its kernel is already compiled."""
        alone = Roster(self._games, self._num_envs, self._device, self._allow_imports)
        tables = range(len(self._games))
        alone._install([Opponent(SELF, table, None) for table in tables], [1.0 for _ in tables])
        alone.scripts = self.scripts
        return alone

    def _collect_scores(self) -> None:
        scores = self.arrays.tensors.scores
        for member, totals in zip(self.members, scores.double().sum(dim=0).cpu().numpy()):
            if totals[1]:
                self._past_scores[member.name] = self._past_scores.get(member.name, 0) + totals
        scores.zero_()

    def take_scores(self) -> dict[str, tuple[float, int]]:
        """Return the learner's summed shares and episodes against each opponent, since the last call."""
        self._collect_scores()
        taken, self._past_scores = self._past_scores, {}
        return {name: (float(total), int(episodes)) for name, (total, episodes) in sorted(taken.items())}

    def state_dict(self, seat_ids: np.ndarray) -> dict[str, Any]:
        members = []
        for member, weight in zip(self.members, self.weights):
            saved = {
                "name": member.name,
                "table": member.table,
                "weight": weight,
                "is_live": member.given is not None,
                "identity": member.identity,
                "fingerprint": member.fingerprint,
            }
            members.append(saved | member.state_dict(seat_ids))
        past_scores = {name: totals.tolist() for name, totals in self._past_scores.items()}
        scores = self.arrays.tensors.scores.clone()
        return {"members": members, "scores": scores, "past_scores": past_scores, "numbered": self._numbered}

    def members_in(self, state: Mapping[str, Any], live: Sequence[Any] | None) -> list[Opponent]:
        """Return the opponent for each saved member, without changing anything.

        `live` has the agent objects of the saved members, in their order. Without it, they go by name.
        """
        unmatched, given = dict(zip(self.members, self.weights)), iter(live or ())
        saved_names = [(saved["name"], saved["table"]) for saved in state["members"]]
        own_names = self._own_names_for([name for name, _ in saved_names])
        members = []
        for saved in state["members"]:
            name, table = saved["name"], saved["table"]
            identity = saved.get("identity") or as_in_0_3(name)
            wanted = {**saved, "name": own_names.get(name, name), "identity": identity}
            alike = [member for member in unmatched if _is_saved_as(member, wanted)]
            as_much_in_use = [member for member in alike if bool(unmatched[member]) == bool(saved["weight"])]
            # One of `named_agents` shares its name with the agent that it replaced.
            is_ambiguous = saved["is_live"] and saved_names.count((name, table)) > 1
            matches = as_much_in_use if is_ambiguous else as_much_in_use or alike
            if saved["is_live"] and (agent := next(given, None)) is not None:
                members.append(self._new_member(Choice(name, agent, 0.0), table))
            elif matches:
                members.append(matches[0])
                del unmatched[matches[0]]
            elif saved["is_live"]:
                raise MissingOpponentError(
                    f"the saved games had an agent object as the opponent {name}, which these games lack. "
                    "Pass load_state_dict the agents that live_opponents() returned when the state was saved."
                )
            else:
                with imports_allowed(self._allow_imports):
                    check_opponents_may_import(identity, self._games[table], {})
                members.append(self._new_member(Choice(identity, None, 0.0), table))
        return members

    def _own_names_for(self, saved_names: Sequence[str]) -> dict[str, str]:
        """Pair numbered agent objects in their order, if new games have numbered the same ones afresh."""
        saved, own = (
            sorted(
                {name for name in names if _number_in(name) is not None},
                key=lambda name: _number_in(name) or 0,
            )
            for names in (saved_names, [member.name for member in self.members])
        )
        return dict(zip(saved, own)) if len(saved) == len(own) else {}

    def load_state_dict(
        self, state: Mapping[str, Any], members: list[Opponent], seat_ids: np.ndarray
    ) -> None:
        """Load a saved roster, whose `members` are what `members_in` gave."""
        weights = [float(saved["weight"]) for saved in state["members"]]
        for table in range(len(self._games)):
            own = [weight for member, weight in zip(members, weights) if member.table == table]
            if not (any(own) and all(0 <= weight < np.inf for weight in own)):
                raise UserError("the saved games are damaged: their opponents' weights are out of range")
        self._install(members, weights)
        for member, saved in zip(members, state["members"]):
            member.load_state_dict(saved, seat_ids)
            if saved["is_live"]:
                member.name = saved["name"]
        numbers = [number for member in members if (number := _number_in(member.name)) is not None]
        self._numbered = max(int(state.get("numbered", 0)), max(numbers, default=-1) + 1)
        self.arrays.tensors.scores.copy_(state["scores"])
        self._past_scores = {name: np.array(totals) for name, totals in state["past_scores"].items()}


def _is_saved_as(member: Opponent, saved: Mapping[str, Any]) -> bool:
    if member.table != saved["table"]:
        return False
    if member.fingerprint is not None and member.fingerprint == saved["fingerprint"]:
        return True
    if saved["is_live"]:
        return member.given is not None and member.name == saved["name"]
    return member.given is None and (member.identity or member.name) == saved["identity"]


def _number_in(name: str) -> int | None:
    """Return the number in a name such as agent-3."""
    numbered = re.fullmatch(r"agent-(\d+)", name)
    return int(numbered[1]) if numbered else None
