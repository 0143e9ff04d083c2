"""Build a policy's network from its saved weights, and check beforehand that this will work."""

import contextlib
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn

from dino_envs.common.errors import UserError
from dino_envs.common.schema import parse
from dino_envs.engine.features import Features
from dino_envs.engine.game import Game
from dino_envs.engine.registry import canonical_id
from dino_envs.policies.architecture import Architecture
from dino_envs.policies.model import POLICY, UNSTATED_FEATURES, Header, ValueMeaning, check_fits
from dino_envs.policies.network_calls import TRIAL_ROWS, Outputs, agree, as_outputs, playing_copy, trial_call
from dino_envs.policies.network_state import MismatchError, first_misfit, load_network_tensors
from dino_envs.policies.sb3_import import read_sb3_zip
from dino_envs.policies.tensor_files import Tensors, read_tensors

LOADING_SEED = 0  # a saved network is built from this seed, and then given its saved state


def check_round_trip(network: nn.Module, tensors: Tensors, architecture: Architecture, game: Game) -> None:
    """Load `tensors` as `Policy.load` will, and refuse them unless that gives `network` again."""
    refusal = f"the network {architecture.kind} cannot be saved"
    loaded = architecture.build(game, LOADING_SEED)
    try:
        load_network_tensors(loaded, tensors)
    except MismatchError as error:
        raise UserError(
            f"{refusal}, because it is no longer what its constructor builds: {error}. "
            "Make that change in the constructor, or undo it before saving."
        ) from None

    if _precisions(loaded) != _precisions(network):  # as after `half()`, which changes its rounding
        return
    expected = _repeatable_outputs(network, game)
    loaded.eval()
    if expected is not None and not agree(expected, _outputs(loaded, game)):
        raise UserError(
            f"{refusal}, because it would give other outputs once loaded: they depend on something that is "
            "not in its state_dict. Keep such a tensor with register_buffer, and any other value with "
            "get_extra_state. Layers and hooks must be set up in the constructor."
        )


def _precisions(network: nn.Module) -> set[torch.dtype]:
    return {weight.dtype for weight in network.parameters()}


def _repeatable_outputs(network: nn.Module, game: Game) -> Outputs | None:
    """Return outputs to compare, or None for a network that is random or runs only where it is."""
    with contextlib.suppress(Exception):
        first, second = _outputs(playing_copy(network), game), _outputs(playing_copy(network), game)
        if agree(first, second):
            return first
    return None


def _outputs(network: nn.Module, game: Game) -> Outputs:
    with torch.no_grad(), torch.autocast("cpu", enabled=False), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return as_outputs(trial_call(network, game, varied=True), TRIAL_ROWS)


class SavedPolicy(NamedTuple):
    game: Game
    architecture: Architecture
    network: nn.Module  # on the CPU
    value: ValueMeaning
    training: dict[str, Any]


def read_policy(file: Path, env_id: str | None, options: dict[str, Any]) -> SavedPolicy:
    """Read a saved policy, for the game and the options that the file names unless others are given."""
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
