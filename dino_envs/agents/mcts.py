"""`mcts:N`: tree search with the game's own hints and playouts."""

import numpy as np

from dino_envs.agents.base import Analysis, BuiltInAgent, is_ours
from dino_envs.agents.contexts import Context
from dino_envs.common.errors import UserError, whole_number
from dino_envs.common.limits import check_memory
from dino_envs.common.threads import thread_count
from dino_envs.engine.game import Game
from dino_envs.policies.provenance import Provenance
from dino_envs.search import mcts


class MctsAgent(BuiltInAgent):
    """Tree search. As mcts:N it has N simulations a move."""

    is_untrained = True

    def __init__(self, game: Game, seed: int | None, simulations: int, threads: int | None = 1) -> None:
        super().__init__(game, seed)
        self.simulations = whole_number("the number of simulations", simulations, 1, mcts.MAX_SIMULATIONS)
        self.threads = thread_count(threads)
        self.name = f"mcts-v0:{simulations}"
        needed = self.threads * mcts.tree_bytes(game, self.simulations)
        check_memory(f"the trees of {self.name}", needed, "Use fewer simulations or threads.")

    def plays_as_named(self, game: Game) -> bool:
        is_as_made = self.name == f"mcts-v0:{self.simulations}" and repr(self.game) == repr(game)
        return is_as_made and super().plays_as_named(game)

    def provenance(self) -> Provenance:
        if not is_ours(self):
            return Provenance()
        return super().provenance().model_copy(update={"simulations": self.simulations, "hints": True})

    def choose(
        self, observations: np.ndarray, masks: np.ndarray, keys: np.ndarray, context: Context | None
    ) -> np.ndarray:
        return mcts.search(self.game, observations, masks, keys, self.simulations, self.threads)

    def appraise(
        self, observations: np.ndarray, masks: np.ndarray, keys: np.ndarray, context: Context | None
    ) -> Analysis:
        roots = np.zeros((len(masks), 3, masks.shape[1]), np.float32)
        mcts.search(self.game, observations, masks, keys, self.simulations, self.threads, roots)
        means, visits = roots[:, mcts.MEAN], roots[:, mcts.VISITS]
        if not visits.any(axis=1).all():
            raise UserError(
                "a mask allows no action that the observer may play: "
                "pass the observation and mask of the seat to move"
            )
        policy = visits / visits.sum(axis=1, keepdims=True)
        values = np.where(visits > 0, means.clip(0, 1), np.nan)
        return Analysis(policy, np.nansum(policy * values, axis=1), visits.astype(np.int64), values)
