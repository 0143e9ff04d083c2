"""One seat in many games as a Stable-Baselines3 `VecEnv`."""

import time
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn, tile_images

from dino_envs.common.errors import UserError, whole_number
from dino_envs.envs.rendering import Renderer, draw, render_metadata, require_picture
from dino_envs.envs.spaces import action_space, observation_space
from dino_envs.solo.batch import SoloBatch
from dino_envs.solo.view import SoloView, check_settable


class SoloVecEnv(SoloView, VecEnv):
    def __init__(
        self,
        env_id: str,
        num_envs: int,
        seed: int | None = None,
        render_mode: str | None = None,
        **arguments: Any,
    ) -> None:
        self.solo = SoloBatch(env_id, num_envs, **arguments)
        game = self.solo.game
        self._renderer = Renderer(game, render_mode)
        self.render_mode = self._renderer.mode
        super().__init__(self.solo.batch.num_envs, observation_space(game), action_space(game))
        self.metadata = render_metadata(game)
        self._started = time.monotonic()
        if seed is not None:
            self.seed(whole_number("seed", seed, 0))

    def reset(self) -> np.ndarray:
        if any(repr(options) != repr(self._options[0]) for options in self._options):
            raise UserError("the games of this VecEnv share their options: give set_options one dict")
        observations, _ = self.solo.reset(self._seeds[0], self._options[0] or None)
        self._reset_seeds()
        self._reset_options()
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        step = self.solo.step(self._actions)
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        seconds = time.monotonic() - self._started
        facts = step.ended, step.final_seat, step.final_return, step.final_length, step.truncated[step.ended]
        for final, row, seat, total, length, truncated in zip(
            step.final_observation, *map(np.ndarray.tolist, facts)
        ):
            infos[row] = {
                "episode": {"r": total, "l": length, "t": seconds},
                "terminal_observation": final,
                "TimeLimit.truncated": truncated,
                "seat": seat,
            }
        return step.observation, step.reward, step.terminated | step.truncated, infos

    def action_masks(self) -> np.ndarray:
        return self.solo.action_mask.copy()

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> Any:
        if method_name != "action_masks":
            raise UserError(f"this VecEnv has no separate environments to call {method_name!r} on")
        return (
            self.action_masks() if indices is None else self.action_masks()[list(self._get_indices(indices))]
        )

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name)] * len(list(self._get_indices(indices)))

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if list(self._get_indices(indices)) != list(range(self.num_envs)):
            raise UserError("this VecEnv has no separate environments: leave out indices")
        check_settable(attr_name)
        self.opponent = value

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        # It reports episodes as a Monitor does, which is what SB3's evaluation asks about.
        return [wrapper_class.__name__ == "Monitor"] * len(list(self._get_indices(indices)))

    def get_images(self) -> list[np.ndarray | None]:
        require_picture(self.solo.game)
        return [draw(self.solo.game, state).pixels() for state in self.solo.batch.live.states]

    def render(self, mode: str | None = None) -> Any:
        """Show all games as one picture or one text, or in a window only the first."""
        if mode not in (None, self.render_mode):
            raise UserError(
                f"this VecEnv has render_mode={self.render_mode!r}: make a new one with render_mode={mode!r}"
            )
        states = self.solo.batch.live.states
        if self.render_mode == "rgb_array":
            return tile_images(self.get_images())  # type: ignore[arg-type]
        if self.render_mode == "ansi":
            return "\n\n".join(self._renderer.render(state) for state in states)
        return self._renderer.render(states[0])

    def close(self) -> None:
        self._renderer.close()
