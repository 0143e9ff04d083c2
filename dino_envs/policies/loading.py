"""Read a saved policy's file, and build its network with the weights that it holds."""

import zipfile
from pathlib import Path
from typing import Any, NamedTuple

from torch import nn

from dino_envs.common.errors import UserError
from dino_envs.common.schema import parse
from dino_envs.engine.features import Features
from dino_envs.engine.game import Game
from dino_envs.engine.registry import canonical_id
from dino_envs.policies.architecture import Architecture
from dino_envs.policies.header import POLICY, UNSTATED_FEATURES, Header
from dino_envs.policies.model import check_fits
from dino_envs.policies.network_state import MismatchError, first_misfit, load_network_tensors
from dino_envs.policies.round_trip import LOADING_SEED
from dino_envs.policies.sb3_import import read_sb3_zip
from dino_envs.policies.tensor_files import Tensors, read_tensors
from dino_envs.policies.values import ValueMeaning


class SavedPolicy(NamedTuple):
    game: Game
    architecture: Architecture
    network: nn.Module  # on the CPU
    value: ValueMeaning
    training: dict[str, Any]


def read_policy(file: Path, env_id: str | None, options: dict[str, Any]) -> SavedPolicy:
    """For the game and the options that the file names, unless others are given."""
    suffix = file.suffix.lower()
    if suffix == ".onnx":
        raise UserError(f"{file} can play, but not be trained: give the policy that it was exported from")
    if suffix == ".zip" or (suffix != ".safetensors" and zipfile.is_zipfile(file)):
        return _read_sb3(file, env_id, options)

    tensors, content = read_tensors(file, POLICY)
    header = parse(Header, content, f"{file} is damaged")
    env_id = canonical_id(header.env if env_id is None else env_id)
    trained_on = header.env, header.options, header.observation_shape
    if env_id != header.env:
        check_fits(file, *trained_on, Game(env_id, **options))
    game = Game(env_id, **header.options | options)
    architecture = Architecture.of(header.network, str(file))
    try:
        network = _loaded_network(file, game, architecture, tensors)
    except UserError:
        check_fits(file, *trained_on, game)  # other options are a likelier cause than damage
        raise
    asked_for = features_version(getattr(network, "feature_set", None))
    if header.features not in (asked_for, UNSTATED_FEATURES):
        raise UserError(
            f"{file} was trained on the features {header.features}, but its network asks for {asked_for}"
        )
    return SavedPolicy(game, architecture, network, header.value, header.training)


def _read_sb3(file: Path, env_id: str | None, options: dict[str, Any]) -> SavedPolicy:
    if env_id is None:
        raise UserError(
            f"{file} does not say which game it plays: give the environment's id with --env or env_id"
        )
    game = Game(env_id, **options)
    section, tensors = read_sb3_zip(file, game)
    architecture = Architecture.of(section, str(file))
    network = _loaded_network(file, game, architecture, tensors)
    return SavedPolicy(game, architecture, network, ValueMeaning(), training={})


def _loaded_network(file: Path, game: Game, architecture: Architecture, tensors: Tensors) -> nn.Module:
    try:
        _check_size(architecture.outline(game), tensors)
        network = architecture.build(game, LOADING_SEED)
        load_network_tensors(network, tensors)
    except MismatchError as error:
        raise UserError(
            f"{file} is damaged, or its network has changed since it was saved: {error}"
        ) from None
    if broken := first_not_finite(network):
        raise UserError(f"{file} holds weights that are not finite, in {broken}: its training diverged")
    return network


def _check_size(outline: nn.Module | None, tensors: Tensors) -> None:
    """Take no memory for a network that is larger than the file's weights, on its header's word alone."""
    if outline is None:
        return
    needed = sum(weight.numel() for weight in outline.parameters())
    stored = sum(tensor.numel() for tensor in tensors.values())
    if needed > stored and (misfit := first_misfit(outline, tensors)):
        raise MismatchError(misfit)


def first_not_finite(network: nn.Module) -> str | None:
    """The name of a parameter that is NaN or infinite, or of a buffer that is NaN."""
    for name, weight in network.named_parameters():
        if not weight.isfinite().all():
            return name
    for name, buffer in network.named_buffers():
        if buffer.isnan().any():  # it may hold an infinity, as an attention mask does
            return name
    return None


def features_version(feature_set: Features | None) -> str | None:
    return feature_set.version if feature_set else None
