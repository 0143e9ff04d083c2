"""The response as an agent, so that its score comes from episodes that it really plays."""

from typing import Any

import numpy as np

from dino_envs.agents.base import BuiltInAgent, is_ours
from dino_envs.agents.champion import V1
from dino_envs.agents.contexts import Context
from dino_envs.agents.memory import Memory
from dino_envs.agents.policy import PolicyAgent
from dino_envs.agents.scripts import random_kernel
from dino_envs.arena.referee import Referee, refereed
from dino_envs.arena.responses.lines import LineSearch
from dino_envs.arena.responses.simulator import Simulations
from dino_envs.arena.responses.trees import TreeSearch
from dino_envs.arena.shards import DEFAULT_TIMEOUT
from dino_envs.common.errors import whole_number
from dino_envs.engine.chance import mix_arrays
from dino_envs.engine.game import Game

DEFAULT_SIMULATIONS, MAX_SIMULATIONS = 64, 100_000
SIMULATIONS_AT_ONCE = 2**14  # over all the roots that are searched together, which bounds the memory
PROBES = 32


def guide_for(game: Game, victim: Any) -> Any | None:
    """The network that suggests moves and values: the game's champion, or else the victim's own."""
    if V1.file(game.id).exists():
        return V1(game, 0)
    if isinstance(victim, PolicyAgent) and is_ours(victim) and not victim.policy.memory_size:
        return PolicyAgent(victim.policy)
    return None


def _course_of_play(game: Game, victim: Referee, seed: int) -> list[list[float]]:
    """What comes of fixed moves from fixed deals, when `seed` draws everything else."""
    simulations = Simulations(
        game, victim, game.observe(game.initial(PROBES, seed=0)), game.generators(PROBES, seed)
    )
    course = []
    while len(rows := simulations.running()):
        positions = simulations.positions(rows)
        course.append(positions.keys.tolist())
        actions = np.empty(len(rows), np.int64)
        random_kernel(len(rows), positions.masks, mix_arrays(rows, len(course)), actions)
        simulations.play(rows, actions)
    return [*course, simulations.outcomes.tolist()]


def is_deterministic(game: Game, victim: Referee) -> bool:
    """Whether the same moves lead to the same positions every time, as far as some trials show."""
    return _course_of_play(game, victim, 1) == _course_of_play(game, victim, 2)


class ResponseAgent(BuiltInAgent):
    """Searches each move with `simulations`, in which the `victim` plays all the other seats."""

    def __init__(self, game: Game, victim: Any, simulations: int = DEFAULT_SIMULATIONS) -> None:
        super().__init__(game, 0)
        self.simulations = whole_number("simulations", simulations, 1, MAX_SIMULATIONS)
        self.name = f"response search:{self.simulations}"
        self._victim = victim
        with refereed(victim, DEFAULT_TIMEOUT) as referee:
            self.is_deterministic = is_deterministic(game, referee)
        kind = LineSearch if self.is_deterministic else TreeSearch
        self._search = kind(game, guide_for(game, victim), self.simulations)
        if game.spec.recall is not None and game.layout.memory:
            self._memory = Memory(game.layout.memory, np.int8)

    def choose(
        self, observations: np.ndarray, masks: np.ndarray, keys: np.ndarray, context: Context | None
    ) -> np.ndarray:
        observations = self._recalled(observations, context)
        actions = masks.argmax(axis=1)
        with_a_choice = np.flatnonzero(masks.sum(axis=1) > 1)
        roots_at_once = max(1, SIMULATIONS_AT_ONCE // self.simulations)
        with refereed(self._victim, DEFAULT_TIMEOUT) as referee:
            for first in range(0, len(with_a_choice), roots_at_once):
                rows = with_a_choice[first : first + roots_at_once]
                actions[rows] = self._search.choose(referee, observations[rows], keys[rows])
        return actions

    def _recalled(self, observations: np.ndarray, context: Context | None) -> np.ndarray:
        """Where observations forget, it keeps notes of what it has seen, as `expert` does."""
        if self._memory is None or self.game.spec.recall is None or context is None:
            return observations
        notes = self._memory.read(context)
        observations = self.game.spec.recall(observations, notes)
        self._memory.write(context, notes)
        return observations
