"""Write a policy's network as ONNX, with the header that makes the file an agent."""

import contextlib
import copy
import io
import json
import logging
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from dino_envs.common.errors import UserError, require
from dino_envs.common.files import PathLike, as_path, check_writable, write_file
from dino_envs.engine.game import Game
from dino_envs.policies.header import HEADER_KEY
from dino_envs.policies.inputs import by_seat, network_inputs

EXAMPLE_ROWS = 3
OPSET = 18


class _Exported(nn.Module):
    """Takes int8 whatever the network takes, and gives values by seat."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = copy.deepcopy(network).cpu()

    def forward(
        self, observation: Tensor, features: Tensor | None = None, memory: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        arguments, named = network_inputs(self.network, observation, features, memory)
        logits, values, *after = self.network(*arguments, **named)
        return logits.float(), by_seat(values.float()), *after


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


def export_onnx(network: nn.Module, game: Game, header: dict[str, Any], path: PathLike) -> None:
    require("Exporting to ONNX", "onnx", "onnxscript")
    if as_path(path).suffix.lower() != ".onnx":
        raise UserError(f"an exported policy is known by its suffix: name it .onnx, not {path}")
    check_writable(path)
    observation = game.observe(game.initial(EXAMPLE_ROWS, seed=0))
    inputs = {"observation": torch.from_numpy(observation)}
    if feature_set := getattr(network, "feature_set", None):
        inputs["features"] = torch.from_numpy(feature_set(observation))
    if memory_size := getattr(network, "memory_size", 0):
        inputs["memory"] = torch.zeros(EXAMPLE_ROWS, memory_size)
    board = {1: "height", 2: "width"} if getattr(network, "reads_any_board", False) else {}
    try:
        with _quietly():
            program = torch.onnx.export(
                _Exported(network).eval(),
                kwargs=inputs,
                dynamic_shapes={name: {0: "rows"} | ({} if name == "memory" else board) for name in inputs},
                input_names=list(inputs),
                output_names=["logits", "values", *["next_memory"] * bool(memory_size)],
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
    write_file(path, model.SerializeToString())
