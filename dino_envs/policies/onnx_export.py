"""Write a policy's network as ONNX, and check that the exported graph computes the same."""

import contextlib
import io
import json
import logging
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dino_envs.common.errors import UserError, described
from dino_envs.engine.game import Game
from dino_envs.envs.batch import Batch
from dino_envs.policies.model import FORBIDDEN, HEADER_KEY, Model, Prediction
from dino_envs.policies.network_calls import agree, as_outputs, network_inputs
from dino_envs.policies.onnx_policy import OnnxPolicy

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
    parts: list[Any] = [
        graph,
        *graph.node,
        *graph.value_info,
        *graph.input,
        *graph.output,
        *graph.initializer,
    ]
    for part in parts:
        del part.metadata_props[:]  # tracebacks, with the paths of this machine
    model.metadata_props.add(key=HEADER_KEY, value=json.dumps(header))
    return bytes(model.SerializeToString())


ROW_COUNTS = (1, 2, 7)  # none of which it was traced with
RANDOM_STEPS = 6

_ADVICE = (
    "In forward, do not loop over the rows or mix them, take sizes from the input's shape, "
    "give squeeze() its axis, and draw nothing at random in eval mode."
)


def check_export(content: bytes, policy: Model) -> None:
    """Refuse the ONNX `content` unless it gives the outputs of `policy`, on one row and on several."""
    try:
        exported = OnnxPolicy("the graph", policy.game, content)
        difference = _first_difference(exported, policy)
        if difference is None and exported.reads_any_board and (other := _on_another_board(policy)):
            difference = _first_difference(exported.for_game(other.game), other)
    except Exception as error:  # ONNX Runtime's errors have no common base
        difference = str(error) if isinstance(error, UserError) else described(error)
    if difference is not None:
        raise UserError(
            f"the policy is not exported, because it would not play as its network does. {_ADVICE} "
            f"The check found: {difference}"
        )


def _first_difference(exported: Model, policy: Model) -> str | None:
    observations = _some_observations(policy.game, max(ROW_COUNTS))
    memories = np.random.default_rng(0).random((len(observations), policy.memory_size), np.float32)
    for rows in ROW_COUNTS:
        inputs = observations[:rows], memories[:rows] if policy.memory_size else None
        with policy.playing():
            expected = policy.predict(*inputs)
        if not agree(_clamped(expected), _clamped(exported.predict(*inputs))):
            return f"other outputs for observations of shape {inputs[0].shape}"
    return None


def _clamped(prediction: Prediction) -> Prediction:
    """Clamp the logits, since only the exported graph passes on a mask of minus infinity."""
    return prediction._replace(logits=np.maximum(prediction.logits, FORBIDDEN))


def _some_observations(game: Game, rows: int) -> np.ndarray:
    batch = Batch(game, rows, threads=1)
    generator = np.random.default_rng(0)
    t = batch.reset(0)
    for _ in range(RANDOM_STEPS):
        preferences = generator.uniform(1, 2, t.action_mask.shape)
        t = batch.step((preferences * t.action_mask).argmax(axis=1))
    return t.observation


def _on_another_board(policy: Model) -> Model | None:
    """The policy for options whose observations have another shape, if it can play any."""
    game = policy.game
    for option, named_sets in game.spec.option_sets.items():
        for value in named_sets.get("all", ()):
            with contextlib.suppress(UserError):
                other = game.with_options({option: value})
                if other.observation_shape != game.observation_shape:
                    return policy.for_game(other)
    return None
