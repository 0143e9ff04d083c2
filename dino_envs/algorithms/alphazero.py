"""Search-guided self-play: the network learns to predict what a search with it finds."""

import numpy as np
import torch

from dino_envs.algorithms.base import Tensors, Trainer, prefixed, under
from dino_envs.engine.chance import gumbel_noise
from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.policies.networks import masked
from dino_envs.policies.policy import share_logits
from dino_envs.runs.config import Config, scheduled
from dino_envs.search.gumbel import search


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


class AlphaZeroTrainer(Trainer):
    values = "shares"

    def __init__(self, config: Config, steps: int = 0) -> None:
        super().__init__(config, steps)
        self.settings = settings = config.alphazero
        self.buffer: dict[str, np.ndarray] = {}
        named = dict(self.policy.network.named_parameters())
        is_hidden = {name: weight.ndim == 2 and "head" not in name for name, weight in named.items()}
        hidden = [named.pop(name) for name in list(named) if is_hidden[name] and settings.optimizer == "muon"]
        self.optimizers = [torch.optim.AdamW(named.values(), weight_decay=settings.weight_decay)]
        if hidden:
            muon = torch.optim.Muon(
                hidden, weight_decay=settings.weight_decay, adjust_lr_fn="match_rms_adamw"
            )
            self.optimizers.append(muon)

    def iterate(self) -> dict[str, float]:
        learning_rate = scheduled(self.config.learning_rate, self.progress)
        simulations = round(scheduled([*map(float, self.settings.simulations)], self.progress))
        guidance = self.settings.guidance * max(1 - self.progress / self.settings.guidance_until, 0)
        fresh = self._play(simulations, guidance)
        self.steps += len(fresh["players"])
        self.buffer = {
            name: np.concatenate([self.buffer.get(name, array[:0]), array])[-self.settings.buffer_size :]
            for name, array in fresh.items()
        }
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = learning_rate
        updates = max(round(len(fresh["players"]) * self.settings.reuse / self.settings.batch_size), 1)
        policy_loss, value_loss, entropy = np.mean([self._update() for _ in range(updates)], axis=0)
        return {
            "train/loss": policy_loss + self.settings.value_weight * value_loss,
            "train/policy_loss": policy_loss,
            "train/value_loss": value_loss,
            "train/entropy": entropy,
            "train/learning_rate": learning_rate,
            "train/simulations": simulations,
            "train/guidance": guidance,
        }

    def _play(self, simulations: int, guidance: float) -> dict[str, np.ndarray]:
        games, steps = self.games, []
        for _ in range(self.settings.rollout_steps):
            now = games.now
            keys = self.generator.integers(2**62, size=len(now.player))
            roots = now.observation, now.action_mask, keys, gumbel_noise(keys, now.action_mask.shape[1])
            found = search(self.policy, games.blanks, *roots, simulations, self.settings.candidates, guidance)
            after = games.step(found.actions)
            searched = rotated(found.shares, -now.player, games.players)
            ended = after.terminated | after.truncated
            steps.append(
                (now.observation, now.action_mask, now.player, found.policies, searched, ended, after.shares)
            )
        observations, masks, movers, policies, searched, ended, final = map(np.stack, zip(*steps))
        players = np.broadcast_to(games.players, movers.shape)
        shares = rotated(value_targets(searched, ended, final, self.settings.td_lambda), movers, players)
        columns = {
            "observations": observations,
            "masks": masks,
            "policies": policies.astype(np.float16),
            "shares": shares,
            "players": players,
        }
        return {name: array.reshape(-1, *array.shape[2:]) for name, array in columns.items()}

    def _sample(self) -> dict[str, torch.Tensor]:
        rows = self.generator.integers(len(self.buffer["players"]), size=self.settings.batch_size)
        sample = {name: array[rows] for name, array in self.buffer.items()}
        if self.config.symmetries:
            symmetries = self.policy.game.symmetries
            chosen = self.generator.integers(len(symmetries.actions), size=len(rows))
            sample["observations"] = symmetries.of_observations(sample["observations"], chosen)
            for name in ("masks", "policies"):
                sample[name] = symmetries.of_actions(sample[name], chosen)
        return {name: self.policy.tensor(array) for name, array in sample.items()}

    def _update(self) -> tuple[float, float, float]:
        sample = self._sample()
        logits, values = self.policy.forward(sample["observations"])
        log_policy = masked(logits, sample["masks"]).log_softmax(dim=1)
        log_shares = share_logits(values, sample["players"]).log_softmax(dim=1)
        policy_loss = -(sample["policies"] * log_policy).sum(dim=1).mean()
        value_loss = -(sample["shares"] * log_shares).sum(dim=1).mean()
        self.policy.network.zero_grad()
        (policy_loss + self.settings.value_weight * value_loss).backward()
        torch.nn.utils.clip_grad_norm_(self.policy.network.parameters(), 2.0)
        for optimizer in self.optimizers:
            optimizer.step()
        entropy = -(log_policy.exp() * log_policy).sum(dim=1).mean()
        return policy_loss.item(), value_loss.item(), entropy.item()

    def tensors(self) -> Tensors:
        return super().tensors() | prefixed(
            "buffer", {k: torch.from_numpy(v) for k, v in self.buffer.items()}
        )

    def restore(self, tensors: Tensors) -> None:
        super().restore(tensors)
        self.buffer = {name: tensor.numpy() for name, tensor in under("buffer", tensors).items()}
