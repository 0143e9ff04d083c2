"""Past versions of the policy, as opponents."""

import copy

import numpy as np

from dino_envs.agents.policy import PolicyAgent
from dino_envs.engine.game import Game
from dino_envs.policies.network_state import copy_of_network, load_network_tensors, network_tensors
from dino_envs.policies.policy import Policy
from dino_envs.policies.tensor_files import Tensors, numbered, prefixed


class Snapshots:
    """It takes one `every` so many steps, and keeps the newest `most` of them."""

    def __init__(self, policy: Policy, every: int, most: int) -> None:
        self.weights: dict[int, Tensors] = {}  # by the step at which each was taken
        self._learner, self._every, self._most = policy, every, most
        self._player = copy.copy(policy)
        self._player.network = copy_of_network(policy.network)

    def agent_for(self, game: Game) -> PolicyAgent:
        """It plays as whichever snapshot was last chosen."""
        return PolicyAgent(self._player.tied_to(game), temperature=1.0)

    def choose(self, steps: int, generator: np.random.Generator) -> None:
        """One snapshot plays for a whole rollout, so that its moves make one batch."""
        if not self.weights or steps - max(self.weights) >= self._every:
            now = network_tensors(self._learner.network)
            self.weights[steps] = {name: tensor.clone() for name, tensor in now.items()}
        if len(self.weights) > self._most:
            del self.weights[min(self.weights)]
        load_network_tensors(self._player.network, self.weights[generator.choice(sorted(self.weights))])

    def tensors(self) -> Tensors:
        tensors: Tensors = {}
        for step, weights in self.weights.items():
            tensors |= prefixed(f"snapshots/{step}", weights)
        return tensors

    def restore(self, tensors: Tensors) -> None:
        self.weights = numbered("snapshots", tensors)
        for weights in self.weights.values():
            load_network_tensors(self._player.network, weights)  # to see that they fit
