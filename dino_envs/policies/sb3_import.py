"""Read the policy in a MaskablePPO .zip without unpickling it."""

import json
import math
import re
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from dino_envs.common.errors import UserError
from dino_envs.engine.game import Game
from dino_envs.policies.networks import Network
from dino_envs.policies.policy import Policy

MAX_UNPACKED_BYTES = 2**30
_ACTIVATIONS = {
    kind.__name__: kind
    for kind in (nn.Tanh, nn.ReLU, nn.LeakyReLU, nn.ELU, nn.GELU, nn.SiLU, nn.Sigmoid, nn.Mish)
}
_STANDARD_WEIGHT = re.compile(r"(mlp_extractor\.(policy|value)_net\.\d+|action_net|value_net)\.(weight|bias)")


class _StandardMlp(Network):
    def __init__(self, game: Game, weights: dict[str, Tensor], activation: type[nn.Module]) -> None:
        super().__init__(game)
        self.actor = _stack(weights, "mlp_extractor.policy_net", "action_net", activation)
        self.critic = _stack(weights, "mlp_extractor.value_net", "value_net", activation)

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        flat = observations.flatten(1).float()
        return self.actor(flat), self.critic(flat)


def _stack(weights: dict[str, Tensor], hidden: str, head: str, activation: type[nn.Module]) -> nn.Sequential:
    numbers = sorted({int(name.split(".")[2]) for name in weights if name.startswith(hidden)})
    layers: list[nn.Module] = []
    for name in (*(f"{hidden}.{number}" for number in numbers), head):
        layer = nn.Linear(
            weights[f"{name}.weight"].shape[1], weights[f"{name}.weight"].shape[0], device="meta"
        )
        layer.load_state_dict(
            {part: weights[f"{name}.{part}"].float() for part in ("weight", "bias")}, assign=True
        )
        layers += [layer, activation()]
    return nn.Sequential(*layers[:-1])


def _read(path: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The settings as JSON, with their pickled parts left as text, and the weights as bare tensors."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise ValueError("it unpacks to more than 1 GB")
            data = json.loads(archive.read("data"))
            with archive.open("policy.pth") as file:
                weights = dict(torch.load(file, map_location="cpu", weights_only=True))
        return dict(data.get("policy_kwargs", {})), weights
    except Exception as error:
        reason = "it holds more than tensors" if "weights_only" in str(error) else error
        raise UserError(f"{path} is damaged, or was not saved by MaskablePPO: {reason}") from None


def load_sb3_policy(path: Path, game: Game) -> Policy:
    settings, weights = _read(path)
    activation = re.fullmatch(
        r"<class 'torch\.nn\.modules\.activation\.(\w+)'>", str(settings.get("activation_fn", nn.Tanh))
    )
    extractor = str(settings.get("features_extractor_class", "FlattenExtractor"))
    standard = "FlattenExtractor" in extractor and all(
        _STANDARD_WEIGHT.fullmatch(str(name)) for name in weights
    )
    if not standard or not activation or activation[1] not in _ACTIVATIONS:
        raise UserError(
            f"{path} is not a standard MlpPolicy, and only those load without unpickling. "
            "Load it yourself in a factory, and name that as package.module:factory."
        )
    try:
        network = _StandardMlp(game, weights, _ACTIVATIONS[activation[1]])
    except (KeyError, IndexError, RuntimeError, AttributeError):
        raise UserError(f"{path} is damaged: some of its weights are missing") from None
    found = network.actor[0].in_features, network.actor[-1].out_features
    needed = math.prod(game.observation_shape), game.num_actions
    if found != needed:
        raise UserError(
            f"{path} does not fit {game.id} with these options: it has {found[0]} inputs and {found[1]} "
            f"actions, not {needed[0]} and {needed[1]}"
        )
    return Policy(game, None, network, "return")
