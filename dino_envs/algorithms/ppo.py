"""PPO (Schulman and others, 2017) against any mix of the current policy, its past snapshots and other agents.

Each iteration collects T decisions in each of N games, credits them seat by seat, and learns from them.
"""

import copy
import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from dino_envs.agents.policy import PolicyAgent
from dino_envs.algorithms.actor import Actor
from dino_envs.algorithms.base import (
    MAX_ROLLOUT,
    Algorithm,
    Metrics,
    Opponents,
    Schedule,
    Setup,
    as_arrays,
    as_tensors,
    averaged,
    board_key,
    check_shapes,
    is_own,
)
from dino_envs.algorithms.mixture import Mixture, Outcome, take_scores
from dino_envs.algorithms.muon import muon_for, split_hidden
from dino_envs.common.errors import UserError
from dino_envs.common.limits import check_memory
from dino_envs.common.schema import AnyCase, Count, Flag, Fraction, Positive, Schema, Weight, Whole
from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.envs.returns import seat_advantages
from dino_envs.policies.policy import for_softmax
from dino_envs.policies.tensor_files import Tensors, numbered, prefixed, under
from dino_envs.policies.values import SNAPSHOTS, ValueMeaning

MUON_WEIGHT_DECAY = 0.01  # its steps have a fixed size, so without decay the weights only grow


class Sequences(NamedTuple):
    """How a minibatch is packed for a network with memory: see `Policy.unroll`."""

    memory: Tensor
    first: Tensor
    widths: list[int]


class Minibatch(NamedTuple):
    """B of the learner's decisions, as tensors on the policy's device."""

    observation: Tensor  # (B, ...) int8
    features: Tensor | None  # (B, ...) int8, if the network takes them
    action_mask: Tensor  # (B, A) int8
    action: Tensor  # (B,), as are the rest
    old_log_prob: Tensor  # of the action, when it was taken
    old_value: Tensor
    advantage: Tensor  # not normalised
    returns: Tensor  # the value's target
    players: Tensor  # at that table
    sequences: Sequences | None = None


class Experience(NamedTuple):
    """A rollout on one board. Decision `t * N + n` is step `t` of game `n`."""

    decisions: Minibatch
    seat: np.ndarray  # n * 4 + the seat that moved
    first: np.ndarray  # whether it was that seat's first decision of the episode
    memory: np.ndarray  # (N * 4, memory_size), by `seat`, before the rollout


class PPO(Algorithm):
    """PPO with masks, credited seat by seat. Override `loss` to change what it learns."""

    section = "ppo"

    class Settings(Schema):
        opponents: Opponents = {"greedy": 1.0}
        mixed_tables: Flag = False
        rollout_steps: Annotated[Whole, Field(ge=16, le=100_000)] = 64
        batch_size: Annotated[Count, Field(ge=2)] = 1024
        epochs: Annotated[Whole, Field(ge=1, le=1000)] = 2
        gamma: Fraction = 1.0
        gae_lambda: Fraction = 0.9
        clip_range: Positive = 0.2
        entropy: Schedule = [0.01]
        value_weight: Weight = 0.5
        max_grad_norm: Positive = 0.5
        shaping: Schedule = [0.0]
        snapshot_every: Count = 500_000
        max_snapshots: Annotated[Whole, Field(ge=1, le=1000)] = 10
        optimizer: Annotated[Literal["adam", "muon"], AnyCase] = "adam"

    @classmethod
    def opponents(cls, settings: Any, setup: Setup) -> list[Mapping[str, float]]:
        return [variant.opponents or settings.opponents for variant in setup.variants]

    @classmethod
    def check(cls, settings: Any, setup: Setup) -> None:
        decisions = setup.num_envs * settings.rollout_steps
        if decisions > MAX_ROLLOUT:
            raise UserError(f"'num_envs' times 'rollout_steps' should be at most {MAX_ROLLOUT:,}")
        setup = setup.largest_board()
        size = setup.decision_bytes()
        check_memory("a rollout", 2 * decisions * size, "Lower num_envs or ppo.rollout_steps.")
        setup.check_batch_fits(min(settings.batch_size, decisions), "ppo.batch_size")

    def __init__(self, settings: Any, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.snapshots: dict[int, Tensors] = {}  # by the step at which each was taken
        self._snapshot = None
        if SNAPSHOTS in self.policy.value.against:
            self._snapshot = copy.copy(self.policy)
            self._snapshot.network = copy.deepcopy(self.network)
        self.actors = [self._actor(board) for board in setup.by_board()]
        self.entropy_weight = self.shaping = 0.0  # their schedules' values, in this iteration

    def _actor(self, board: Setup) -> Actor:
        snapshot = self._snapshot and PolicyAgent(self._snapshot.tied_to(board.game), temperature=1.0)
        games = Mixture(board, self.opponents(self.settings, board), snapshot, self.settings.mixed_tables)
        games.reset(self.generator)
        return Actor(self.policies[board.game.observation_shape], games, board.symmetries, board.threads)

    def value_meaning(self) -> ValueMeaning:
        mixes = self.opponents(self.settings, self.setup)
        against = {name.lower() if is_own(name) else name for mix in mixes for name in mix if mix[name]}
        points = any(variant.game.pay_points for variant in self.setup.variants)
        reward: Any = "points" if points else "shaped" if any(self.settings.shaping) else "outcome"
        # Shares from an earlier stage serve as long as the outcome is all that pays.
        keeps_shares = reward == "outcome" and self.setup.start and self.setup.start.value.kind == "shares"
        kind: Any = "shares" if keeps_shares else "return"
        return ValueMeaning(
            kind=kind, against=tuple(sorted(against)), reward=reward, gamma=self.settings.gamma
        )

    def make_optimizers(self) -> list[torch.optim.Optimizer]:
        hidden, rest = split_hidden(self.network, self.settings.optimizer == "muon")
        adam = torch.optim.Adam([{"params": rest}], eps=1e-5, fused=True)
        return [adam, *muon_for(hidden, MUON_WEIGHT_DECAY, self.policy)]

    def iterate(self) -> Metrics:
        learning_rate = self.set_learning_rate()
        self.entropy_weight = self.scheduled(self.settings.entropy)
        self.shaping = self.scheduled(self.settings.shaping)
        self._choose_snapshot()
        games = [actor.games for actor in self.actors]
        with self.evaluating():
            for mixture in games if self.steps == 0 else ():
                mixture.stagger(self.generator)
            rollouts = [self.collect(actor) for actor in self.actors]
        metrics = self.update(rollouts)
        self.steps += sum(len(experience.seat) for experience in rollouts)
        scores = {f"rollout/{name}": score for name, score in take_scores(games).items()}
        return (
            metrics
            | {"train/learning_rate": learning_rate, "train/entropy_weight": self.entropy_weight}
            | scores
        )

    def collect(self, actor: Actor) -> Experience:
        """Play `rollout_steps` moves a game, the opponents' included, and credit the learner's by GAE."""
        games, settings, rows = actor.games, self.settings, actor.rows
        memory = actor.memory.reshape(len(rows) * MAX_PLAYERS, -1).copy()
        steps, enough = list[Any](), games.moves + settings.rollout_steps * len(rows)
        while games.moves < enough or len(steps) < 2:
            steps.append(actor.step(self.generator))
        views, decisions, outcomes, final_values = zip(*steps)

        player, values = (
            np.stack([view.player for view in views]),
            np.stack([each.value for each in decisions]),
        )
        happened = Outcome(*map(np.concatenate, zip(*outcomes)))
        rewards = self.reward(happened).reshape(*player.shape, MAX_PLAYERS)
        still_to_come, last_values = actor.look_ahead(self.generator, self.reward)
        rewards[-1] += still_to_come
        credit = seat_advantages(
            player,
            rewards,
            happened.terminated.reshape(player.shape),
            happened.truncated.reshape(player.shape),
            values,
            gamma=settings.gamma,
            gae_lambda=settings.gae_lambda,
            last_values=last_values,
            final_values=np.stack(final_values),
        )

        def joined(name: str) -> Tensor:
            return torch.cat([self.policy.tensor(getattr(decision, name)) for decision in decisions])

        everything = Minibatch(
            observation=joined("observation"),
            features=joined("features") if self.policy.feature_set else None,
            action_mask=joined("action_mask"),
            action=joined("action"),
            old_log_prob=joined("log_prob"),
            old_value=self.policy.tensor(values.ravel()),
            advantage=self.policy.tensor(credit.advantages.ravel()),
            returns=self.policy.tensor(credit.returns.ravel()),
            players=self.policy.tensor(np.tile(games.players, len(steps))),
        )
        first = np.concatenate([decision.first for decision in decisions])
        return Experience(everything, (rows * MAX_PLAYERS + player).ravel(), first, memory)

    def reward(self, outcome: Outcome) -> np.ndarray:
        """What each seat is paid for each row of what happened: (rows, 4)."""
        paid = np.zeros_like(outcome.points, np.float32)
        paying = np.union1d(
            np.flatnonzero(outcome.terminated), np.flatnonzero(outcome.points != 0) // MAX_PLAYERS
        )
        players, points = outcome.players[paying, None], outcome.points[paying]
        won = (outcome.shares[paying] * players - 1) / (players - 1) * outcome.terminated[paying, None]
        # Shaping is a seat's lead in points, which sums to zero as the outcome does.
        lead = (points * players - points.sum(axis=1, keepdims=True)) / (players - 1)
        earned = np.where(outcome.pays_points[paying, None], points, won + self.shaping * lead)
        paid[paying] = earned * (np.arange(MAX_PLAYERS) < players)
        return paid

    def update(self, rollouts: list[Experience]) -> Metrics:
        """Learn from a rollout on each board."""
        reports = []
        for _ in range(self.settings.epochs):
            for minibatch in self._interleaved(rollouts):
                loss, metrics = self.loss(minibatch)
                self.descend(loss, self.settings.max_grad_norm)
                reports.append({"loss": loss.detach(), **metrics})
        self._latest = None
        advantages = torch.cat([experience.decisions.advantage for experience in rollouts])
        returns = torch.cat([experience.decisions.returns for experience in rollouts])
        unexplained = (advantages.var() / returns.var()).item()
        return averaged(reports) | {
            "train/explained_variance": 1 - unexplained if math.isfinite(unexplained) else 0
        }

    def _interleaved(self, rollouts: list[Experience]) -> Iterator[Minibatch]:
        """A minibatch is of one board. The boards take turns, so that all end together."""
        sources = [iter(self.minibatches(experience)) for experience in rollouts]
        used, sizes = np.zeros(len(rollouts)), [len(experience.seat) for experience in rollouts]
        while used.min() < math.inf:
            board = used.argmin()
            minibatch = next(sources[board], None)
            used[board] += math.inf if minibatch is None else len(minibatch.action) / sizes[board]
            if minibatch is not None:
                yield minibatch

    def minibatches(self, experience: Experience) -> Iterator[Minibatch]:
        """Every decision once, in a random order."""
        total, size = len(experience.seat), self.settings.batch_size
        if self.policy.memory_size:
            groups = self._whole_sequences(experience, max(total // size, 1))
        else:  # only the last differs in size, since torch prepares its kernels anew for each
            cuts = range(size, total - size // 2, size)
            groups = ((rows, None) for rows in np.split(self.generator.permutation(total), cuts))
        for rows, sequences in groups:
            chosen = self.policy.tensor(rows)
            columns = (
                None if each is None else each.index_select(0, chosen) for each in experience.decisions[:-1]
            )
            yield Minibatch(*columns, sequences=sequences)  # type: ignore[misc, arg-type]

    def _whole_sequences(self, experience: Experience, count: int) -> Iterator[tuple[np.ndarray, Any]]:
        """Each seat's decisions form a sequence. They are packed longest first."""
        by_seat = np.argsort(experience.seat, kind="stable")
        seats, starts, lengths = np.unique(experience.seat[by_seat], return_index=True, return_counts=True)
        for chosen in np.array_split(self.generator.permutation(len(seats)), min(count, len(seats))):
            chosen = chosen[np.argsort(-lengths[chosen], kind="stable")]
            steps = np.arange(lengths[chosen[0]])[:, None]
            present = steps < lengths[chosen]
            rows = by_seat[(starts[chosen] + steps)[present]]
            memory, first = map(
                self.policy.tensor, (experience.memory[seats[chosen]], experience.first[rows])
            )
            yield rows, Sequences(memory, first, present.sum(axis=1).tolist())

    def loss(self, minibatch: Minibatch) -> tuple[Tensor, Metrics]:
        """The paper's equation 9, negated, and metrics that are logged as train/NAME."""
        outputs, clip = self.outputs(minibatch), self.settings.clip_range
        logits = for_softmax(outputs.logits, minibatch.action_mask)
        log_policy = logits.log_softmax(dim=1)
        log_ratio = log_policy.gather(1, minibatch.action[:, None])[:, 0] - minibatch.old_log_prob
        ratio, advantage = log_ratio.exp(), minibatch.advantage
        if len(advantage) > 1:
            advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        policy_loss = -torch.min(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage).mean()
        value = self.policy.own_return(outputs.values, minibatch.players)
        value_loss = torch.nn.functional.mse_loss(value, minibatch.returns)
        entropy = -(logits.softmax(dim=1) * log_policy).sum() / len(logits)
        loss = policy_loss + self.settings.value_weight * value_loss - self.entropy_weight * entropy
        with torch.no_grad():
            return loss, {
                "policy_gradient_loss": policy_loss.detach(),
                "value_loss": value_loss.detach(),
                "entropy": entropy.detach(),
                "approx_kl": (ratio - 1 - log_ratio).mean(),
                "clip_fraction": ((ratio - 1).abs() > clip).float().mean(),
            }

    def _choose_snapshot(self) -> None:
        """One snapshot plays for a whole rollout, so that its moves make one batch."""
        if self._snapshot is None:
            return
        if not self.snapshots or self.steps - max(self.snapshots) >= self.settings.snapshot_every:
            self.snapshots[self.steps] = copy.deepcopy(self.network.state_dict())
        if len(self.snapshots) > self.settings.max_snapshots:
            del self.snapshots[min(self.snapshots)]
        self._snapshot.network.load_state_dict(self.snapshots[self.generator.choice(sorted(self.snapshots))])

    def tensors(self) -> Tensors:
        tensors = super().tensors()
        for index, actor in enumerate(self.actors):
            tensors |= prefixed(board_key("games", index), as_tensors(actor.arrays()))
        for step, weights in self.snapshots.items():
            tensors |= prefixed(f"snapshots/{step}", weights)
        return tensors

    def restore(self, tensors: Tensors) -> None:
        super().restore(tensors)
        self.snapshots = numbered("snapshots", tensors)
        for weights in self.snapshots.values():
            check_shapes(weights, self.network.state_dict())
        for index, actor in enumerate(self.actors):
            if games := under(board_key("games", index), tensors):
                actor.restore(as_arrays(games))
            else:  # format 1 did not keep them
                actor.games.reset(self.generator)
