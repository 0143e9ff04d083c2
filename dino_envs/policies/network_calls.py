"""Call any network in one way, and try it on made-up inputs before it is relied on.

The call is `network(observation, features=..., memory=...)`. A network asks for features by having a
`feature_set`, and for its memory by having a `memory_size`.
"""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dino_envs.common.errors import UserError, described
from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.engine.features import Features
from dino_envs.engine.game import Game
from dino_envs.policies.model import FORBIDDEN
from dino_envs.policies.network_state import copy_of_network, unwrapped

Call = tuple[tuple[Any, ...], dict[str, Any]]


def network_inputs(
    network: nn.Module, observation: Tensor, features: Tensor | None, memory: Tensor | None
) -> Call:
    if not getattr(network, "takes_int8", False):
        observation, features = observation.float(), None if features is None else features.float()
    named = {"features": features, "memory": memory}
    return (observation,), {name: value for name, value in named.items() if value is not None}


def by_seat(values: Tensor) -> Tensor:
    """A value for the mover alone leaves the others at 0: as logits, they split the rest evenly."""
    return nn.functional.pad(values[:, None], (0, MAX_PLAYERS - 1)) if values.ndim == 1 else values


def features_for(feature_set: Features, observation: Tensor) -> Tensor:
    return torch.from_numpy(feature_set(observation.detach().cpu().numpy())).to(observation.device)


@contextlib.contextmanager
def in_eval_mode(network: nn.Module) -> Iterator[None]:
    """Put a network in evaluation mode, and afterwards give each part its own mode back.

    It goes through `eval()` and `train()`, which a module may override.
    """
    modes = [(module, module.training) for module in network.modules()]
    if not any(was_training for _, was_training in modes):
        yield
        return
    network.eval()
    try:
        yield
    finally:
        for module, was_training in modes:  # parents come first, and set their children too
            if module.training != was_training:
                module.train(was_training)


@contextlib.contextmanager
def learning_as_it_plays(networks: Sequence[nn.Module]) -> Iterator[None]:
    """Put networks in evaluation mode, in a way that still allows a backward pass."""
    layers = [layer for network in networks for layer in network.modules()]
    recurrent = [(layer, layer.dropout) for layer in layers if isinstance(layer, nn.RNNBase)]
    with contextlib.ExitStack() as stack:
        for network in networks:
            stack.enter_context(in_eval_mode(network))
        for layer, dropout in recurrent:  # cuDNN gives these gradients only in training mode
            stack.callback(setattr, layer, "dropout", dropout)
            stack.callback(layer.train, layer.training)
            layer.train().dropout = 0.0
        yield


def playing_copy(network: nn.Module) -> nn.Module:
    """A copy on the CPU, in eval mode and without wrappers, which can be run at no cost to the original."""
    copied = copy_of_network(network)
    _unwrap_parts(copied)
    copied.cpu()
    copied.eval()
    return copied


def _unwrap_parts(module: nn.Module) -> None:
    for name, child in list(module.named_children()):
        inner = unwrapped(child)
        if inner is not child:
            setattr(module, name, inner)
        _unwrap_parts(inner)


TRIAL_ROWS = 3


class Outputs(NamedTuple):
    """A network's outputs for N observations.

    Attributes:
        logits: The actions' logits, not masked, `(N, A)` float32.
        values: The values by seat, starting with the mover's, `(N, 4)` float32. If the network returns only
            the mover's value, the other columns are zeros.
        memory: The memory after this decision, `(N, memory_size)` float32. It is `None` for a network without
            memory, and in what `Policy.unroll` returns.
    """

    logits: Tensor
    values: Tensor
    memory: Tensor | None = None


def as_outputs(returned: Any, rows: int) -> Outputs:
    """What a network returned, in float32 and with the rows' axis, which `squeeze()` drops from one row."""
    logits, values, *rest = returned
    if values.ndim < 2:
        values = values.reshape(rows, -1)
        values = by_seat(values[:, 0]) if values.shape[1] == 1 else values
    memory = _with_rows(rest[0].float(), rows) if rest else None
    return Outputs(_with_rows(logits.float(), rows), values.float(), memory)


def _with_rows(output: Tensor, rows: int) -> Tensor:
    return output if output.ndim == 2 else output.reshape(rows, -1)


def trial_call(network: nn.Module, game: Game, varied: bool = False) -> Any:
    """What a network on the CPU returns for inputs of zeros, or if `varied` for fixed zeros and ones."""
    generator = np.random.default_rng(0)

    def made_up(*shape: int) -> Tensor:
        return torch.from_numpy(
            generator.integers(2 if varied else 1, size=(TRIAL_ROWS, *shape), dtype=np.int8)
        )

    feature_set = getattr(network, "feature_set", None)
    memory_size = getattr(network, "memory_size", 0)
    high = torch.tensor(game.layout.observation_high)
    observation = torch.minimum(made_up(*game.observation_shape), high).to(torch.int8)
    features = made_up(*feature_set.shape) if feature_set else None
    memory = made_up(memory_size).float() if memory_size else None
    arguments, named = network_inputs(network, observation, features, memory)
    return network(*arguments, **named)


def check_outputs(network: nn.Module, game: Game, kind: str) -> None:
    """Refuse a network that fails, or returns other shapes. The call also gives lazy layers their shapes."""
    try:
        with in_eval_mode(network), torch.no_grad():
            returned = trial_call(network, game)
    except Exception as error:
        raise UserError(
            f"the network {kind} fails on observations of shape "
            f"{(TRIAL_ROWS, *game.observation_shape)}: {described(error)}"
        ) from error

    outputs = returned if isinstance(returned, tuple | list) else [returned]
    shapes = [tuple(each.shape) if isinstance(each, Tensor) else type(each).__name__ for each in outputs]
    memory_size = getattr(network, "memory_size", 0)
    memory_shapes = [(TRIAL_ROWS, memory_size)] if memory_size else []
    for values_shape in [(TRIAL_ROWS,), (TRIAL_ROWS, MAX_PLAYERS)]:
        if shapes == [(TRIAL_ROWS, game.num_actions), values_shape, *memory_shapes]:
            return
    then_memory = ", then its memory" if memory_size else ""
    raise UserError(
        f"the network {kind} should return logits (N, {game.num_actions}) and values (N,) or "
        f"(N, {MAX_PLAYERS}){then_memory}. With N = {TRIAL_ROWS} it gave {shapes}."
    )


def agree(first: Any, second: Any) -> bool:
    """Whether two networks' outputs are the same, but for the rounding that another kernel may bring."""
    for ours, theirs in zip(first, second, strict=True):
        if ours is None and theirs is None:
            continue
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        if ours.shape != theirs.shape or not np.allclose(ours, theirs, rtol=1e-3, atol=1e-3, equal_nan=True):
            return False
    return True


VECTOR_WIDTH = 16  # torch's softmax is slow on rows that are narrower


def masked(logits: Tensor, masks: Tensor) -> Tensor:
    """Mask the illegal logits by adding to them, as filling them would cost a step in the backward pass."""
    return torch.add(logits, 1 - masks, alpha=FORBIDDEN)


def for_softmax(logits: Tensor, masks: Tensor) -> Tensor:
    """Masked, and with illegal actions appended if there are so few that torch would not vectorise."""
    missing = VECTOR_WIDTH - logits.shape[1]
    logits = masked(logits, masks)
    return nn.functional.pad(logits, (0, missing), value=FORBIDDEN) if missing > 0 else logits


def share_logits(values: Tensor, players: Tensor) -> Tensor:
    """Values (N, 4) as logits over the seats that are taken."""
    is_empty_seat = torch.arange(MAX_PLAYERS, device=values.device) >= players[:, None]
    return values.masked_fill(is_empty_seat, FORBIDDEN)
