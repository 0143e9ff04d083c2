"""Past versions of the policy, as opponents."""

import copy

import numpy as np

from dino_envs.agents.policy import PolicyAgent
from dino_envs.engine.game import Game
from dino_envs.policies.network_state import copy_of_network, load_network_tensors, network_tensors
from dino_envs.policies.policy import Policy
from dino_envs.policies.tensor_files import Tensors


class SnapshotPlayer:
    """A snapshot is taken `every` so many steps, and `most` are kept."""

    def __init__(self, policy: Policy, every: int, most: int) -> None:
        self._learner, self._every, self._most = policy, every, most
        self._player = copy.copy(policy)
        self._player.network = copy_of_network(policy.network)

    def agent_for(self, game: Game) -> PolicyAgent:
        """It plays as whichever snapshot was last loaded."""
        return PolicyAgent(self._player.tied_to(game), temperature=1.0)

    def choose(self, snapshots: dict[int, Tensors], steps: int, generator: np.random.Generator) -> None:
        """Bring `snapshots` up to date, and load one. It plays a whole rollout, to batch its moves."""
        if not snapshots or steps - max(snapshots) >= self._every:
            now = network_tensors(self._learner.network)
            snapshots[steps] = {name: tensor.clone() for name, tensor in now.items()}
        if len(snapshots) > self._most:
            del snapshots[min(snapshots)]
        self.load(snapshots[generator.choice(sorted(snapshots))])

    def load(self, weights: Tensors) -> None:
        load_network_tensors(self._player.network, weights)
