"""An agent's name is NAME, then :SIMULATIONS if it searches, then :KEY=VALUE for each setting.

A mixture is named by its weights, as in {greedy: 3, expert: 1}.
"""

import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from dino_envs.common.errors import UserError, brief, real_number, whole_number
from dino_envs.common.imports import is_reference
from dino_envs.common.registry import AGENTS, versioned
from dino_envs.common.yaml_input import dump_yaml, parse_yaml
from dino_envs.search.mcts import MAX_SIMULATIONS

CHAMPION = "champion"
_SETTING = re.compile(r":\s*(?=[A-Za-z_]\w*\s*=)")
_SIMULATIONS = re.compile(r"(.*):\s*(-?[0-9][0-9_]{0,20})", re.DOTALL)


@dataclass(frozen=True)
class AgentName:
    kind: Literal["registered", "policy", "factory", "mixture"]
    target: str  # a versioned name, a policy's file, module:factory, or a mixture as text
    simulations: int = 0
    settings: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        parts = [self.target]
        if self.simulations:
            parts.append(str(self.simulations))
        for key, value in sorted(self.settings.items()):
            parts.append(f"{key}={_as_typed(value)}")
        return ":".join(parts)

    @property
    def is_built_in(self) -> bool:
        return self.kind == "registered" and AGENTS.is_built_in(self.target)


def _as_typed(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)


def split_name(text: str) -> tuple[str, int, list[str]]:
    """The stem, the number of simulations or 0, and the KEY=VALUE pairs."""
    if is_mixture_name(text):
        return text.strip(), 0, []
    stem, *assignments = _SETTING.split(text)
    counted = _SIMULATIONS.fullmatch(stem.strip())
    if counted is None:
        return stem.strip(), 0, assignments
    count = int(counted[2].replace("_", ""))
    simulations = whole_number(f"the number of simulations in {brief(text)}", count, 1, MAX_SIMULATIONS)
    return counted[1], simulations, assignments


def names_a_built_in(label: str) -> bool:
    return AGENTS.is_built_in(versioned(label.partition(":")[0]))


def is_mixture_name(text: str) -> bool:
    return text.lstrip().startswith("{") and not os.path.exists(text)  # noqa: PTH110  (Path's can raise)


def mixture_name(weights: Mapping[str, Any]) -> str:
    """Write the weights of named agents as one name."""
    return re.sub(r"\n *", " ", dump_yaml(dict(weights))).strip()


def members_of(mixture: str) -> dict[str, Any]:
    """Read the weights from a mixture's name."""
    weights = parse_yaml(mixture, "the mixture")
    if not isinstance(weights, dict) or not all(isinstance(name, str) for name in weights):
        raise UserError(f"a mixture is written as {{greedy: 3, expert: 1}}, not {brief(mixture)}")
    return weights


def with_each_member(name: str, rename: Callable[[str], str]) -> str:
    """Apply `rename` to an agent's name or, if it is a mixture's, to those of its members."""
    if not is_mixture_name(name):
        return rename(name)
    members = members_of(name)
    changed: dict[str, Any] = {}
    for member, weight in members.items():
        renamed = with_each_member(member, rename)
        if renamed in changed:  # as in {champion-v0: 1, champion: 1}, once that has its version
            weight = sum(real_number("a weight", each, 0) for each in (weight, changed[renamed]))
        changed[renamed] = weight
    return name if changed == members else mixture_name(changed)


def is_bare_champion(name: str) -> bool:
    return name.partition(":")[0].strip().lower() == CHAMPION


def newest_champion(env_id: str) -> str:
    return "champion-v2" if env_id == "dominance-v0" else "champion-v1"


def is_champion_with_search_v1(stem: str) -> bool:
    """Tell the champions that search as policies do from the first two, whose names fix an older search."""
    return stem.lower() in (CHAMPION, "champion-v2")


def with_version(name: str, env_id: str) -> str:
    """Spell out what a name leaves to the release: which champion it is, and which search a policy uses."""
    return _spelt_out(name, newest_champion(env_id), "v1")


def as_in_0_3(name: str) -> str:
    """Spell out what a name meant up to release 0.3.0."""
    return _spelt_out(name, "champion-v0", "v0")


def _spelt_out(name: str, champion: str, search: str) -> str:
    def spelt_out(member: str) -> str:
        try:
            stem, simulations, assignments = split_name(member)
        except UserError:  # whoever makes the agent will say why
            return member
        if is_bare_champion(stem):
            _, colon, rest = member.partition(":")
            member = f"{champion}{colon}{rest}"
        if not simulations or any(each.partition("=")[0].strip() == "search" for each in assignments):
            return member
        is_policy = versioned(stem) not in AGENTS and not is_reference(stem)
        states_search = is_policy or (search == "v1" and is_champion_with_search_v1(stem))
        return f"{member}:search={search}" if states_search else member

    return with_each_member(name, spelt_out)


def stored_label(label: str, identity: str) -> str:
    """Return what to call an agent in a file that has no room for its identity beside its label."""
    return identity if is_bare_champion(label) and identity.startswith(f"{CHAMPION}-") else label
