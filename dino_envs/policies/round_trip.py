"""Check that a network's saved state will bring it back, while its owner can still do something about it."""

import contextlib

import torch
from torch import nn

from dino_envs.common.errors import UserError
from dino_envs.engine.game import Game
from dino_envs.policies.architecture import Architecture
from dino_envs.policies.evaluation_mode import playing_copy
from dino_envs.policies.network_calls import TRIAL_ROWS, Outputs, agree, as_outputs, trial_call
from dino_envs.policies.network_state import MismatchError, load_network_tensors
from dino_envs.policies.tensor_files import Tensors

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
    """None where there is nothing to compare: for a network that is random, or runs only where it is."""
    with contextlib.suppress(Exception):
        first, second = _outputs(playing_copy(network), game), _outputs(playing_copy(network), game)
        if agree(first, second):
            return first
    return None


def _outputs(network: nn.Module, game: Game) -> Outputs:
    with torch.no_grad(), torch.autocast("cpu", enabled=False), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return as_outputs(trial_call(network, game, varied=True), TRIAL_ROWS)
