"""A policy as an agent, with or without search."""

import math
import zipfile
from pathlib import Path

import numpy as np

from dino_envs.agents.base import BuiltInAgent, Context, Memory
from dino_envs.common.errors import UserError, brief, whole_number
from dino_envs.engine.chance import gumbel_noise
from dino_envs.engine.game import Game
from dino_envs.policies.devices import find_device, torch_threads
from dino_envs.policies.policy import Policy, load_policy
from dino_envs.search.gumbel import MAX_SIMULATIONS, search

CANDIDATES = 16
MAX_EDGES = 2**23  # at once: rows are searched in parts to stay within about 200 MB


class PolicyAgent(BuiltInAgent):
    """At temperature 0 it plays its likeliest action. A network with memory needs a context."""

    name = "policy"

    def __init__(
        self, policy: Policy, seed: int | None = 0, simulations: int = 0, temperature: float = 0.0
    ) -> None:
        super().__init__(policy.game, seed)
        if not isinstance(temperature, int | float) or not 0 <= temperature < math.inf:
            raise UserError(f"temperature must be a number from 0 up, not {brief(temperature)}")
        if simulations and policy.network.memory:
            raise UserError("a policy with memory cannot search: leave out the number of simulations")
        self.policy = policy
        self.simulations = whole_number("a policy's simulations", simulations, 0, MAX_SIMULATIONS)
        self.temperature = float(temperature)
        self._memory = Memory(policy.network.memory)

    def choose(
        self, observations: np.ndarray, masks: np.ndarray, keys: np.ndarray, context: Context | None
    ) -> np.ndarray:
        if not len(masks):
            return np.zeros(0, np.int64)
        noise = (
            self.temperature * gumbel_noise(keys, masks.shape[1])
            if self.temperature
            else np.zeros(masks.shape)
        )
        with torch_threads(1):  # the last bits of a logit can depend on the number of threads
            if self.simulations:
                return self._search(observations, masks, keys, noise)
            return np.where(
                masks, np.nan_to_num(self._logits(observations, context)) + noise, -np.inf
            ).argmax(axis=1)

    def _logits(self, observations: np.ndarray, context: Context | None) -> np.ndarray:
        if not self.policy.network.memory:
            return self.policy.predict(observations)[0].numpy()
        if context is None:
            raise UserError("a policy with memory needs act's third argument: see dino_envs.Contexts")
        logits, _, state = self.policy.recur(observations, context.first, self._memory.read(context))
        self._memory.write(context, state)
        return logits.numpy()

    def _search(
        self, observations: np.ndarray, masks: np.ndarray, keys: np.ndarray, noise: np.ndarray
    ) -> np.ndarray:
        parts = -(-masks.size * self.simulations // MAX_EDGES)
        actions = np.empty(len(masks), np.int64)
        for rows in np.array_split(np.arange(len(masks)), min(parts, len(masks))):
            blanks = self.game.blank.repeat(len(rows))
            roots = observations[rows], masks[rows], keys[rows], noise[rows]
            actions[rows] = search(self.policy, blanks, *roots, self.simulations, CANDIDATES).actions
        return actions


def load_agent(
    path: Path, game: Game, seed: int | None, simulations: int, temperature: float = 0.0, device: str = "cpu"
) -> PolicyAgent:
    if path.suffix.lower() == ".zip" or (path.suffix != ".safetensors" and zipfile.is_zipfile(path)):
        from dino_envs.policies.sb3_import import load_sb3_policy

        policy = load_sb3_policy(path, game)
    else:
        policy = load_policy(path, game)
    policy.network.to(find_device(device))
    return PolicyAgent(policy, seed, simulations, temperature)
