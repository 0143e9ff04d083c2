"""Read the policy in a MaskablePPO .zip without unpickling it, if we can play it exactly as SB3 would."""

import base64
import json
import math
import pickletools
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dino_envs.common.errors import UserError
from dino_envs.engine.game import Game
from dino_envs.policies.networks.sb3_mlp import ACTIVATIONS
from dino_envs.policies.tensor_files import Tensors

MAX_UNPACKED_BYTES = 2**30
_STANDARD_WEIGHT = re.compile(
    r"(mlp_extractor\.(policy|value)_net\.[0-9]*[02468]|action_net|value_net)\.(weight|bias)"
)
_DTYPE = re.compile("[biuf][1248]")  # as NumPy pickles a type of number
_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]*)?|inf")
_STANDARD_MODULES = ("sb3_contrib.common.maskable.policies", "stable_baselines3.common.policies")
_FLATTEN = "<class 'stable_baselines3.common.torch_layers.FlattenExtractor'>"


def _read(path: Path) -> tuple[dict[str, Any], Tensors]:
    """The settings as JSON, with their pickled parts left as text, and the weights as bare tensors."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise ValueError("it unpacks to more than 1 GB")
            data = dict(json.loads(archive.read("data")))
            with archive.open("policy.pth") as file:
                weights = dict(torch.load(file, map_location="cpu", weights_only=True))
        for name in ("policy_class", "policy_kwargs", "observation_space", "action_space"):
            data[name] = dict(data.get(name) or {})
        return data, {str(name): weight.float() for name, weight in weights.items()}
    except Exception as error:
        reason = "it holds more than tensors" if "weights_only" in str(error) else error
        raise UserError(f"{path} is damaged, or was not saved by MaskablePPO: {reason}") from None


def _pickled_numbers(entry: Any) -> np.ndarray | None:
    """The entries of a pickled array, read from its opcodes, none of which is run."""
    try:
        pickled = base64.b64decode(entry[":serialized:"])
        arguments = [argument for _, argument, _ in pickletools.genops(pickled)]
        dtype = next(each for each in arguments if isinstance(each, str) and _DTYPE.fullmatch(each))
        buffers = [each for each in arguments if isinstance(each, bytes | bytearray)]
        return np.frombuffer(max(buffers, key=len), dtype)
    except (TypeError, KeyError, ValueError, StopIteration):
        return None


def _are_observations(numbers: np.ndarray, game: Game) -> bool:
    high = game.layout.observation_high
    try:
        seen = game.checked_observations(numbers.reshape(-1, *high.shape))
    except ValueError:
        return False
    return bool(((seen >= 0) & (seen <= high)).all()) and game.could_occur(seen)


def _input_problem(data: dict[str, Any], game: Game) -> str | None:
    """Why the model's inputs or actions are not the game's own, if there is a sign of that."""
    space = data["observation_space"]
    high = game.layout.observation_high
    shape = space.get("_shape", list(high.shape))
    bounds = [float(bound) for bound in _NUMBER.findall(str(space.get("high", high)))]
    if shape not in (list(high.shape), [high.size]):
        return f"was trained on observations of shape {shape}, which were transposed or reshaped"
    if space.get("dtype") == "uint8" and set(bounds) == {255} and len(shape) == 3:
        return "took its observations for images, which SB3 transposes and divides by 255"
    last_seen = _pickled_numbers(data.get("_last_obs"))
    if last_seen is not None:
        is_raw = _are_observations(last_seen, game)
    else:  # it has not been trained, or was saved without what it last saw
        is_raw = data.get("_last_original_obs") is None and bounds == high.ravel().tolist()
    if not is_raw:
        return "was trained on observations that VecNormalize or a wrapper had normalised or changed"
    if str(data["action_space"].get("start", 0)) != "0":
        return "numbers its actions from another start than 0"
    return None


def _activation(data: dict[str, Any]) -> str | None:
    named = str(data["policy_kwargs"].get("activation_fn", torch.nn.Tanh))
    return next((name for name, kind in ACTIVATIONS.items() if str(kind) == named), None)


def _layer_problem(data: dict[str, Any], weights: Tensors) -> str | None:
    if data["policy_class"].get("__module__", _STANDARD_MODULES[0]) not in _STANDARD_MODULES:
        return "has a policy class of its own"
    if str(data["policy_kwargs"].get("features_extractor_class", _FLATTEN)) != _FLATTEN:
        return "has another features extractor than FlattenExtractor"
    if _activation(data) is None:
        return f"has another activation than {', '.join(kind.__name__ for kind in ACTIVATIONS.values())}"
    if not all(_STANDARD_WEIGHT.fullmatch(name) for name in weights):
        return "has other layers than a standard MlpPolicy"
    return None


def _layers(weights: Tensors, stack: str, head: str) -> list[torch.Tensor]:
    """The weight of each hidden layer of a stack, and last that of its head."""
    prefix = f"mlp_extractor.{stack}"
    count = sum(name.startswith(prefix) for name in weights) // 2  # each has a weight and a bias
    hidden = [weights[f"{prefix}.{2 * layer}.weight"] for layer in range(count)]  # activations lie between
    return [*hidden, weights[f"{head}.weight"]]


def read_sb3_zip(path: Path, game: Game) -> tuple[dict[str, Any], Tensors]:
    """The section of an `sb3-mlp` network, and its weights."""

    def refuse(problem: str | None) -> None:
        if problem:
            raise UserError(
                f"{path} {problem}, so we would not play it as SB3 does. "
                "Write a function that loads it as an agent, and name that as package.module:factory."
            )

    data, weights = _read(path)
    refuse(_layer_problem(data, weights))
    try:
        actor = _layers(weights, "policy_net", "action_net")
        critic = _layers(weights, "value_net", "value_net")
        found = actor[0].shape[1], len(actor[-1])
        widths = {"pi": [len(layer) for layer in actor[:-1]], "vf": [len(layer) for layer in critic[:-1]]}
    except (KeyError, IndexError, TypeError):
        raise UserError(f"{path} is damaged: some of its weights are missing") from None
    needed = math.prod(game.observation_shape), game.num_actions
    if found != needed:
        raise UserError(
            f"{path} does not fit {game.id} with these options: it has {found[0]} inputs and {found[1]} "
            f"actions, not {needed[0]} and {needed[1]}"
        )
    refuse(_input_problem(data, game))
    return {"kind": "sb3-mlp", **widths, "activation": _activation(data)}, weights
