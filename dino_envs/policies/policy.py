"""A trained policy: a network with what it was trained for, and its file."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors
import safetensors.torch
import torch

from dino_envs.agents.names import parse_name
from dino_envs.common.errors import UserError
from dino_envs.common.files import check_stamp, stamped, write_file
from dino_envs.common.schema import Schema, parse
from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.engine.game import Game
from dino_envs.policies.devices import autocast
from dino_envs.policies.networks import FORBIDDEN, Network, build_network
from dino_envs.runs.config import NetworkConfig

# "return": the first value is the observer's expected reward. "shares": logits of each seat's win share.
Values = Literal["return", "shares"]
ROW_MULTIPLE = 16  # torch prepares its convolutions anew for every batch size that it meets


def write_tensors(path: Path, tensors: dict[str, torch.Tensor], header: dict[str, Any]) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_file(path, safetensors.torch.save(plain, {"dino-envs": json.dumps(header)}))


def read_tensors(path: Path, kind: str) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {}).get("dino-envs", "null"))
            check_stamp(header, kind, path)
            names = file.keys()
            return {name: file.get_tensor(name).clone() for name in names}, header
    except (safetensors.SafetensorError, OSError, json.JSONDecodeError) as error:
        raise UserError(f"{path} is damaged, or is not a dino-envs {kind}: {error}") from None


def share_logits(values: torch.Tensor, players: torch.Tensor) -> torch.Tensor:
    return values.masked_fill(torch.arange(MAX_PLAYERS, device=values.device) >= players[:, None], FORBIDDEN)


class _Header(Schema):
    model_config = {"extra": "ignore"}
    env: str
    options: dict[str, Any]
    observation_shape: tuple[int, ...]
    network: NetworkConfig
    values: Values


@dataclass
class Policy:
    game: Game
    config: NetworkConfig | None  # None for a network that was read from another library's file
    network: Network
    values: Values
    bfloat16: bool = False

    @property
    def device(self) -> torch.device:
        return self.network.scale.device

    def tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self.device)

    def forward(self, observations: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        with autocast(self.device, self.bfloat16):
            return self.network(observations)

    def unroll(self, *sequences: Any) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        with autocast(self.device, self.bfloat16):
            return self.network.unroll(*sequences)  # type: ignore[operator]

    @torch.inference_mode()
    def predict(self, observations: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        rows = len(observations)
        if rows % ROW_MULTIPLE:
            observations = np.concatenate(
                [observations, observations[:1].repeat(-rows % ROW_MULTIPLE, axis=0)]
            )
        logits, values = self.forward(self.tensor(observations))
        return logits[:rows].cpu(), values[:rows].cpu()

    @torch.inference_mode()
    def recur(
        self, observations: np.ndarray, first: np.ndarray, state: np.ndarray
    ) -> tuple[torch.Tensor, torch.Tensor, np.ndarray]:
        """`predict` for a network with memory, and its next state."""
        logits, values, after = self.unroll(*map(self.tensor, (observations, first, state)), [len(first)])
        return logits.cpu(), values.cpu(), after.cpu().numpy()

    def own_return(self, values: torch.Tensor, players: torch.Tensor) -> torch.Tensor:
        """The observer's expected reward: what PPO needs."""
        if self.values == "return":
            return values[:, 0]
        return (share_logits(values, players).softmax(dim=1)[:, 0] * players - 1) / (players - 1)

    def appraise(self, observations: np.ndarray, players: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Logits, and win shares with the observer's first: what a search needs."""
        logits, values = self.predict(observations)
        if self.values == "shares":
            return logits.numpy(), share_logits(values, torch.from_numpy(players)).softmax(dim=1).numpy()
        own = np.clip((values[:, 0].numpy() * (players - 1) + 1) / players, 0, 1)
        shares = ((1 - own) / (players - 1))[:, None] * (np.arange(MAX_PLAYERS) < players[:, None])
        shares[:, 0] = own
        return logits.numpy(), shares.astype(np.float32)

    def save(self, path: Path, **facts: Any) -> None:
        assert self.config is not None
        header = stamped(
            "policy",
            env=self.game.id,
            options=self.game.options,
            observation_shape=self.game.observation_shape,
            network=self.config.model_dump() | {"width": self.config.units},
            values=self.values,
            **facts,
        )
        write_tensors(path, self.network.state_dict(), header)


def named_policy(name: str, game: Game) -> Policy | None:
    """The policy behind an agent's name, if it is one of ours."""
    path = parse_name(name).policy_file(game)
    return load_policy(path, game) if path and path.suffix == ".safetensors" else None


def load_policy(path: Path, game: Game) -> Policy:
    tensors, raw = read_tensors(path, "policy")
    header = parse(_Header, raw, f"{path} is damaged")
    if header.env != game.id:
        raise UserError(f"{path} is a policy for {header.env}, and does not fit {game.id}")
    if header.observation_shape != game.observation_shape:
        changes = ", ".join(
            f"{key}={value}"
            for key, value in header.options.items()
            if Game(game.id, **game.options | {key: value}).observation_shape != game.observation_shape
        )
        raise UserError(
            f"{path} does not fit these options: it reads observations of shape {header.observation_shape}, "
            f"not {game.observation_shape}. It was trained with {changes}."
        )
    with torch.device("meta"):  # no random draws, and no memory until the file is known to match
        network = build_network(game, header.network)
    try:
        network.load_state_dict({name: tensor.float() for name, tensor in tensors.items()}, assign=True)
    except RuntimeError:
        raise UserError(f"{path} is damaged: its weights do not match its network") from None
    return Policy(game, header.network, network, header.values)
