"""One seat in many games as a Gymnasium vector environment."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from dino_envs.common.errors import UserError, brief, one_of
from dino_envs.engine.game import as_array
from dino_envs.envs.rendering import Renderer, render_metadata
from dino_envs.envs.spaces import action_space
from dino_envs.solo.batch import SoloBatch, SoloStep
from dino_envs.solo.view import ObservationFormat, SoloView, check_settable, replayable_seed


def _autoreset_mode(given: Any) -> AutoresetMode:
    modes = {mode.value.lower(): mode for mode in AutoresetMode}
    name = given.value if isinstance(given, AutoresetMode) else given
    return modes[one_of("autoreset_mode", name.replace("_", "") if isinstance(name, str) else name, modes)]


class SoloVectorEnv(SoloView, VectorEnv):
    """One seat in many games as a Gymnasium vector environment.

    By default an ended episode restarts in the same step, with its last observation in `final_obs`.
    """

    autoreset_mode = AutoresetMode.SAME_STEP  # TorchRL reads this, and Gymnasium the metadata
    metadata = render_metadata() | {"autoreset_mode": autoreset_mode}

    def __init__(
        self,
        env_id: str,
        num_envs: int = 1,
        render_mode: str | None = None,
        observation_keys: Sequence[str] | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.SAME_STEP,
        **arguments: Any,
    ) -> None:
        self.solo = SoloBatch(env_id, num_envs, **arguments)
        game = self.solo.game
        self._format = ObservationFormat(game, observation_keys)
        self._renderer = Renderer(game, render_mode)
        self.render_mode = self._renderer.mode
        self.autoreset_mode = _autoreset_mode(autoreset_mode)
        self.metadata = render_metadata(game) | {"autoreset_mode": self.autoreset_mode}
        self.num_envs = self.solo.batch.num_envs
        self.single_observation_space, self.single_action_space = self._format.space, action_space(game)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start new episodes in all games, or with `options={"reset_mask": mask}` in the marked ones."""
        if isinstance(seed, list | tuple) or isinstance(options, list | tuple):
            raise UserError(
                "the games of this vector share one seed and one dict of options: "
                "give no list, just one seed or one dict"
            )
        if isinstance(options, Mapping) and "reset_mask" in options:
            observations, masks = self._reset_some(seed, dict(options))
        else:
            seed = replayable_seed(self, seed)
            observations, masks = self.solo.reset(seed, options)
            super().reset(seed=None if seed is None else int(seed))
        return self._format(observations, masks), self._info(masks)

    def _reset_some(self, seed: int | None, options: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        chosen = as_array("reset_mask", options.pop("reset_mask"))
        if chosen.dtype != bool or chosen.shape != (self.num_envs,):
            raise UserError(f"reset_mask must be Booleans of shape ({self.num_envs},), not {brief(chosen)}")
        if chosen.all():
            return self.solo.reset(seed, options)
        if seed is not None or options:
            raise UserError("with reset_mask the games keep their seed: pass no seed and no other option")
        return self.solo.restart(np.flatnonzero(chosen))

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        if self.autoreset_mode == AutoresetMode.SAME_STEP:
            step = self.solo.step(actions)
            observations, masks, finals = step.observation, step.action_mask, self._final_info(step)
        else:
            waiting = np.flatnonzero(~self.solo.batch.running())
            if len(waiting) and self.autoreset_mode == AutoresetMode.DISABLED:
                raise UserError(
                    f"game {waiting[0]} has ended: restart it with reset(options={{'reset_mask': mask}})"
                )
            step, finals = self.solo.step(actions, restart=False), {}
            observations, masks = self.solo.restart(waiting)
        info = self._info(masks) | finals
        return self._format(observations, masks), step.reward, step.terminated, step.truncated, info

    def _final_info(self, step: SoloStep) -> dict[str, Any]:
        if not len(step.ended):
            return {}
        ended, no_moves = step.terminated | step.truncated, np.zeros_like(step.action_mask)
        finals, seats = np.full(self.num_envs, None, object), np.zeros(self.num_envs, np.int64)
        formatted = (self._format(final, no_moves[0]) for final in step.final_observation)
        finals[step.ended], seats[step.ended] = (
            np.fromiter(formatted, object, len(step.ended)),
            step.final_seat,
        )
        last = {"action_mask": no_moves, "_action_mask": ended.copy(), "seat": seats, "_seat": ended.copy()}
        return {"final_obs": finals, "_final_obs": ended, "final_info": last, "_final_info": ended.copy()}

    def _info(self, masks: np.ndarray) -> dict[str, Any]:
        everywhere = np.ones((2, self.num_envs), bool)
        return {
            "action_mask": masks,
            "_action_mask": everywhere[0],
            "seat": self.solo.seat.copy(),
            "_seat": everywhere[1],
        }

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return (getattr(self, name),) * self.num_envs

    def set_attr(self, name: str, value: Any) -> None:
        check_settable(name)
        self.opponent = value

    def action_masks(self) -> np.ndarray:
        return self.solo.action_mask.copy()

    def render(self) -> tuple[Any, ...]:
        """A frame for each game; in a window, only the first game."""
        states = self.solo.batch.live.states[: 1 if self.render_mode == "human" else None]
        return tuple(self._renderer.render(state) for state in states)

    def close_extras(self, **kwargs: Any) -> None:
        self._renderer.close()
