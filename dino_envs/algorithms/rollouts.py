"""Collect PPO's experience from tables at which the learner holds one seat, or all of them."""

import copy
import dataclasses
from typing import NamedTuple

import numpy as np
import torch

from dino_envs.agents.base import Act, Contexts, act_function, part_of
from dino_envs.agents.names import build_agent
from dino_envs.agents.policy import PolicyAgent
from dino_envs.algorithms.base import DivergedError
from dino_envs.algorithms.mixture import MixedStep, Mixture
from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.envs.returns import seat_advantages
from dino_envs.policies.networks import FORBIDDEN, masked
from dino_envs.policies.policy import Policy
from dino_envs.runs.config import SELF, SNAPSHOTS, Config

EVERY_SEAT = -1


class Experience(NamedTuple):
    """The learner's decisions, in the order of time."""

    observations: np.ndarray
    masks: np.ndarray
    actions: np.ndarray
    log_probs: np.ndarray
    values: np.ndarray
    seats: np.ndarray  # row * MAX_PLAYERS + seat
    first: np.ndarray
    players: np.ndarray
    advantages: np.ndarray
    valid: np.ndarray
    memories: np.ndarray  # by seat, as they were before the rollout


class Collector:
    def __init__(
        self, config: Config, policy: Policy, games: Mixture, generator: np.random.Generator
    ) -> None:
        self.config, self.policy, self.games, self.generator = config, policy, games, generator
        names = list(dict.fromkeys(name for mix in config.opponent_mixes for name in mix if mix[name]))
        self._names = [name.lower() if name.lower() in (SELF, SNAPSHOTS) else name for name in names]
        totals = np.cumsum([[mix.get(name, 0) for name in names] for mix in config.opponent_mixes], axis=1)
        self._cumulative_odds = (totals / totals[:, -1:])[games.variant]
        self.snapshot = dataclasses.replace(policy, network=copy.deepcopy(policy.network))
        self._acts = [self._opponents(name) for name in self._names]
        self._is_self = np.array([name == SELF for name in self._names])
        rows = len(games.players)
        self._contexts = Contexts(rows, MAX_PLAYERS, int(generator.integers(2**62)))
        self._memories = np.zeros((rows * MAX_PLAYERS, policy.network.memory), np.float32)
        self._opponent, self._seat, self._symmetry = np.zeros((3, rows), np.int64)
        self._symmetries = policy.game.symmetries
        self._pay_points = np.array([game.pay_points for game in games.games])[games.variant]
        self._seated = np.arange(MAX_PLAYERS) < games.players[:, None]
        self._seat_players(np.arange(rows))
        self.scores: dict[str, list[float]] = {}  # against each opponent, in the last rollout

    @property
    def wants_snapshots(self) -> bool:
        return SNAPSHOTS in self._names

    def _opponents(self, name: str) -> list[Act]:
        """One for each variant."""
        if name in (SELF, SNAPSHOTS):
            return [PolicyAgent(self.snapshot, temperature=1.0).act] * len(self.games.games)
        return [act_function(build_agent(name, game, self.config.seed)) for game in self.games.games]

    def _seat_players(self, rows: np.ndarray) -> None:
        self._opponent[rows] = (self.generator.random((len(rows), 1)) >= self._cumulative_odds[rows]).sum(
            axis=1
        )
        seats = self.generator.integers(self.games.players[rows])
        self._seat[rows] = np.where(self._is_self[self._opponent[rows]], EVERY_SEAT, seats)
        if self.config.symmetries:
            self._symmetry[rows] = self.generator.integers(len(self._symmetries.actions), size=len(rows))

    def collect(self, shaping: float) -> Experience:
        settings, rows = self.config.ppo, len(self._seat)
        memories, decisions, steps = self._memories.copy(), [], []
        self.scores = {}
        for _ in range(settings.rollout_steps):
            now = self.games.now
            context = self._contexts.next(
                now.player, now.episode * len(self.games.games) + self.games.variant
            )
            learning = (self._seat == EVERY_SEAT) | (self._seat == now.player)
            actions, values = np.empty(rows, np.int64), np.zeros(rows, np.float32)
            own = np.flatnonzero(learning)
            if len(own):
                decisions.append(self._decide(now, own, context.first[own]))
                values[own] = decisions[-1][4]
                actions[own] = self._symmetries.actions[self._symmetry[own], decisions[-1][2]]
            groups = np.where(learning, -1, self._opponent * len(self.games.games) + self.games.variant)
            for group in np.unique(groups[~learning]).tolist():
                turn = np.flatnonzero(groups == group)
                opponent, variant = divmod(group, len(self.games.games))
                act = self._acts[opponent][variant]
                actions[turn] = act(now.observation[turn], now.action_mask[turn], part_of(context, turn))
            after = self.games.step(actions)
            steps.append(
                (
                    now.player,
                    self._rewards(after, shaping),
                    after.terminated,
                    after.truncated,
                    values,
                    learning,
                )
            )
            self._finish(after)
        *history, learned = map(np.stack, zip(*steps))
        credit = seat_advantages(*history, gamma=settings.gamma, gae_lambda=settings.gae_lambda)
        columns = [np.concatenate(column) for column in zip(*decisions)]
        return Experience(*columns, credit.advantages[learned], credit.valid[learned], memories)  # type: ignore[call-arg]

    def _decide(self, now: MixedStep, rows: np.ndarray, first: np.ndarray) -> tuple[np.ndarray, ...]:
        observations, masks = now.observation[rows], now.action_mask[rows]
        if self.config.symmetries:
            observations = self._symmetries.of_observations(observations, self._symmetry[rows])
            masks = self._symmetries.of_actions(masks, self._symmetry[rows])
        seats, players = rows * MAX_PLAYERS + now.player[rows], self.games.players[rows]
        if self.policy.network.memory:
            logits, values, self._memories[seats] = self.policy.recur(
                observations, first, self._memories[seats]
            )
        else:
            logits, values = self.policy.predict(observations)
        if not (logits.abs() < -FORBIDDEN / 2).all():
            raise DivergedError
        log_policy = masked(logits, torch.from_numpy(masks)).log_softmax(dim=1).numpy()
        actions = np.where(masks, log_policy + self.generator.gumbel(size=masks.shape), -np.inf).argmax(
            axis=1
        )
        return (
            observations,
            masks,
            actions,
            log_policy[np.arange(len(rows)), actions],
            self.policy.own_return(values, torch.from_numpy(players)).numpy(),
            seats,
            first,
            players,
        )

    def _rewards(self, after: MixedStep, shaping: float) -> np.ndarray:
        players = self.games.players[:, None]
        outcome = (after.shares * players - 1) / (players - 1) * after.terminated[:, None]
        # Shaping is a seat's lead in points, which sums to zero as the outcome does.
        lead = (after.points * players - after.points.sum(axis=1, keepdims=True)) / (players - 1)
        return np.where(self._pay_points[:, None], after.points, outcome + shaping * lead) * self._seated

    def _finish(self, after: MixedStep) -> None:
        ended = np.flatnonzero(after.terminated | after.truncated)
        for row in ended[self._seat[ended] != EVERY_SEAT]:
            self.scores.setdefault(self._names[self._opponent[row]], []).append(
                after.shares[row, self._seat[row]]
            )
        self._seat_players(ended)
