"""The shipped networks. A released one never changes: a better one is a new version, in its own folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dino_envs.agents.base import Analysis
from dino_envs.agents.contexts import Context, required
from dino_envs.agents.memory import Memory
from dino_envs.agents.name_syntax import newest_champion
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
        """The observations with all that was forgotten filled in, and the notes, brought up to date."""
        assert self._memory is not None and self.game.spec.recall is not None
        notes = self._memory.read(required(context, f"{self.name}, which has to remember here,"))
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
        observations, _ = self._recalled(observations, context)
        return super().appraise(observations, masks, keys, context)


@dataclass(frozen=True)
class Champion:
    """A shipped network. With :N it searches."""

    folder: Path
    takes_notes: bool = False

    def file(self, env_id: str) -> Path:
        return self.folder / f"{env_id}.safetensors"

    def __call__(
        self,
        game: Game,
        seed: int | None,
        simulations: int = 0,
        temperature: float = 0.0,
        device: str = "cpu",
        search: str = "v0",
    ) -> PolicyAgent:
        weights = self.file(game.id)
        if not weights.exists():
            if V1.file(game.id).exists():
                raise UserError(f"{game.id} has no such champion. Its newest is {newest_champion(game.id)}.")
            raise UserError(f"{game.id} has no champion: no trained network ships for this game")
        # On the CPU its exported twin plays, which needs no torch.
        playing = weights.with_suffix(".onnx") if device == "cpu" else weights
        kind = NoteTaker if self.takes_notes and game.layout.memory else PolicyAgent
        policy = saved_policy(playing, game, device)
        agent = kind(policy, seed, simulations, temperature, calibrate=False, search=search)
        agent.weight_files = [weights]
        agent.exported_twins = {weights: playing}
        return agent


V0 = Champion(CHAMPIONS)
V1 = Champion(CHAMPIONS / "v1", takes_notes=True)
V2 = Champion(CHAMPIONS / "v2")
