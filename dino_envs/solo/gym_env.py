"""One seat as a Gymnasium environment."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from dino_envs.common.errors import UserError
from dino_envs.envs.rendering import Renderer, render_metadata
from dino_envs.envs.spaces import action_space, checked_action
from dino_envs.solo.batch import SoloBatch
from dino_envs.solo.view import ObservationFormat, SoloView, replayable_seed


class ResetNeededError(UserError, gymnasium.error.ResetNeeded):
    pass


class SoloEnv(SoloView, gymnasium.Env):
    """One seat of a game as a Gymnasium environment.

    The mask is in `action_masks()` and in `info["action_mask"]`.
    """

    metadata = render_metadata()

    def __init__(
        self,
        env_id: str,
        render_mode: str | None = None,
        observation_keys: Sequence[str] | None = None,
        **arguments: Any,
    ) -> None:
        self.solo = SoloBatch(env_id, 1, **arguments)
        game = self.solo.game
        self._format = ObservationFormat(game, observation_keys)
        self._renderer = Renderer(game, render_mode)
        self.render_mode = self._renderer.mode
        self.metadata = render_metadata(game)
        self.observation_space, self.action_space = self._format.space, action_space(game)
        self._running = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        seed = replayable_seed(self, seed)
        observations, masks = self.solo.reset(seed, options)
        super().reset(seed=None if seed is None else int(seed))
        self._running = True
        return self._format(observations[0], masks[0]), self._info(masks[0])

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._running:
            raise ResetNeededError("call reset() first: no episode is running")
        step = self.solo.step([checked_action(action, self.solo.game.num_actions)], restart=False)
        terminated, truncated = bool(step.terminated[0]), bool(step.truncated[0])
        self._running = not (terminated or truncated)
        observation, mask = step.observation[0], step.action_mask[0]
        return self._format(observation, mask), float(step.reward[0]), terminated, truncated, self._info(mask)

    def _info(self, mask: np.ndarray) -> dict[str, Any]:
        if self.render_mode == "human":
            self.render()
        return {"action_mask": mask, "seat": int(self.solo.seat[0])}

    def action_masks(self) -> np.ndarray:
        return self.solo.action_mask[0].copy()

    def render(self) -> Any:
        return self._renderer.render(self.solo.batch.live.states[0])

    def close(self) -> None:
        self._renderer.close()
