"""MaskablePPO's update, on our networks and on experience that is credited seat by seat."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.buffers import MaskableRolloutBufferSamples
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.logger import Logger

from dino_envs.algorithms.rollouts import Experience
from dino_envs.envs.spaces import action_space, observation_space
from dino_envs.policies.networks import masked
from dino_envs.policies.policy import Policy
from dino_envs.runs.config import PpoConfig


class Sequences(NamedTuple):
    """Stands in for the observations of a minibatch when the network has memory."""

    observations: torch.Tensor
    first: torch.Tensor
    state: torch.Tensor
    widths: list[int]
    valid: torch.Tensor


class _Policy(MaskableActorCriticPolicy):
    def __init__(self, *spaces_and_schedule: Any, policy: Policy) -> None:
        self._ours = policy
        super().__init__(*spaces_and_schedule)

    def _build(self, lr_schedule: Any) -> None:
        self.network = self._ours.network
        self.optimizer = torch.optim.Adam(self.parameters(), eps=1e-5, fused=True)

    def evaluate_actions(self, obs: Any, actions: torch.Tensor, action_masks: Any = None) -> Any:
        obs, players = obs
        if isinstance(obs, Sequences):
            logits, values = (output[obs.valid] for output in self._ours.unroll(*obs[:-1])[:2])
        else:
            logits, values = self._ours.forward(obs)
        log_policy = masked(logits, action_masks).log_softmax(dim=1)
        entropy = -(log_policy.clamp(min=-50).exp() * log_policy * action_masks).sum(dim=1)
        return self._ours.own_return(values, players), log_policy.gather(1, actions[:, None])[:, 0], entropy


class _Buffer:
    """The part of a rollout buffer that `MaskablePPO.train` reads."""

    def __init__(self, experience: Experience, policy: Policy, generator: np.random.Generator) -> None:
        self.experience, self.policy, self.generator = experience, policy, generator
        self.values = experience.values[experience.valid]
        self.returns = self.values + experience.advantages[experience.valid]

    def get(self, batch_size: int) -> Iterator[MaskableRolloutBufferSamples]:
        data, tensor = self.experience, self.policy.tensor
        batches = max(len(self.values) // batch_size, 1)
        for inputs, rows in (self._sequences if self.policy.network.memory else self._steps)(batches):
            if len(rows) > 1:  # advantages are normalised, which takes two
                seen: Any = inputs, tensor(data.players[rows])
                values, advantages = data.values[rows], data.advantages[rows]
                columns = data.actions[rows], values, data.log_probs[rows], advantages, values + advantages
                yield MaskableRolloutBufferSamples(seen, *map(tensor, (*columns, data.masks[rows])))

    def _steps(self, batches: int) -> Iterator[tuple[Any, np.ndarray]]:
        for rows in np.array_split(
            self.generator.permutation(np.flatnonzero(self.experience.valid)), batches
        ):
            yield self.policy.tensor(self.experience.observations[rows]), rows

    def _sequences(self, batches: int) -> Iterator[tuple[Any, np.ndarray]]:
        """Each seat's decisions form a sequence. They are packed longest first."""
        data, tensor = self.experience, self.policy.tensor
        by_seat = np.argsort(data.seats, kind="stable")
        seats, starts, lengths = np.unique(data.seats[by_seat], return_index=True, return_counts=True)
        for chosen in np.array_split(self.generator.permutation(len(seats)), min(batches, len(seats))):
            chosen = chosen[np.argsort(-lengths[chosen], kind="stable")]
            steps = np.arange(lengths[chosen[0]])[:, None]
            present = steps < lengths[chosen]
            rows = by_seat[(starts[chosen] + steps)[present]]
            inputs = Sequences(
                tensor(data.observations[rows]),
                tensor(data.first[rows]),
                tensor(data.memories[seats[chosen]]),
                present.sum(axis=1).tolist(),
                tensor(data.valid[rows]),
            )
            yield inputs, rows[data.valid[rows]]


class SeatwisePPO(MaskablePPO):
    def __init__(self, policy: Policy, settings: PpoConfig) -> None:
        super().__init__(
            _Policy,
            None,  # type: ignore[arg-type]
            learning_rate=lambda _: self._learning_rate,
            n_steps=1,
            batch_size=settings.batch_size,
            n_epochs=settings.epochs,
            clip_range=settings.clip_range,
            vf_coef=settings.value_weight,
            max_grad_norm=settings.max_grad_norm,
            policy_kwargs={"policy": policy},
            device=policy.device,
            _init_setup_model=False,
        )
        self._ours, self._learning_rate = policy, 0.0
        self.observation_space, self.action_space = observation_space(policy.game), action_space(policy.game)
        self.n_envs = 1
        self._setup_model()
        self.set_logger(Logger(None, []))

    def update(
        self, experience: Experience, learning_rate: float, entropy: float, generator: np.random.Generator
    ) -> dict[str, float]:
        self._learning_rate, self.ent_coef = learning_rate, entropy
        self.rollout_buffer = _Buffer(experience, self._ours, generator)  # type: ignore[assignment]
        self.train()
        return dict(self.logger.name_to_value)
