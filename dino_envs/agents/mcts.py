"""`mcts:N`: tree search with the game's own hints and playouts."""

import numpy as np

from dino_envs.agents.base import BuiltInAgent, Context
from dino_envs.common.errors import whole_number
from dino_envs.common.limits import check_memory
from dino_envs.common.threads import thread_count
from dino_envs.engine.game import Game
from dino_envs.search import mcts


class MctsAgent(BuiltInAgent):
    """Tree search. As mcts:N it has N simulations a move."""

    def __init__(self, game: Game, seed: int | None, simulations: int, threads: int | None = 1) -> None:
        super().__init__(game, seed)
        self.simulations = whole_number("the number of simulations", simulations, 1, mcts.MAX_SIMULATIONS)
        self.threads = thread_count(threads)
        self.name = f"mcts-v0:{simulations}"
        needed = self.threads * mcts.tree_bytes(game, self.simulations)
        check_memory(f"the trees of {self.name}", needed, "Use fewer simulations or threads.")

    def choose(
        self, observations: np.ndarray, masks: np.ndarray, keys: np.ndarray, context: Context | None
    ) -> np.ndarray:
        return mcts.search(self.game, observations, masks, keys, self.simulations, self.threads)
