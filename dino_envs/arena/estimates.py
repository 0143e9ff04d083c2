"""From episodes to the scores and ratings of their entries."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from dino_envs.arena.intervals import Interval
from dino_envs.arena.ratings import Ratings
from dino_envs.arena.scores import Scores
from dino_envs.arena.tallies import Tallies

INTERVAL_METHOD = "wilson-t"  # what a result's file calls the method of intervals.py


class Estimates(Protocol):
    """The figures of entries, which are given by their numbers."""

    def score(self, entry: int) -> Interval: ...

    def rating(self, entry: int) -> Interval: ...

    def gap(self, first: int, second: int) -> Interval: ...


class _Estimates:
    def __init__(self, ratings: Ratings, scores: Scores) -> None:
        self.rating, self.gap, self.score = ratings.rating, ratings.gap, scores.score


def estimate(
    tallies: Tallies,
    entries: Sequence[list[int]],
    anchor: int | None = None,
    copies: Mapping[int, int] | None = None,
) -> Estimates:
    """Rate `entries`, each a list of agents. `anchor` is the entry that is rated 1,000.

    `copies` maps each seed that only repeats another seed of its method to that one. They count as one seed.
    """
    if copies:
        originals = [copies.get(agent, agent) for agent in range(tallies.agents)]
        new_number = np.unique(originals, return_inverse=True)[1]
        tallies = tallies.merged(new_number)
        entries = [np.unique(new_number[seeds]).tolist() for seeds in entries]
    return _Estimates(Ratings(tallies, entries, anchor), Scores(tallies, entries))
