"""PPO (Schulman and others, 2017) against any mix of the current policy, its past snapshots and other agents.

Each iteration collects T decisions in each of N games, credits them seat by seat, and learns from them.
"""

import copy
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from dino_envs.agents.policy import PolicyAgent
from dino_envs.algorithms.base import MinibatchAlgorithm
from dino_envs.algorithms.errors import batch_norm_in, gpu_memory_for
from dino_envs.algorithms.metrics import Metrics, averaged
from dino_envs.algorithms.muon import muon_for, split_hidden
from dino_envs.algorithms.rollout import (
    Actor,
    Experience,
    Minibatch,
    Outcome,
    interleaved,
    shuffled,
    whole_sequences,
)
from dino_envs.algorithms.setup import Opponents, Schedule, Setup
from dino_envs.algorithms.shares import share_loss
from dino_envs.common.errors import UserError
from dino_envs.common.schema import AnyCase, Count, Flag, Fraction, Positive, Schema, Weight, Whole
from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.policies.model import SNAPSHOTS, ValueMeaning
from dino_envs.policies.network_calls import for_softmax, learning_as_it_plays
from dino_envs.policies.network_state import load_network_tensors, network_tensors
from dino_envs.policies.networks.layers import Network
from dino_envs.policies.tensor_files import Tensors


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
            value_target: With `return`, the value is the mover's expected return. With `shares`, it is each
                seat's share of the win, which a search can use as it is. `gae_lambda` then applies at every
                decision, whichever seat makes it, and only the outcome may pay.
            value_weight: The weight of the value loss.
            max_grad_norm: The norm to which the gradient is clipped.
            shaping: The extra reward for each point of lead that a seat gains over the mean of the other
                seats, as a schedule. Evaluation never includes it.
            snapshot_every: The number of steps between snapshots of the policy, for the opponent `snapshots`.
            max_snapshots: The number of snapshots to keep. The newest are kept, and one of them is drawn for
                each rollout.
            optimizer: `adam` uses Adam for all weights. `muon` uses Muon for the hidden layers, which learns
                Dominance in far fewer steps.
            weight_decay: Muon's weight decay. Its steps have a fixed size, so without decay the weights only
                grow, and the higher the learning rate, the more decay they need.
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
        value_target: Annotated[Literal["return", "shares"], AnyCase] = "return"
        value_weight: Weight = 0.5
        max_grad_norm: Positive = 0.5
        shaping: Schedule = [0.0]
        snapshot_every: Count = 500_000
        max_snapshots: Annotated[Whole, Field(ge=1, le=1000)] = 10
        optimizer: Annotated[Literal["adam", "muon"], AnyCase] = "adam"
        weight_decay: Weight = 0.01

    def __init__(self, settings: Any, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.entropy_weight = self.shaping = 0.0
        self.snapshots: dict[int, Tensors] = {}  # past weights, by the step at which each was taken
        self._past_policy = copy.deepcopy(self.policy) if SNAPSHOTS in self.policy.value.against else None
        self.actors = [self._actor(board) for board in setup.by_board()]

    def _actor(self, board: Setup) -> Actor:
        named_agents = {}
        if self._past_policy is not None:
            named_agents[SNAPSHOTS] = PolicyAgent(self._past_policy.tied_to(board.game), temperature=1.0)
        games = self.make_games(
            self.settings.opponents, board, mixed_tables=self.settings.mixed_tables, named_agents=named_agents
        )
        games.reset()
        return Actor(self.policies[board.game.observation_shape], games)

    def iterate(self) -> Metrics:
        """Collect a rollout on each size of board, learn from the rollouts, and return the metrics."""
        learning_rate = self.set_learning_rate()
        self.entropy_weight = self.scheduled(self.settings.entropy)
        self.shaping = self.scheduled(self.settings.shaping)
        self._choose_snapshot()

        with self.evaluating(), gpu_memory_for("a rollout", "num_envs or ppo.rollout_steps"):
            if self.steps == 0:
                for actor in self.actors:
                    actor.games.stagger()
            rollouts = [self.collect(actor) for actor in self.actors]
        with gpu_memory_for("an update", "ppo.batch_size or the network's size"):
            # The ratio compares this policy with the one that played, so dropout has to stay off.
            with learning_as_it_plays([policy.network for policy in self.policies.values()]):
                metrics = self.update(rollouts)
            self._update_statistics(rollouts)
        self.steps += sum(len(experience.seat) for experience in rollouts)

        schedules = {"train/learning_rate": learning_rate, "train/entropy_weight": self.entropy_weight}
        return metrics | schedules | self._scores()

    def collect(self, actor: Actor) -> Experience:
        """Play one rollout, and compute the advantage of each of the learner's decisions by GAE.

        A rollout is about `rollout_steps` moves in each game, counting the opponents' moves.

        Args:
            actor: The learner with its games on one size of board. `actor.games` are the `TrainingGames`,
                and `actor.play()` makes one step in all of them.

        Returns:
            The rollout, whose `decisions` field holds every decision as one minibatch.
        """
        games, settings = actor.games, self.settings
        first_memory = actor.memory.flatten(0, 1)
        enough = games.moves + settings.rollout_steps * games.num_envs
        turns = [actor.play(), actor.play()]
        while games.moves < enough:
            turns.append(actor.play())
        befores, decisions, _, _ = zip(*turns)
        players = torch.stack([step.players for step in befores])  # (T, N)
        values = torch.stack([decision.value for decision in decisions])

        if settings.value_target == "shares":
            shares = actor.share_targets(turns, settings.gae_lambda)
            advantages = (shares[..., 0] * players - 1) / (players - 1) - values
        else:
            shares = None
            advantages = actor.advantages(turns, self.reward, settings.gamma, settings.gae_lambda)

        def joined(columns: Iterable[Tensor]) -> Tensor:
            return torch.cat(list(columns)).to(self.device)

        everything = Minibatch(
            observation=joined(decision.observation for decision in decisions),
            features=joined(decision.features for decision in decisions) if self.policy.feature_set else None,
            action_mask=joined(step.action_mask for step in befores),
            action=joined(decision.action for decision in decisions),
            old_log_prob=joined(decision.log_prob for decision in decisions),
            old_value=joined(values),
            advantage=joined(advantages),
            returns=joined(advantages + values),
            players=joined(players),
            shares=None if shares is None else joined(shares),
        )
        movers = torch.stack([step.player for step in befores])
        seats = torch.arange(games.num_envs, device=games.device) * MAX_PLAYERS + movers
        return Experience(everything, joined(seats), joined(step.first for step in befores), first_memory)

    def reward(self, outcome: Outcome) -> Tensor:
        """Compute each seat's reward. Override this to train on rewards of your own.

        The default is the outcome plus any shaping, or the points if the game's `reward` option is `points`.

        Args:
            outcome: What followed R of the learner's actions.

        Returns:
            The rewards by absolute seat, `(R, 4)`. Those of empty seats are ignored.
        """
        if not self.shaping:
            return outcome.rewards
        points, players = outcome.points, outcome.players[:, None]
        # Each seat's points less the mean of the others'. It sums to zero, as the outcome does.
        lead = (points * players - points.sum(dim=1, keepdim=True)) / (players - 1)
        return outcome.rewards + self.shaping * lead * ~outcome.pays_points[:, None]

    def update(self, rollouts: list[Experience]) -> Metrics:
        """Train the network on the rollouts for `epochs` passes.

        Args:
            rollouts: What `collect` returned for each size of board.

        Returns:
            The means of the minibatches' metrics as `train/NAME`, and `train/explained_variance`.
        """
        reports, sizes = [], [len(experience.seat) for experience in rollouts]
        for _ in range(self.settings.epochs):
            for minibatch in interleaved([self.minibatches(experience) for experience in rollouts], sizes):
                reports.append(self.learn_from(minibatch, self.settings.max_grad_norm))

        advantages = torch.cat([experience.decisions.advantage for experience in rollouts])
        returns = torch.cat([experience.decisions.returns for experience in rollouts])
        unexplained = (advantages.var() / returns.var()).item()
        explained = 1 - unexplained if math.isfinite(unexplained) else 0
        return averaged(reports) | {"train/explained_variance": explained}

    def minibatches(self, experience: Experience) -> Iterator[Minibatch]:
        """Split a rollout into the minibatches of one epoch.

        Args:
            experience: A rollout that `collect` returned.

        Returns:
            An iterator of minibatches that hold every decision once, in a random order. For a network with
            memory, each seat's decisions stay together as a sequence.
        """
        if self.policy.memory_size:
            return whole_sequences(experience, self.settings.batch_size, self.generator)
        return shuffled(experience, self.settings.batch_size)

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
        logits = for_softmax(outputs.logits, minibatch.action_mask)
        log_policy = logits.log_softmax(dim=1)  # (B, A)
        log_prob = log_policy.gather(1, minibatch.action[:, None])[:, 0]
        log_ratio = log_prob - minibatch.old_log_prob
        ratio = log_ratio.exp()
        advantage = minibatch.advantage
        if len(advantage) > 1:
            advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        policy_loss = -torch.min(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage).mean()

        if minibatch.shares is None:
            value = self.policy.own_return(outputs.values, minibatch.players)
            value_loss = torch.nn.functional.mse_loss(value, minibatch.returns)
        else:
            value_loss = share_loss(outputs.values, minibatch.shares, minibatch.players)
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

    def make_optimizers(self) -> list[torch.optim.Optimizer]:
        """Create Adam and, with `optimizer: muon`, a Muon optimiser for the hidden layers."""
        hidden, rest = split_hidden(self.policy, self.settings.optimizer == "muon")
        adam = torch.optim.Adam([{"params": rest}], eps=1e-5, fused=True)
        return [adam, *muon_for(hidden, self.settings.weight_decay, self.policy)]

    def _update_statistics(self, rollouts: list[Experience]) -> None:
        """Show the rollouts to the network in training mode, if it keeps statistics as batch norm does."""
        if isinstance(self.network, Network) or next(self.network.buffers(), None) is None:
            return
        with torch.no_grad():
            for experience in rollouts:
                for minibatch in self.minibatches(experience):
                    self.outputs(minibatch)

    def _choose_snapshot(self) -> None:
        """Take a snapshot if one is due, and draw one for the whole rollout, so that its moves batch."""
        if self._past_policy is None:
            return
        if not self.snapshots or self.steps - max(self.snapshots) >= self.settings.snapshot_every:
            self.snapshots[self.steps] = {
                name: each.clone() for name, each in network_tensors(self.network).items()
            }
        if len(self.snapshots) > self.settings.max_snapshots:
            del self.snapshots[min(self.snapshots)]
        drawn = self.generator.choice(sorted(self.snapshots))
        load_network_tensors(self._past_policy.network, self.snapshots[drawn])

    def _scores(self) -> Metrics:
        """Return the mean share of the win against each opponent in this iteration, over all boards."""
        totals: dict[str, np.ndarray] = {}
        for actor in self.actors:
            for name, (score, episodes) in actor.games.scores().items():
                totals[name] = totals.get(name, 0) + np.array([score * episodes, episodes])
        return {f"rollout/{name}": float(won / episodes) for name, (won, episodes) in sorted(totals.items())}

    # What a run asks about the method

    @classmethod
    def opponents(cls, settings: Any, setup: Setup) -> list[Mapping[str, float]]:
        return [variant.opponents or settings.opponents for variant in setup.variants]

    @classmethod
    def check(cls, settings: Any, setup: Setup) -> None:
        network = setup.outline()
        if getattr(network, "memory_size", 0) and (layer := batch_norm_in(network)):
            raise UserError(
                f"a network with memory cannot train with batch norm, as in {layer}: it is run one step at a "
                "time, and a step may hold a single decision. Use layer norm."
            )
        pays_points = any(variant.game.pay_points for variant in setup.variants)
        pays_more = pays_points or any(settings.shaping) or cls.reward is not PPO.reward
        if settings.value_target == "shares" and (pays_more or settings.gamma < 1):
            raise UserError(
                "'ppo.value_target: shares' learns from the undiscounted outcome alone. Set 'ppo.shaping' "
                "to 0 and 'ppo.gamma' to 1, and use neither 'reward: points' nor a reward method of your own."
            )
        setup.check_rollout_fits(settings.rollout_steps, "ppo.rollout_steps", copies=2)
        setup.check_minibatch_fits(
            min(settings.batch_size, setup.num_envs * settings.rollout_steps), "ppo.batch_size"
        )

    def value_meaning(self) -> ValueMeaning:
        mixtures = self.opponents(self.settings, self.setup)
        against = {name for mixture in mixtures for name, weight in mixture.items() if weight}
        reward: Any = "outcome"
        if any(variant.game.pay_points for variant in self.setup.variants):
            reward = "points"
        elif any(self.settings.shaping):
            reward = "shaped"
        # Shares from an earlier stage serve as long as the outcome is all that pays.
        starts_with_shares = self.setup.start is not None and self.setup.start.value.kind == "shares"
        kind: Any = "shares" if starts_with_shares and reward == "outcome" else self.settings.value_target
        return ValueMeaning(
            kind=kind, against=tuple(sorted(against)), reward=reward, gamma=self.settings.gamma
        )

    def aids(self) -> dict[str, bool | None]:
        aids = self.aids_in_setup()
        if any(self.settings.shaping):
            aids["shaping"] = True
        elif type(self).reward is not PPO.reward:
            aids["shaping"] = None
        return aids
