"""One seat in many games as a Gymnasium vector environment."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from dino_envs.envs.rendering import Renderer, render_metadata
from dino_envs.envs.spaces import action_space
from dino_envs.solo.batch import SoloBatch
from dino_envs.solo.view import ObservationFormat


class SoloVectorEnv(VectorEnv):
    """An ended episode restarts in the same step, with its last observation in `info["final_obs"]`."""

    autoreset_mode = AutoresetMode.SAME_STEP  # TorchRL reads this, and Gymnasium the metadata
    metadata = render_metadata() | {"autoreset_mode": autoreset_mode}

    def __init__(
        self,
        env_id: str,
        num_envs: int = 1,
        render_mode: str | None = None,
        observation_keys: Sequence[str] | None = None,
        **arguments: Any,
    ) -> None:
        self.solo = SoloBatch(env_id, num_envs, **arguments)
        game = self.solo.game
        self._format = ObservationFormat(game, observation_keys)
        self._renderer = Renderer(game, render_mode)
        self.render_mode = self._renderer.mode
        self.num_envs = num_envs
        self.single_observation_space, self.single_action_space = self._format.space, action_space(game)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observations, masks = self.solo.reset(seed, options)
        super().reset(seed=None if seed is None else int(seed))
        return self._format(observations, masks), self._info(masks)

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        step = self.solo.step(actions)
        info = self._info(step.action_mask)
        if len(step.ended):
            ended = step.terminated | step.truncated
            finals = np.full(self.num_envs, None, object)
            no_moves = np.zeros_like(step.action_mask[0])
            formatted = (self._format(final, no_moves) for final in step.final_observation)
            finals[step.ended] = np.fromiter(formatted, object, len(step.ended))
            info |= {"final_obs": finals, "_final_obs": ended, "final_info": {}, "_final_info": ended.copy()}
        return (
            self._format(step.observation, step.action_mask),
            step.reward,
            step.terminated,
            step.truncated,
            info,
        )

    def _info(self, masks: np.ndarray) -> dict[str, Any]:
        everywhere = np.ones((2, self.num_envs), bool)
        return {
            "action_mask": masks,
            "_action_mask": everywhere[0],
            "seat": self.solo.seat.copy(),
            "_seat": everywhere[1],
        }

    def action_masks(self) -> np.ndarray:
        return self.solo.action_mask.copy()

    def render(self) -> tuple[Any, ...]:
        """A frame for each game; in a window, only the first game."""
        states = self.solo.batch.live.states[: 1 if self.render_mode == "human" else None]
        return tuple(self._renderer.render(state) for state in states)

    def close_extras(self, **kwargs: Any) -> None:
        self._renderer.close()
