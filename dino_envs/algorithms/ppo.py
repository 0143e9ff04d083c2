"""PPO (Schulman and others, 2017) against any mix of the current policy, its past snapshots and other agents.

Each iteration collects T decisions in each of N games, credits them seat by seat, and learns from them.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from dino_envs.algorithms.actor import Actor, Turn
from dino_envs.algorithms.base import MinibatchAlgorithm
from dino_envs.algorithms.metrics import Metrics, averaged
from dino_envs.algorithms.minibatches import (
    Experience,
    Minibatch,
    Sequences,
    interleaved,
    selected,
    shuffled,
    whole_sequences,
)
from dino_envs.algorithms.muon import muon_for, split_hidden
from dino_envs.algorithms.numpy_interface import Outcome, outcome_of, take_scores
from dino_envs.algorithms.setup import MAX_ROLLOUT, Opponents, Schedule, Setup, is_own
from dino_envs.algorithms.snapshots import SnapshotPlayer
from dino_envs.algorithms.stored_games import board_key
from dino_envs.algorithms.troubles import batch_norm_in, gpu_memory_for, say_on_the_host, warn_if_modes_differ
from dino_envs.common.errors import UserError
from dino_envs.common.limits import check_memory
from dino_envs.common.schema import AnyCase, Count, Flag, Fraction, Positive, Schema, Weight, Whole
from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.engine.rules import outcome_reward
from dino_envs.envs.returns import Steps, finite_numbers
from dino_envs.envs.tensors import host_copy
from dino_envs.experience.advantages import tensor_advantages
from dino_envs.policies.devices import own_generators
from dino_envs.policies.logits import for_softmax
from dino_envs.policies.tensor_files import Tensors, numbered, prefixed, under
from dino_envs.policies.values import SNAPSHOTS, ValueMeaning

MUON_WEIGHT_DECAY = 0.01  # its steps have a fixed size, so without decay the weights only grow


def lead_in_points(points: Any, players: Any) -> Any:
    """Each seat's points less the mean of the others'. It sums to zero, as the outcome does."""
    return (points * players - points.sum(-1)[..., None]) / (players - 1)


class PPO(MinibatchAlgorithm):
    """Proximal Policy Optimization with action masks, and with advantages computed seat by seat.

    The learner plays against any mix of itself, its past snapshots and other agents. Each iteration calls
    `collect` and then `update`. Override `loss` to change what is learned, or `reward` to change what is
    paid. A run constructs the class from a config, and everything that `Algorithm` offers is available.

    Attributes:
        entropy_weight: The value of the schedule `ppo.entropy` in this iteration.
        shaping: The value of the schedule `ppo.shaping` in this iteration.
    """

    section = "ppo"
    not_saved = (
        "actors",
        "entropy_weight",
        "shaping",
        "snapshots",
        "_snapshot_player",
        "_has_compared_modes",
    )

    class Settings(Schema):
        """The `ppo` section: the settings of Proximal Policy Optimization.

        Attributes:
            opponents: The training opponents: one name, a list of names, or names with weights. Each episode
                draws one of them. A name is any agent, `self` for the current policy in every seat, or
                `snapshots` for past versions of the policy.
            mixed_tables: Whether each of the other seats draws its own opponent. Otherwise one opponent holds
                them all.
            rollout_steps: The number of moves in each game between updates, including the opponents' moves.
            batch_size: The number of decisions in a minibatch. The last minibatch takes what is left over.
            epochs: The number of passes over each rollout.
            gamma: The discount factor. It is applied once for each of a seat's own actions.
            gae_lambda: The lambda of generalised advantage estimation. In a game with dice, low values learn
                faster, unless the observation leaves out what was seen earlier.
            clip_range: How far the probability ratio may move from 1 before the objective is clipped.
            entropy: The weight of the entropy bonus, as a schedule. Gigantosaurus does better if it starts at
                0.1 or more.
            value_weight: The weight of the value loss.
            max_grad_norm: The norm to which the gradient is clipped.
            shaping: The extra reward for each point of lead that a seat gains over the mean of the other
                seats, as a schedule. Evaluation never includes it.
            snapshot_every: The number of steps between snapshots of the policy, for the opponent `snapshots`.
            max_snapshots: The number of snapshots to keep. The newest are kept, and one of them is drawn for
                each rollout.
            optimizer: `adam` uses Adam for all weights. `muon` uses Muon for the hidden layers, which learns
                Dominance in far fewer steps.
        """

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
        if setup.outline_attribute("memory_size") and (layer := batch_norm_in(setup.outline())):
            raise UserError(
                f"a network with memory cannot train with batch norm, as in {layer}: it is run one step at a "
                "time, and a step may hold a single decision. Use layer norm."
            )
        setup = setup.largest_board()
        check_memory(
            "a rollout", 2 * decisions * setup.decision_bytes(), "Lower num_envs or ppo.rollout_steps."
        )
        setup.check_batch_fits(min(settings.batch_size, decisions), "ppo.batch_size")

    def __init__(self, settings: Any, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.snapshots: dict[int, Tensors] = {}  # past weights, by the step at which each was taken
        self._snapshot_player = None
        if SNAPSHOTS in self.policy.value.against:
            self._snapshot_player = SnapshotPlayer(
                self.policy, settings.snapshot_every, settings.max_snapshots
            )
        self.actors = [self._actor(board) for board in setup.by_board()]
        self.entropy_weight = self.shaping = 0.0  # their schedules' values, in this iteration
        self._has_compared_modes = False
        if setup.games_device != "cpu" and self._has_own_reward:
            say_on_the_host(f"The reward of {type(self).__name__}, which is computed in NumPy,")

    def _actor(self, board: Setup) -> Actor:
        mixtures = [_with_own_names_lowered(mixture) for mixture in self.opponents(self.settings, board)]
        variants = tuple(replace(each, opponents=mixture) for each, mixture in zip(board.variants, mixtures))
        games = self.make_games(
            board=replace(board, variants=variants),
            mixed_tables=self.settings.mixed_tables,
            named_agents={SNAPSHOTS: self._snapshot_player.agent_for(board.game)}
            if self._snapshot_player
            else {},
        )
        games.reset()
        return Actor(self.policies[board.game.observation_shape], games)

    def value_meaning(self) -> ValueMeaning:
        against = set()
        for mixture in self.opponents(self.settings, self.setup):
            against |= {name for name, weight in _with_own_names_lowered(mixture).items() if weight}
        reward: Any = "outcome"
        if any(variant.game.pay_points for variant in self.setup.variants):
            reward = "points"
        elif any(self.settings.shaping):
            reward = "shaped"
        # Shares from an earlier stage serve as long as the outcome is all that pays.
        starts_with_shares = self.setup.start is not None and self.setup.start.value.kind == "shares"
        kind: Any = "shares" if starts_with_shares and reward == "outcome" else "return"
        return ValueMeaning(
            kind=kind, against=tuple(sorted(against)), reward=reward, gamma=self.settings.gamma
        )

    def aids(self) -> dict[str, bool | None]:
        aids = self.aids_in_setup()
        if any(self.settings.shaping):
            aids["shaping"] = True
        elif self._has_own_reward:
            aids["shaping"] = None
        return aids

    def make_optimizers(self) -> list[torch.optim.Optimizer]:
        """Create Adam and, with `optimizer: muon`, a Muon optimiser for the hidden layers."""
        hidden, rest = split_hidden(self.network, self.settings.optimizer == "muon")
        adam = torch.optim.Adam([{"params": rest}], eps=1e-5, fused=True)
        return [adam, *muon_for(hidden, MUON_WEIGHT_DECAY, self.policy)]

    def iterate(self) -> Metrics:
        """Collect a rollout on each size of board, learn from the rollouts, and return the metrics."""
        learning_rate = self.set_learning_rate()
        self.entropy_weight = self.scheduled(self.settings.entropy)
        self.shaping = self.scheduled(self.settings.shaping)
        self._choose_snapshot()

        with self.evaluating(), gpu_memory_for("a rollout", "num_envs or ppo.rollout_steps"):
            if self.steps == 0:
                for actor in self.actors:
                    actor.training_games.stagger()
            rollouts = [self.collect(actor) for actor in self.actors]
        with gpu_memory_for("an update", "ppo.batch_size or the network's size"):
            metrics = self.update(rollouts)
        self.steps += sum(len(experience.seat) for experience in rollouts)

        schedules = {"train/learning_rate": learning_rate, "train/entropy_weight": self.entropy_weight}
        scores = take_scores(actor.games for actor in self.actors)
        return metrics | schedules | {f"rollout/{name}": score for name, score in scores.items()}

    def _choose_snapshot(self) -> None:
        if self._snapshot_player:
            self._snapshot_player.choose(self.snapshots, self.steps, self.generator)

    def collect(self, actor: Actor) -> Experience:
        """Play one rollout, and compute the advantage of each of the learner's decisions by GAE.

        A rollout is about `rollout_steps` moves in each game, counting the opponents' moves.

        Args:
            actor: The learner with its games on one size of board. `actor.play()` makes one step in tensors,
                and `actor.step(generator)` makes the same step in NumPy.

        Returns:
            The rollout, whose `decisions` field holds every decision as one minibatch.
        """
        games, settings = actor.training_games, self.settings
        first_memory = host_copy(actor.seat_memory.flatten(0, 1))
        enough = games.moves + settings.rollout_steps * games.num_envs
        turns = [actor.play(), actor.play()]
        while games.moves < enough:
            turns.append(actor.play())
        befores, decisions, afters, _ = zip(*turns)

        rewards = self._pay(actor, turns)
        still_to_come, last_values = actor.bootstrap(lambda later_turns: self._pay(actor, later_turns))
        rewards[-1] += still_to_come
        steps = Steps(
            player=torch.stack([step.player for step in befores]),
            rewards=rewards,
            terminated=torch.stack([step.terminated for step in afters]),
            truncated=torch.stack([step.truncated for step in afters]),
            values=torch.stack([decision.value for decision in decisions]),
            last_values=last_values,
            final_values=actor.final_values(turns),
        )
        credit = tensor_advantages(steps, settings.gamma, settings.gae_lambda)

        def joined(columns: Iterable[Tensor]) -> Tensor:
            return torch.cat(list(columns)).to(self.device)

        everything = Minibatch(
            observation=joined(decision.observation for decision in decisions),
            features=joined(decision.features for decision in decisions) if self.policy.feature_set else None,
            action_mask=joined(step.action_mask for step in befores),
            action=joined(decision.action for decision in decisions),
            old_log_prob=joined(decision.log_prob for decision in decisions),
            old_value=joined(steps.values),
            advantage=joined(credit.advantages),
            returns=joined(credit.returns),
            players=joined(step.players for step in befores),
        )
        seats = actor.rows * MAX_PLAYERS + host_copy(steps.player)
        first = host_copy(torch.cat([step.first for step in befores]))
        return Experience(everything, seats.ravel(), first, first_memory)

    def _pay(self, actor: Actor, turns: Sequence[Turn]) -> Tensor:
        """(T, N, 4): the games' own rewards with any shaping, or else what a subclass's `reward` says."""
        games = actor.training_games
        if self._has_own_reward:
            outcome = outcome_of(games, [(turn.before, turn.after) for turn in turns])
            paid = finite_numbers("what reward returns", self.reward(outcome), outcome.points.shape)
            return torch.tensor(paid, device=games.device).view(len(turns), -1, MAX_PLAYERS)
        rewards = torch.stack([turn.after.rewards for turn in turns])
        if self.shaping:
            points = torch.stack([turn.after.points for turn in turns])
            players = torch.stack([turn.before.players for turn in turns])[..., None]
            rewards += self.shaping * lead_in_points(points, players) * ~games.pays_points[:, None]
        return rewards

    @property
    def _has_own_reward(self) -> bool:
        return getattr(self.reward, "__func__", None) is not _BUILT_IN_REWARD

    def reward(self, outcome: Outcome) -> np.ndarray:
        """Compute each seat's reward. Override this to train on rewards of your own.

        The default is the outcome plus any shaping, or the points if the game's `reward` option is `points`.
        An override runs in NumPy on the CPU, even if the games are on a GPU.

        Args:
            outcome: What followed R of the learner's actions, as a named tuple of NumPy arrays. It has
                `terminated`, `truncated`, `players` and `pays_points`, each `(R,)`; `points` and `shares` of
                the win, each `(R, 4)` by absolute seat; and `cut_short`, the last state of each truncated
                episode.

        Returns:
            The rewards by absolute seat, `(R, 4)` float32.
        """
        players = outcome.players[:, None]
        won = outcome_reward(outcome.shares, players) * outcome.terminated[:, None]  # type: ignore[arg-type]
        shaped = won + self.shaping * lead_in_points(outcome.points, players)
        paid = np.where(outcome.pays_points[:, None], outcome.points, shaped)
        is_seated = np.arange(MAX_PLAYERS) < players
        return (paid * is_seated).astype(np.float32)

    def update(self, rollouts: list[Experience]) -> Metrics:
        """Train the network on the rollouts for `epochs` passes.

        Args:
            rollouts: What `collect` returned for each size of board.

        Returns:
            The means of the minibatches' metrics as `train/NAME`, and `train/explained_variance`.
        """
        reports = []
        for _ in range(self.settings.epochs):
            for minibatch in self._interleaved(rollouts):
                reports.append(self.learn_from(minibatch, self.settings.max_grad_norm))

        advantages = torch.cat([experience.decisions.advantage for experience in rollouts])
        returns = torch.cat([experience.decisions.returns for experience in rollouts])
        unexplained = (advantages.var() / returns.var()).item()
        explained = 1 - unexplained if math.isfinite(unexplained) else 0
        return averaged(reports) | {"train/explained_variance": explained}

    def _interleaved(self, rollouts: list[Experience]) -> Iterator[Minibatch]:
        """A minibatch is of one board. The boards take turns, so that all end together."""
        boards = [self.minibatches(experience) for experience in rollouts]
        return interleaved(boards, sizes=[len(experience.seat) for experience in rollouts])

    def minibatches(self, experience: Experience) -> Iterator[Minibatch]:
        """Split a rollout into the minibatches of one epoch.

        Args:
            experience: A rollout that `collect` returned.

        Returns:
            An iterator of minibatches that hold every decision once, in a random order. For a network with
            memory, each seat's decisions stay together as a sequence.
        """
        size = self.settings.batch_size
        if not self.policy.memory_size:
            yield from shuffled(experience, size)
            return
        for rows, sequences in self._whole_sequences(experience, max(len(experience.seat) // size, 1)):
            yield selected(experience.decisions, self.policy.tensor(rows), sequences)

    def _whole_sequences(self, experience: Experience, count: int) -> Iterator[tuple[np.ndarray, Sequences]]:
        return whole_sequences(experience, count, self.generator)

    def loss(self, minibatch: Minibatch) -> tuple[Tensor, Metrics]:
        """Compute PPO's clipped loss, with its value and entropy terms.

        This is equation 9 of Schulman and others (2017), negated. Advantages are normalised within the
        minibatch.

        Args:
            minibatch: B of the learner's decisions.

        Returns:
            The loss as a scalar tensor, and a dict of numbers or scalar tensors that are logged as
            `train/NAME`.
        """
        outputs, clip = self.outputs(minibatch), self.settings.clip_range
        if not self._has_compared_modes:
            self._has_compared_modes = True
            with self.evaluating(), own_generators({self.device}):
                warn_if_modes_differ(outputs, self.outputs(minibatch))

        logits = for_softmax(outputs.logits, minibatch.action_mask)
        log_policy = logits.log_softmax(dim=1)  # (B, A)
        log_prob = log_policy.gather(1, minibatch.action[:, None])[:, 0]
        log_ratio = log_prob - minibatch.old_log_prob
        ratio = log_ratio.exp()
        advantage = minibatch.advantage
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

    def tensors(self) -> Tensors:
        tensors = super().tensors()
        for index, actor in enumerate(self.actors):
            tensors |= prefixed(board_key("games", index), actor.tensors())
        for step, weights in self.snapshots.items():
            tensors |= prefixed(f"snapshots/{step}", weights)
        return tensors

    def restore(self, tensors: Tensors) -> None:
        super().restore(tensors)
        self.snapshots = numbered("snapshots", tensors)
        if self._snapshot_player:
            for weights in self.snapshots.values():
                self._snapshot_player.load(weights)  # to see that they fit
        for index, actor in enumerate(self.actors):
            actor.restore(under(board_key("games", index), tensors))


_BUILT_IN_REWARD = PPO.reward


def _with_own_names_lowered(mixture: Mapping[str, float]) -> dict[str, float]:
    weights: dict[str, float] = {}
    for name, weight in mixture.items():
        name = name.lower() if is_own(name) else name
        weights[name] = weights.get(name, 0.0) + weight
    return weights
