"""Find a network's output layers, which Muon leaves to Adam, and of which the value's may start afresh.

Our own networks list theirs. In any other they are read from the graph of a forward pass, so that nothing
depends on what a layer is called.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from dino_envs.engine.game import Game
from dino_envs.policies.network_calls import playing_copy, trial_call
from dino_envs.policies.network_state import unwrapped
from dino_envs.policies.networks.layers import Network


def output_weights(network: nn.Module, game: Game) -> list[Tensor]:
    """Return the weights of the layers that give the logits and the values."""
    if isinstance(inner := unwrapped(network), Network):
        return [weight for head in inner.heads() for weight in head.parameters()]
    weights, logits, values = _traced(network, game)
    last = {*_weights_behind(logits, only_last=True), *_weights_behind(values, only_last=True)}
    return [weight for traced, weight in weights.items() if traced in last]


def value_head(network: nn.Module, game: Game) -> list[Tensor]:
    """Return the weights of the last layer of the values, unless the logits depend on them too."""
    if isinstance(inner := unwrapped(network), Network):
        return list(inner.heads()[-1].parameters())
    weights, logits, values = _traced(network, game)
    own = set(_weights_behind(values, only_last=True)) - set(_weights_behind(logits, only_last=False))
    return [weight for traced, weight in weights.items() if traced in own]


def _traced(network: nn.Module, game: Game) -> tuple[dict[Tensor, Tensor], Tensor, Tensor]:
    """Run a copy on the CPU. Return the network's weight for each of its own, and its two outputs."""
    copied = playing_copy(network).requires_grad_()
    with torch.enable_grad(), torch.random.fork_rng(devices=[]):
        logits, values, *_ = trial_call(copied, game)
    return dict(zip(copied.parameters(), network.parameters())), logits, values


def _weights_behind(output: Tensor, only_last: bool) -> Iterator[Tensor]:
    """Walk the graph back from `output`. With `only_last`, each path ends at the first matrix on it."""
    waiting, seen = [output.grad_fn] if output.grad_fn else [], set()
    while waiting:
        inputs = [each for each in _inputs_of(waiting.pop()) if each not in seen]
        weights = [weight for each in inputs if (weight := _weight_at(each)) is not None]
        yield from weights
        if not (only_last and any(weight.ndim > 1 for weight in weights)):
            seen.update(inputs)
            waiting += inputs


def _inputs_of(node: Any) -> list[Any]:
    return [each for each, _ in node.next_functions if each is not None]


def _weight_at(node: Any) -> Tensor | None:
    """Return the weight that `node` stands for, perhaps transposed or cast, or None if it computes more."""
    while len(node.next_functions) == 1 and _inputs_of(node):
        (node,) = _inputs_of(node)
    return getattr(node, "variable", None)
