"""PPO against any mix of the current policy, its past snapshots and other agents."""

import numpy as np

from dino_envs.algorithms.base import Tensors, Trainer, numbered, prefixed
from dino_envs.algorithms.rollouts import Collector
from dino_envs.algorithms.sb3_adapter import SeatwisePPO
from dino_envs.common.errors import UserError
from dino_envs.runs.config import Config, scheduled

_REPORTED = ("loss", "policy_gradient_loss", "value_loss", "approx_kl", "clip_fraction", "explained_variance")


class PpoTrainer(Trainer):
    values = "return"

    def __init__(self, config: Config, steps: int = 0) -> None:
        super().__init__(config, steps)
        self.settings = config.ppo
        self.model = SeatwisePPO(self.policy, self.settings)
        self.optimizers = [self.model.policy.optimizer]
        self.collector = Collector(config, self.policy, self.games, self.generator)
        self.snapshots: dict[int, Tensors] = {}  # by the step at which each was taken

    def iterate(self) -> dict[str, float]:
        settings = self.settings
        learning_rate, entropy, shaping = (
            scheduled(schedule, self.progress)
            for schedule in (self.config.learning_rate, settings.entropy, settings.shaping)
        )
        if self.collector.wants_snapshots:
            self._choose_snapshot()
        experience = self.collector.collect(shaping)
        if experience.valid.sum() < 2:
            raise UserError(
                "a rollout held too few of the learner's moves: raise num_envs or ppo.rollout_steps"
            )
        self.steps += len(experience.actions)
        logged = self.model.update(experience, learning_rate, entropy, self.generator)
        return {
            **{f"train/{name}": logged[f"train/{name}"] for name in _REPORTED},
            "train/entropy": -logged["train/entropy_loss"],
            "train/learning_rate": learning_rate,
            "train/entropy_weight": entropy,
            **{f"rollout/{name}": float(np.mean(scores)) for name, scores in self.collector.scores.items()},
        }

    def _choose_snapshot(self) -> None:
        """One snapshot plays for a whole rollout, so that its moves make one batch."""
        if not self.snapshots or self.steps - max(self.snapshots) >= self.settings.snapshot_every:
            weights = self.policy.network.state_dict()
            self.snapshots[self.steps] = {name: tensor.clone() for name, tensor in weights.items()}
        if len(self.snapshots) > self.settings.max_snapshots:
            del self.snapshots[min(self.snapshots)]
        chosen = self.generator.choice(sorted(self.snapshots))
        self.collector.snapshot.network.load_state_dict(self.snapshots[chosen])

    def tensors(self) -> Tensors:
        tensors = super().tensors()
        for step, weights in self.snapshots.items():
            tensors |= prefixed(f"snapshots/{step}", weights)
        return tensors

    def restore(self, tensors: Tensors) -> None:
        super().restore(tensors)
        self.snapshots = numbered("snapshots", tensors)
