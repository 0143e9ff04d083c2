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
    """A game as a PettingZoo AEC environment, as `dino_envs.make` returns it.

    One step is one decision, and a seat often takes several in a row. An episode ends for all seats at once.
    The agents are named `"player_0"`, `"player_1"` and so on. The environment needs none of PettingZoo's
    usual wrappers, because it makes their checks itself, which is faster.

    Attributes:
        game: The environment's rules, as a `Game`.
    """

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
        self.__dict__.update(state)
        self._step_one = env_kernels(self.game.spec).step_one

    def observation_space(self, agent: str) -> spaces.Dict:
        """Return an agent's observation space, a `Dict` with the keys `observation` and `action_mask`.

        Args:
            agent: The agent's name, such as `"player_0"`.
        """
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Discrete:
        """Return an agent's action space, which is `Discrete`.

        Args:
            agent: The agent's name, such as `"player_0"`.
        """
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        """Start a new episode.

        Args:
            seed: Starts episode 0 of this seed. Without a seed, the next episode of the previous seed starts.
            options: A dict whose key `"setup"` fixes how the episode starts, as in
                `{"setup": {"position": line}}`. Other keys are ignored with a warning.

        Raises:
            UserError: If the setup could not occur in this game.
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
        """Iterate over the agent to act, until every agent has stepped past the end of the episode.

        Args:
            max_iter: The most steps to iterate over.
        """
        self._require_reset()
        return self._turns(max_iter)

    def _turns(self, steps: int) -> Iterator[str]:
        while self.agents and steps > 0:
            steps -= 1
            yield self.agent_selection

    def observe(self, agent: str) -> dict[str, np.ndarray]:
        """Return what an agent can see.

        Args:
            agent: The agent's name, such as `"player_0"`.

        Returns:
            A dict with the int8 arrays `observation` and `action_mask`. The mask has shape `(A,)`, and is all
            zero unless the agent is to move.

        Raises:
            UserError: If the agent is unknown.
        """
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
        """Return the whole state, hidden parts included, for centralised critics.

        Returns:
            An int8 array in the shape of `state_space`.
        """
        self._require_reset()
        return self.game.reveal(self.live.states)[0]

    def position(self) -> str:
        """Return the current position as one line of text.

        `reset(options={"setup": {"position": line}})` starts an episode from that position.
        """
        self._require_reset()
        return self.game.position(self.live.states[0])

    def step(self, action: Any) -> None:
        """Play an action for the agent in `agent_selection`.

        Args:
            action: An integer of the action space, or `None` once the episode is over.

        Raises:
            UserError: If the action is outside the action space, or if it is masked out and `on_illegal` is
                `"raise"`. The game is then unchanged.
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
        """Show the current position in the environment's `render_mode`.

        Returns:
            Text for `"ansi"`, a uint8 array `(height, width, 3)` for `"rgb_array"`, and otherwise `None`.
        """
        self._require_reset()
        return self._renderer.render(self.live.states[0])

    def close(self) -> None:
        """Close the window, if one is open."""
        self._renderer.close()
