"""An agent's name is NAME, then :SIMULATIONS if it searches, then :KEY=VALUE for each setting."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from dino_envs.common.errors import brief, whole_number
from dino_envs.common.registry import AGENTS, versioned
from dino_envs.search.mcts import MAX_SIMULATIONS

_SETTING = re.compile(r":\s*(?=[A-Za-z_]\w*\s*=)")
_SIMULATIONS = re.compile(r"(.*):\s*(-?[0-9][0-9_]{0,20})", re.DOTALL)


@dataclass(frozen=True)
class AgentName:
    kind: Literal["registered", "policy", "factory"]
    target: str  # a versioned name, a policy's file, or module:factory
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
    stem, *assignments = _SETTING.split(text)
    counted = _SIMULATIONS.fullmatch(stem.strip())
    if counted is None:
        return stem.strip(), 0, assignments
    count = int(counted[2].replace("_", ""))
    simulations = whole_number(f"the number of simulations in {brief(text)}", count, 1, MAX_SIMULATIONS)
    return counted[1], simulations, assignments


def names_a_built_in(label: str) -> bool:
    return AGENTS.is_built_in(versioned(label.partition(":")[0]))
