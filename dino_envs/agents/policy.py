"""A policy as an agent, with or without search."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dino_envs.agents.base import Analysis, BuiltInAgent, Context, Memory
from dino_envs.agents.calibration import calibrated
from dino_envs.common.errors import UserError, brief, flag, real_number, require, whole_number
from dino_envs.common.limits import check_memory
from dino_envs.common.trust import may_import
from dino_envs.engine.chance import gumbel_noise
from dino_envs.engine.game import Game
from dino_envs.policies.model import Model, Prediction
from dino_envs.policies.onnx_policy import OnnxPolicy
from dino_envs.policies.values import Reading, stated_reading
from dino_envs.search import gumbel

CANDIDATES = 16
MAX_EDGES = 2**23  # at once: rows are searched in parts to stay within about 200 MB


def saved_policy(path: Path, game: Game, device: str) -> Model:
    if path.suffix.lower() == ".onnx":
        if device != "cpu":
            raise UserError(f"{path} plays on the CPU: leave out device, or name the policy's own file")
        return OnnxPolicy(path, game)
    require("A trained policy", "torch", "safetensors")
    from dino_envs.policies.policy import Policy

    return Policy.load(path, game.id, options=game.options, device=device, allow_imports=may_import())


class PolicyAgent(BuiltInAgent):
    """`policy` as an agent: bare, or with `simulations` of search for each move.

    At `temperature` 0 it plays its likeliest action. A network with memory needs a context. Unless the
    policy's values are shares of the win in self-play, a search first calibrates them, once.
    """

    name = "policy"
    weight_files: Sequence[Path] = ()
    budget: Mapping[str, Any] = {}  # for the leaderboard: what its policy's file does not say

    def __init__(
        self,
        policy: Model,
        seed: int | None = 0,
        simulations: int = 0,
        temperature: float = 0.0,
        *,
        calibrate: bool = True,
    ) -> None:
        if not isinstance(policy, Model):
            raise UserError(f"PolicyAgent takes a dino_envs.Policy, not {brief(policy)}")
        if broken := policy.first_not_finite():
            raise UserError(f"the policy holds weights that are not finite, in {broken}")
        super().__init__(policy.game, seed)
        self.policy = policy
        self.temperature = real_number("temperature", temperature, 0)
        self.simulations = whole_number("a policy's simulations", simulations, 0, gumbel.MAX_SIMULATIONS)
        if simulations and policy.memory_size:
            raise UserError("a policy with memory cannot search: leave out the number of simulations")
        check_memory("the tree", gumbel.tree_bytes(self.game, self.simulations), "Use fewer simulations.")
        self._memory = Memory(policy.memory_size) if policy.memory_size else None
        self._reading: Reading = stated_reading(policy.value)
        calibrate = flag("calibrate", calibrate)
        if simulations and calibrate and not policy.value.is_share_in_self_play:
            self._reading = calibrated(policy)

    def choose(
        self, observations: np.ndarray, masks: np.ndarray, keys: np.ndarray, context: Context | None
    ) -> np.ndarray:
        if not len(masks):
            return np.zeros(0, np.int64)
        noise = self._noise(keys)
        with self.policy.playing():
            if self.simulations:
                return self._search(gumbel.Roots(observations, masks, keys, noise)).actions
            logits, _, memory = self._predict(observations, context)
        if self._memory is not None and context is not None and memory is not None:
            self._memory.write(context, memory)
        return np.where(masks, logits + noise, -np.inf).argmax(axis=1)

    def appraise(
        self, observations: np.ndarray, masks: np.ndarray, keys: np.ndarray, context: Context | None
    ) -> Analysis:
        if not len(masks):
            searched = (np.zeros(masks.shape, np.int64), np.zeros(masks.shape)) if self.simulations else ()
            return Analysis(np.zeros(masks.shape), np.zeros(0), *searched)
        with self.policy.playing():
            if self.simulations:
                found = self._search(
                    gumbel.Roots(observations, masks, keys, self._noise(keys)), forced_too=True
                )
                return Analysis(found.policies, found.shares[:, 0], found.visits, found.action_values)
            logits, values, _ = self._predict(observations, context)
        logits = np.where(masks, logits, -np.inf)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        shares = self._reading(values, self.game.players_in(observations))
        return Analysis(odds / odds.sum(axis=1, keepdims=True), shares[:, 0])

    def _noise(self, keys: np.ndarray) -> np.ndarray:
        actions = self.game.num_actions
        return (
            self.temperature * gumbel_noise(keys, actions)
            if self.temperature
            else np.zeros((len(keys), actions))
        )

    def _predict(self, observations: np.ndarray, context: Context | None) -> Prediction:
        if not self.policy.memory_size or self._memory is None:
            return self.policy.predict(observations)
        if context is None:
            raise UserError("a policy with memory needs act's third argument: see dino_envs.Contexts")
        return self.policy.predict(observations, self._memory.read(context))

    def _evaluate(self, observations: np.ndarray, players: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits, values, _ = self.policy.predict(observations)
        return logits, self._reading(values, players)

    def _search(self, roots: gumbel.Roots, forced_too: bool = False) -> gumbel.Result:
        count, found = len(roots.masks), []
        for rows in np.array_split(
            np.arange(count), min(-(-roots.masks.size * self.simulations // MAX_EDGES), count)
        ):
            part = gumbel.Roots(*(array[rows] for array in roots))
            found.append(
                gumbel.search(
                    self.game, self._evaluate, part, self.simulations, CANDIDATES, forced_too=forced_too
                )
            )
        return gumbel.Result(*map(np.concatenate, zip(*found)))
