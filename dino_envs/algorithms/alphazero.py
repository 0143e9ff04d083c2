"""Gumbel AlphaZero (Danihelka and others, 2022): the network learns to predict what a search with it finds.

Each iteration plays T moves in each of N games, adds them to a buffer, and learns from samples of that.
"""

from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import torch
from pydantic import BeforeValidator, Field
from torch import Tensor

from dino_envs.algorithms.base import (
    MAX_ROLLOUT,
    Algorithm,
    DivergedError,
    Metrics,
    Setup,
    as_arrays,
    as_tensors,
    averaged,
)
from dino_envs.algorithms.mixture import Mixture
from dino_envs.algorithms.muon import Muon
from dino_envs.common.errors import UserError
from dino_envs.common.limits import check_memory
from dino_envs.common.schema import AnyCase, Count, Fraction, Positive, Schema, Weight, Whole, listed
from dino_envs.engine.chance import gumbel_noise
from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.policies.devices import has_native_bfloat16
from dino_envs.policies.model import NotFiniteError
from dino_envs.policies.policy import Outputs, masked, share_logits
from dino_envs.policies.tensor_files import Tensors, prefixed, under
from dino_envs.policies.values import SELF, ValueMeaning, softmax_shares
from dino_envs.search import gumbel

MAX_GRAD_NORM = 2.0
Positions = dict[str, np.ndarray]  # observations, masks, policies, shares and players, a row for each


class Minibatch(NamedTuple):
    """B positions from the buffer, as tensors on the policy's device."""

    observation: Tensor  # (B, ...) int8
    features: Tensor | None  # (B, ...) int8, if the network takes them
    action_mask: Tensor  # (B, A) int8
    policy: Tensor  # (B, A), the search's improved policy
    shares: Tensor  # (B, 4), the target for each seat's share of the win, the mover's first
    players: Tensor  # (B,), at that table


def rotated(shares: np.ndarray, by: np.ndarray, players: np.ndarray) -> np.ndarray:
    """Shares by seat, counted from seat `by`."""
    seats = np.arange(MAX_PLAYERS)
    order = np.where(seats < players[..., None], (seats + by[..., None]) % players[..., None], seats)
    return np.take_along_axis(shares, order, axis=-1)


def value_targets(searched: np.ndarray, ended: np.ndarray, final: np.ndarray, td_lambda: float) -> np.ndarray:
    """TD(lambda) on the searches' win shares. All are (T, N, ...) and by absolute seat."""
    targets, later = np.empty_like(searched), searched[-1]
    for step in reversed(range(len(searched))):
        later = np.where(ended[step, :, None], final[step], later)
        later = targets[step] = (1 - td_lambda) * searched[step] + td_lambda * later
    return targets


class AlphaZero(Algorithm):
    """Self-play guided by search, with a value for each seat. Override `loss` to change what it learns."""

    section = "alphazero"

    class Settings(Schema):
        simulations: Annotated[
            list[Annotated[Whole, Field(ge=2, le=2000)]], Field(min_length=1), BeforeValidator(listed)
        ] = [16]
        candidates: Annotated[Whole, Field(ge=2, le=256)] = 8
        rollout_steps: Annotated[Whole, Field(ge=2, le=10_000)] = 24
        guidance: Fraction = 1.0
        guidance_until: Annotated[Fraction, Field(gt=0)] = 0.1
        td_lambda: Fraction = 0.8
        buffer_size: Annotated[Whole, Field(ge=1, le=10**7)] = 100_000
        batch_size: Annotated[Count, Field(le=10**6)] = 256
        reuse: Annotated[Positive, Field(le=1000)] = 2.0
        value_weight: Weight = 1.0
        weight_decay: Weight = 0.01
        optimizer: Annotated[Literal["adam", "muon"], AnyCase] = "muon"

    @classmethod
    def check(cls, settings: Any, setup: Setup) -> None:
        if setup.outline_attribute("memory_size"):
            raise UserError("'network.memory' needs algorithm: ppo")
        if any(variant.opponents for variant in setup.variants):
            raise UserError("a variant's 'opponents' need algorithm: ppo")
        if any(variant.game.pay_points for variant in setup.variants):
            raise UserError("'options.reward' must be outcome with alphazero, which learns shares of the win")
        fresh = setup.num_envs * settings.rollout_steps
        if fresh > MAX_ROLLOUT:
            raise UserError(f"'num_envs' times 'rollout_steps' should be at most {MAX_ROLLOUT:,}")
        trees = setup.num_envs * gumbel.tree_bytes(setup.game, max(settings.simulations))
        check_memory("the search trees", trees, "Lower num_envs or alphazero.simulations.")
        positions = min(settings.buffer_size, setup.steps) + 2 * fresh
        position = setup.game.layout.observation_high.size + 3 * setup.game.num_actions + 24
        check_memory("the buffer", 4 * positions * position, "Lower alphazero.buffer_size or num_envs.")
        setup.check_batch_fits(settings.batch_size, "alphazero.batch_size")

    def __init__(self, settings: Any, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.games = Mixture(setup, self.opponents(settings, setup))
        self.games.reset(self.generator)
        self.buffer: Positions = {}
        self._latest: tuple[Tensor, Outputs] | None = None

    def value_meaning(self) -> ValueMeaning:
        return ValueMeaning(kind="shares", against=(SELF,), reward="outcome", gamma=1.0)

    def make_optimizers(self) -> list[torch.optim.Optimizer]:
        """Muon for the hidden matrices, and AdamW for the rest."""
        decay, named = self.settings.weight_decay, dict(self.network.named_parameters())
        is_hidden = {name: weight.ndim == 2 and "head" not in name for name, weight in named.items()}
        hidden = [
            named.pop(name) for name in list(named) if is_hidden[name] and self.settings.optimizer == "muon"
        ]
        native = self.policy.bfloat16 and has_native_bfloat16(self.device)
        muon = [Muon(hidden, decay, torch.bfloat16 if native else torch.float32)] if hidden else []
        return [torch.optim.AdamW([{"params": list(named.values())}], weight_decay=decay, fused=True), *muon]

    def iterate(self) -> Metrics:
        settings, learning_rate = self.settings, self.set_learning_rate()
        simulations = round(self.scheduled(settings.simulations))
        guidance = settings.guidance * max(1 - self.progress / settings.guidance_until, 0)
        with self.policy.evaluating():
            fresh = self.self_play(simulations, guidance)
        self.buffer = {
            name: np.concatenate([self.buffer.get(name, array[:0]), array])[-settings.buffer_size :]
            for name, array in fresh.items()
        }
        reports = []
        for _ in range(max(round(len(fresh["players"]) * settings.reuse / settings.batch_size), 1)):
            loss, metrics = self.loss(self.sample())
            self.descend(loss, MAX_GRAD_NORM)
            reports.append({"loss": loss.detach(), **metrics})
        self._latest = None
        self.steps += len(fresh["players"])
        schedules = {"learning_rate": learning_rate, "simulations": simulations, "guidance": guidance}
        return averaged(reports) | {f"train/{name}": value for name, value in schedules.items()}

    def _evaluate(self, observations: np.ndarray, players: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        try:
            logits, values, _ = self.policy.predict(observations)
        except NotFiniteError:
            raise DivergedError from None
        return logits, softmax_shares(values, players)

    def self_play(self, simulations: int, guidance: float) -> Positions:
        games, settings, steps = self.games, self.settings, []
        for _ in range(settings.rollout_steps):
            view = games.view()
            keys = self.generator.integers(2**62, size=len(view.player))
            noise = gumbel_noise(keys, self.setup.game.num_actions)
            roots = gumbel.Roots(view.observation, view.action_mask, keys, noise)
            found = gumbel.search(
                self.setup.game,
                self._evaluate,
                roots,
                simulations,
                settings.candidates,
                guidance,
                games.blanks,
            )
            outcome = games.step(found.actions)
            searched = rotated(found.shares, -view.player, games.players)
            steps.append(
                (*view, found.policies, searched, outcome.terminated | outcome.truncated, outcome.shares)
            )
        observations, masks, movers, policies, searched, ended, final = map(np.stack, zip(*steps))
        players = np.broadcast_to(games.players, movers.shape)
        columns = {
            "observations": observations,
            "masks": masks,
            "policies": policies.astype(np.float16),
            "shares": rotated(value_targets(searched, ended, final, settings.td_lambda), movers, players),
            "players": players,
        }
        return {name: array.reshape(-1, *array.shape[2:]) for name, array in columns.items()}

    def sample(self) -> Minibatch:
        """Positions drawn evenly from the buffer, each under a random symmetry if the config says so."""
        rows = self.generator.integers(len(self.buffer["players"]), size=self.settings.batch_size)
        observations, masks, policies = (
            self.buffer[name][rows] for name in ("observations", "masks", "policies")
        )
        if self.setup.symmetries:
            symmetries = self.setup.game.symmetries
            chosen = self.generator.integers(len(symmetries.actions), size=len(rows))
            observations = symmetries.of_observations(observations, chosen)
            masks, policies = symmetries.of_actions(masks, chosen), symmetries.of_actions(policies, chosen)
        tensor, feature_set = self.policy.tensor, self.policy.feature_set
        return Minibatch(
            observation=tensor(observations),
            features=tensor(feature_set(observations, threads=self.setup.threads)) if feature_set else None,
            action_mask=tensor(masks),
            policy=tensor(policies).float(),
            shares=tensor(self.buffer["shares"][rows]),
            players=tensor(self.buffer["players"][rows]),
        )

    def outputs(self, minibatch: Minibatch) -> Outputs:
        """The network's `logits` (B, A) and `values` (B, 4) now. Asking twice costs no second pass."""
        if self._latest is None or self._latest[0] is not minibatch.observation:
            self._latest = (
                minibatch.observation,
                self.policy.outputs(minibatch.observation, minibatch.features),
            )
        return self._latest[1]

    def loss(self, minibatch: Minibatch) -> tuple[Tensor, Metrics]:
        """The cross-entropy of the policy and of the shares, and metrics that are logged as train/NAME."""
        outputs = self.outputs(minibatch)
        log_policy = masked(outputs.logits, minibatch.action_mask).log_softmax(dim=1)  # (B, A)
        log_shares = share_logits(outputs.values, minibatch.players).log_softmax(dim=1)  # (B, 4)
        policy_loss = -(minibatch.policy * log_policy).sum(dim=1).mean()
        value_loss = -(minibatch.shares * log_shares).sum(dim=1).mean()
        loss = policy_loss + self.settings.value_weight * value_loss
        with torch.no_grad():
            entropy = -(log_policy.softmax(dim=1) * log_policy).sum(dim=1).mean()
            return loss, {
                "policy_loss": policy_loss.detach(),
                "value_loss": value_loss.detach(),
                "entropy": entropy,
            }

    def tensors(self) -> Tensors:
        arrays = prefixed("buffer", self.buffer) | prefixed("games", self.games.arrays())
        return super().tensors() | as_tensors(arrays)

    def restore(self, tensors: Tensors) -> None:
        super().restore(tensors)
        self.buffer, game = as_arrays(under("buffer", tensors)), self.setup.game
        actions = (game.num_actions,)
        shapes = {
            "observations": game.observation_shape,
            "masks": actions,
            "policies": actions,
            "shares": (MAX_PLAYERS,),
            "players": (),
        }
        for name, shape in shapes.items() if self.steps else ():
            if self.buffer[name].shape != (len(self.buffer["players"]), *shape):
                raise ValueError(f"its buffer's {name} have shape {self.buffer[name].shape}")
        if games := under("games", tensors):
            self.games.restore(as_arrays(games))
        else:  # format 1 did not keep them
            self.games.reset(self.generator)
