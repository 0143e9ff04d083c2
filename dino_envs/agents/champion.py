"""The shipped networks. A released one never changes: a better one is a new version, in its own folder."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from dino_envs.agents.base import Analysis, Context, Memory
from dino_envs.agents.policy import PolicyAgent, saved_policy
from dino_envs.common.errors import UserError
from dino_envs.engine.game import Game
from dino_envs.policies.model import Model

CHAMPIONS = Path(__file__).parent / "champions"


class NoteTaker(PolicyAgent):
    """Where the observation forgets, it keeps notes as `expert` does, and shows them to its network."""

    def __init__(self, policy: Model, *arguments: Any, **settings: Any) -> None:
        super().__init__(policy, *arguments, **settings)
        self._memory = Memory(self.game.layout.memory, np.int8)

    def _recalled(self, observations: np.ndarray, context: Context | None) -> tuple[np.ndarray, np.ndarray]:
        assert self._memory is not None and self.game.spec.recall is not None
        blank = np.zeros((len(observations), self.game.layout.memory), np.int8)
        notes = blank if context is None else self._memory.read(context)
        return self.game.spec.recall(observations, notes), notes

    def choose(
        self, observations: np.ndarray, masks: np.ndarray, keys: np.ndarray, context: Context | None
    ) -> np.ndarray:
        observations, notes = self._recalled(observations, context)
        if context is not None and self._memory is not None:
            self._memory.write(context, notes)
        return super().choose(observations, masks, keys, context)

    def appraise(
        self, observations: np.ndarray, masks: np.ndarray, keys: np.ndarray, context: Context | None
    ) -> Analysis:
        return super().appraise(self._recalled(observations, context)[0], masks, keys, context)


@dataclass(frozen=True)
class Champion:
    """A shipped network. With :N it searches."""

    folder: Path
    takes_notes: bool = False
    # By game, a budget that its file lacks.
    unstated: Mapping[str, dict[str, Any]] = field(default_factory=dict)

    def file(self, env_id: str) -> Path:
        return self.folder / f"{env_id}.safetensors"

    def __call__(
        self,
        game: Game,
        seed: int | None,
        simulations: int = 0,
        temperature: float = 0.0,
        device: str = "cpu",
    ) -> PolicyAgent:
        if not self.file(game.id).exists():
            raise UserError(f"{game.id} has no champion")
        # On the CPU its exported twin plays, which needs no torch.
        file = self.file(game.id).with_suffix(".onnx") if device == "cpu" else self.file(game.id)
        kind = NoteTaker if self.takes_notes and game.layout.memory else PolicyAgent
        agent = kind(saved_policy(file, game, device), seed, simulations, temperature, calibrate=False)
        agent.weight_files, agent.budget = [self.file(game.id)], self.unstated.get(game.id, {})
        return agent


V0 = Champion(
    CHAMPIONS,
    unstated={
        "dominance-v0": {"steps": 3_000_000, "cpu_minutes": 47, "parameters": 139_556},
        "gigantosaurus-v0": {
            "steps": 120_000_000,
            "held_out": False,
            "cpu_minutes": 29,
            "parameters": 166_574,
        },
    },
)
V1 = Champion(CHAMPIONS / "v1", takes_notes=True)
