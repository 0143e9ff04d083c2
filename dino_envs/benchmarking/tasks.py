"""What a suite's task is, and the tasks of `core-v0`. A released task never changes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dino_envs.leaderboard.built_in import CORE_UNSEEN_DICE, DOMINANCE, GIGANTOSAURUS
from dino_envs.leaderboard.tracks import find_track


@dataclass(frozen=True)
class Task:
    """One task of a `Suite`: what to train on, for how long, and where to evaluate the result.

    Attributes:
        name: The task's name, such as `"memory"`.
        env: The game's id.
        options: The game's options to train on. They give one size of board and one number of players.
        steps: The budget. Each of the learner's decisions is a step, and so is each simulation of a search
            that it makes in training.
        track: The id of the track on which to call `evaluate`.
        random_score: The score of `random` on the track, which is 0 on the suite's scale.
        expert_score: The score of `expert` on the track, which is 1 on the suite's scale.
    """

    name: str
    env: str
    options: dict[str, Any]
    steps: int
    track: str
    random_score: float
    expert_score: float

    @property
    def episodes(self) -> int:
        """The number of episodes at each table of the track."""
        return find_track(self.track).episodes

    @property
    def unit(self) -> float:
        """Internal: how much of the track's score makes 1 on the suite's scale."""
        return self.expert_score - self.random_score

    def scaled(self, scores: Any) -> np.ndarray:
        """Convert scores on the track to the suite's scale.

        Args:
            scores: A number or an array of them.
        """
        return (np.asarray(scores, float) - self.random_score) / self.unit


def _core_task(name: str, env: str, options: Any, steps: int, random: float, expert: float) -> Task:
    return Task(name, env, dict(options), steps, f"core-{name}-v0", random, expert)


CORE = (
    _core_task("self-play", DOMINANCE, {"players": 2, "size": 8, "opening": 3}, 1_000_000, 0.0, 0.445937),
    _core_task(
        "three-players", DOMINANCE, {"players": 3, "size": 8, "opening": 3}, 1_000_000, 0.021384, 0.570767
    ),
    _core_task("unseen-sizes", DOMINANCE, {"players": 2, "size": 7, "opening": 3}, 1_000_000, 0.0, 0.517361),
    _core_task("memory", GIGANTOSAURUS, {"advanced": True, "recall": False}, 2_000_000, 0.000833, 0.5),
    _core_task("unseen-dice", GIGANTOSAURUS, CORE_UNSEEN_DICE.training_options, 500_000, 0.056827, 0.5),
)
CORE_TUNING = tuple(replace(task, track=f"core-{task.name}-tuning-v0") for task in CORE)
