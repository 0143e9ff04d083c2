"""Any game as a PettingZoo AEC environment."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

from dino_envs.common.errors import UserError, brief, one_of
from dino_envs.engine.chance import seed_key
from dino_envs.engine.contract import TERMINATED
from dino_envs.engine.game import Game
from dino_envs.envs.batch_state import BatchState
from dino_envs.envs.kernels import EPISODE, env_kernels
from dino_envs.envs.rendering import Renderer, render_metadata
from dino_envs.envs.spaces import ILLEGAL_MODES, action_space, box, checked_action, masked_observation_space

_SET_BY_RESET = {"agents", "agent_selection", "rewards", "terminations", "truncations", "infos", "live"}


class DinoEnv(AECEnv):
    """See `dino_envs.make`. It makes the checks of PettingZoo's usual wrappers itself, which is quicker."""

    def __init__(
        self, env_id: str, render_mode: str | None = None, on_illegal: str = "forfeit", **options: Any
    ) -> None:
        self.game = game = Game(env_id, **options).with_fixed_players("an AEC environment")
        self.on_illegal = one_of("on_illegal", on_illegal, ILLEGAL_MODES)
        self._renderer = Renderer(game, render_mode)
        self.render_mode = self._renderer.mode
        self.metadata = {"name": game.id, "is_parallelizable": False, **render_metadata(game)}
        self.possible_agents = [f"player_{seat}" for seat in range(game.players)]
        self.observation_spaces = {agent: masked_observation_space(game) for agent in self.possible_agents}
        self.action_spaces = {agent: action_space(game) for agent in self.possible_agents}
        self.state_space = box(game.state_high)
        self._step_one = env_kernels(game.spec).step_one
        self._paid = np.zeros(game.players)
        self._started = self._running = self._rewards_are_zero = False

    def __getattr__(self, name: str) -> Any:
        hint = ": call reset() first" if name in _SET_BY_RESET else ""
        raise AttributeError(f"the environment has no attribute {name!r}{hint}")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_step_one"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update({"live" if name == "tables" else name: value for name, value in state.items()})
        self._step_one = env_kernels(self.game.spec).step_one

    def observation_space(self, agent: str) -> spaces.Dict:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Discrete:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        """Start episode 0 of `seed`, or without one the next episode of the last seed.

        `options` may hold a "setup", such as {"position": line}. One that could not occur is a `UserError`.
        """
        if seed is None and self._started:
            key, episode = self.live.seed, self.live.rng_state[:, EPISODE] + 1
        else:
            key, episode = seed_key(seed), np.zeros(1, np.int64)
        self.live: BatchState = BatchState.dealt(self.game, key, episode, options)
        self._show()
        self.agents = self.possible_agents.copy()
        self.agent_selection = self._mover = self.agents[self.live.states[0]["player"]]
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = self.rewards.copy()
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = self.terminations.copy()
        self.infos: dict[str, dict[str, Any]] = {agent: {} for agent in self.agents}
        self._started = self._running = self._rewards_are_zero = True
        if self.render_mode == "human":
            self.render()

    def _show(self) -> None:
        shown = self.live.show(np.zeros(1, np.int64))
        self._observation, self._mask = shown.observation[0], shown.action_mask[0]

    def agent_iter(self, max_iter: int = 2**63) -> Iterator[str]:
        self._require_reset()
        return self._turns(max_iter)

    def _turns(self, steps: int) -> Iterator[str]:
        while self.agents and steps > 0:
            steps -= 1
            yield self.agent_selection

    def observe(self, agent: str) -> dict[str, np.ndarray]:
        """The int8 `observation` and `action_mask` (A,) of `agent`. An unknown one is a `UserError`."""
        if self._started and isinstance(agent, str) and agent == self._mover:
            return {"observation": self._observation.copy(), "action_mask": self._mask.copy()}
        self._require_reset()
        if not isinstance(agent, str) or agent not in self.possible_agents:
            raise UserError(f"unknown agent {brief(agent)}. The seats are {', '.join(self.possible_agents)}.")
        observation = np.empty((1, *self.game.observation_shape), np.int8)
        seat = np.array([self.possible_agents.index(agent)], np.int64)
        self.game.compiled.observe(self.live.states, seat, observation)
        return {"observation": observation[0], "action_mask": np.zeros(self.game.num_actions, np.int8)}

    def state(self) -> np.ndarray:
        """The full truth, int8 of `state_space`'s shape, for central critics."""
        self._require_reset()
        return self.game.reveal(self.live.states)[0]

    def position(self) -> str:
        """The game as one line, which `reset(options={"setup": {"position": line}})` sets up again."""
        self._require_reset()
        return self.game.position(self.live.states[0])

    def step(self, action: Any) -> None:
        """Play `action` for `agent_selection`, or None once the episode is over.

        An action outside the space is a `UserError`, and a masked-out one follows `on_illegal`.
        """
        if not self._running:
            self._step_after_the_end(action)
            return
        game, live, mask = self.game, self.live, self._mask
        action = checked_action(action, game.num_actions)
        if not mask[action]:
            self._object_to(action)
        self._cumulative_rewards[self._mover] = 0.0
        result = self._step_one(
            live.states, live.rng_state, live.script, action, game.pay_points,
            self._paid, self._observation, mask
        )  # fmt: skip
        self.agent_selection = self._mover = self.possible_agents[result & 3]
        if result > 3 or not self._rewards_are_zero:
            self._settle(status=result >> 2 & 3, paid=result >= 16)
        if self.render_mode == "human":
            self.render()

    def _object_to(self, action: int) -> None:
        problem = f"action {action} is illegal for {self._mover}"
        if self.on_illegal == "raise":
            raise UserError(f"{problem}. Legal: {np.flatnonzero(self._mask).tolist()}")
        warnings.warn(f"{problem}, who forfeits the episode: choose from action_mask.", stacklevel=3)

    def _settle(self, status: int, paid: bool) -> None:
        self.rewards = dict(zip(self.agents, self._paid.tolist()))
        self._rewards_are_zero = not paid
        self._accumulate_rewards()
        if status:
            self._running = False
            self.terminations = dict.fromkeys(self.agents, bool(status == TERMINATED))
            self.truncations = dict.fromkeys(self.agents, bool(status != TERMINATED))

    def _step_after_the_end(self, action: Any) -> None:
        self._require_reset()
        if self.agents and action is not None:
            raise UserError(f"the episode is over, so the only valid action is None, not {brief(action)}")
        if self.agents:
            self._was_dead_step(action)
        else:
            warnings.warn("step() was called after the episode ended: call reset().", stacklevel=3)

    def _require_reset(self) -> None:
        if not self._started:
            raise UserError("call reset() first")

    def render(self) -> Any:
        """Text for the mode "ansi", uint8 (height, width, 3) for "rgb_array", and else None."""
        self._require_reset()
        return self._renderer.render(self.live.states[0])

    def close(self) -> None:
        self._renderer.close()
