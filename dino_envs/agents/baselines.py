"""The baselines: `random`, a game's scripts, and `mcts:N`."""

import numpy as np

from dino_envs.agents.base import Analysis, BuiltInAgent, is_ours
from dino_envs.agents.contexts import Context, required
from dino_envs.agents.memory import Memory
from dino_envs.agents.scripts import IMPOSSIBLE, RANDOM, Questions, random_kernel, script_kernel
from dino_envs.common.errors import UserError, whole_number
from dino_envs.common.limits import check_memory
from dino_envs.common.registry import short, versioned
from dino_envs.common.threads import thread_count
from dino_envs.engine.chance import mix_arrays
from dino_envs.engine.game import Game
from dino_envs.policies.provenance import Provenance
from dino_envs.search import mcts


class RandomAgent(BuiltInAgent):
    """Any legal action."""

    name = RANDOM
    is_untrained = True

    def __init__(self, game: Game, seed: int | None, threads: int | None = None) -> None:
        super().__init__(game, seed)
        self.threads = thread_count(threads)

    def choose(
        self, observations: np.ndarray, masks: np.ndarray, keys: np.ndarray, context: Context | None
    ) -> np.ndarray:
        actions = np.empty(len(masks), np.int64)
        random_kernel(len(masks), masks, keys, actions, threads=self.threads)
        return actions


class ScriptedAgent(BuiltInAgent):
    """One of the game's scripts. Where it has to remember, it needs a context."""

    is_untrained = True

    def __init__(self, game: Game, seed: int | None, kind: str) -> None:
        self.name = self.kind = versioned(kind)
        if self.kind not in game.spec.all_scripts():
            raise UserError(f"{game.id} has no {short(self.kind)} agent. Use random or mcts:SIMULATIONS.")
        super().__init__(game, seed)
        remembers = game.layout.memory and self.kind != "greedy-v0"
        self._memory = Memory(game.layout.memory, np.int8) if remembers else None

    def choose(
        self, observations: np.ndarray, masks: np.ndarray, keys: np.ndarray, context: Context | None
    ) -> np.ndarray:
        if context is None:
            # A generator counts up from its key, so the consecutive keys of these rows would overlap.
            keys = mix_arrays(keys, 0)
        if self._memory is not None:
            memories = self._memory.read(
                required(context, f"{short(self.kind)}, which has to remember here,")
            )
        else:
            memories = np.empty((len(masks), 0), np.int8)

        actions = np.empty(len(masks), np.int64)
        questions = Questions(observations, masks, memories, keys)
        script_kernel(self.game.spec, self.kind)(len(masks), self.game.template, questions, actions)
        self.game.check_possible(IMPOSSIBLE not in actions)

        if self._memory is not None and context is not None:
            self._memory.write(context, memories)
        return actions


def greedy(game: Game, seed: int | None) -> ScriptedAgent:
    """A simple script, rated 1,000."""
    return ScriptedAgent(game, seed, "greedy-v0")


def expert(game: Game, seed: int | None) -> ScriptedAgent:
    """A strong script."""
    return ScriptedAgent(game, seed, "expert-v0")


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
