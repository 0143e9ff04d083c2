"""The games that a trainer plays: one batch for each variant, seen as one."""

from typing import NamedTuple

import numpy as np

from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.engine.game import Game
from dino_envs.envs.batch import Batch, Timestep
from dino_envs.runs.config import Config
from dino_envs.runs.config_files import training_games


class MixedStep(NamedTuple):
    observation: np.ndarray
    action_mask: np.ndarray
    player: np.ndarray
    episode: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    points: np.ndarray  # (N, 4), paid in this step
    shares: np.ndarray  # (N, 4), of the win, where an episode ended


class Mixture:
    def __init__(self, config: Config, generator: np.random.Generator) -> None:
        self.games = training_games(config)
        weights = np.cumsum([0, *([variant.weight for variant in config.variants] or [1])])
        spare = config.num_envs - len(self.games)
        self.bounds = np.round(weights / weights[-1] * spare).astype(int) + np.arange(len(weights))
        sizes = np.diff(self.bounds)
        # The batches pay points, and the outcome is read off the final states, so both are at hand.
        self._batches = [
            Batch(Game(game.id, **game.options | {"reward": "points"}), size, threads=1)
            for game, size in zip(self.games, sizes)
        ]
        self.variant = np.arange(len(sizes)).repeat(sizes)
        self.players = np.array([game.players for game in self.games])[self.variant]
        self.blanks = np.zeros(len(self.variant), self.games[0].spec.dtype)
        for index, game in enumerate(self.games):
            self.blanks[self.variant == index] = game.blank
        # Seeds from 2**32 up, so that training never meets the deals of an everyday seed or a track.
        self.now = self._joined(
            [batch.reset(int(generator.integers(2**32, 2**63))) for batch in self._batches]
        )

    def step(self, actions: np.ndarray) -> MixedStep:
        parts = np.split(actions, self.bounds[1:-1])
        self.now = self._joined([batch.step(part) for batch, part in zip(self._batches, parts)])
        return self.now

    def _joined(self, steps: list[Timestep]) -> MixedStep:
        points, shares = np.zeros((2, len(self.variant), MAX_PLAYERS), np.float32)
        for first, game, t in zip(self.bounds, self.games, steps):
            points[first : first + len(t.player), : game.players] = t.rewards
            shares[first + np.flatnonzero(t.done), : game.players] = game.shares(t.final_states)
        joined = (np.concatenate([getattr(t, name) for t in steps]) for name in MixedStep._fields[:-2])
        return MixedStep(*joined, points=points, shares=shares)  # type: ignore[misc]
