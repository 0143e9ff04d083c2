"""Write a policy's network as ONNX, with the header that makes the file an agent."""

import contextlib
import io
import json
import logging
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from dino_envs.common.errors import UserError
from dino_envs.engine.game import Game
from dino_envs.policies.header import HEADER_KEY
from dino_envs.policies.inputs import network_inputs
from dino_envs.policies.network_calls import as_outputs

EXAMPLE_ROWS = 3
OPSET = 18


class _Exported(nn.Module):
    """Takes int8 whatever the network takes, and gives values by seat."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network
        self.training = False

    def forward(
        self, observation: Tensor, features: Tensor | None = None, memory: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        arguments, named = network_inputs(self.network, observation, features, memory)
        outputs = as_outputs(self.network(*arguments, **named), observation.shape[0])
        return tuple(output for output in outputs if output is not None)


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The exporter reports on libraries that we do not use."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        logger.setLevel(level)


def _example_inputs(network: nn.Module, game: Game) -> dict[str, Tensor]:
    observation = game.observe(game.initial(EXAMPLE_ROWS, seed=0))
    inputs = {"observation": torch.from_numpy(observation)}
    if feature_set := getattr(network, "feature_set", None):
        inputs["features"] = torch.from_numpy(feature_set(observation))
    if memory_size := getattr(network, "memory_size", 0):
        inputs["memory"] = torch.zeros(EXAMPLE_ROWS, memory_size)
    return inputs


def _free_axes(network: nn.Module, input_name: str) -> dict[int, str]:
    """The axes of an input whose sizes the graph leaves open."""
    if input_name != "memory" and getattr(network, "reads_any_board", False):
        return {0: "rows", 1: "height", 2: "width"}
    return {0: "rows"}


def as_onnx(network: nn.Module, game: Game, header: dict[str, Any]) -> bytes:
    """The content of the file, for a network that is on the CPU and in eval mode."""
    inputs = _example_inputs(network, game)
    output_names = ["logits", "values", "next_memory"] if "memory" in inputs else ["logits", "values"]
    try:
        # Without gradients, torch's transformer layers take a fused path that it cannot export.
        with _quietly(), torch.enable_grad():
            program = torch.onnx.export(
                _Exported(network),
                kwargs=inputs,
                dynamic_shapes={name: _free_axes(network, name) for name in inputs},
                input_names=list(inputs),
                output_names=output_names,
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except Exception as error:
        raise UserError(f"torch cannot export this network to ONNX: {error.__cause__ or error}") from error
    assert program is not None
    model = program.model_proto
    graph = model.graph
    for part in (graph, *graph.node, *graph.value_info, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]  # tracebacks, with the paths of this machine
    model.metadata_props.add(key=HEADER_KEY, value=json.dumps(header))
    return bytes(model.SerializeToString())
