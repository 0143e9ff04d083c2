"""A policy that was exported to ONNX. It plays without torch, and without the code of its network."""

import copy
import functools
import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from dino_envs.common.errors import UserError
from dino_envs.common.files import read_bytes
from dino_envs.common.schema import parse
from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.engine.features import features_of
from dino_envs.engine.game import Game
from dino_envs.policies.model import (
    HEADER_KEY,
    POLICY,
    Header,
    Model,
    Prediction,
    check_fits,
    checked_prediction,
)
from dino_envs.policies.provenance import unstated_facts

MAX_BYTES = 2**31
ROWS_AT_ONCE = 64  # more would leave the processor's cache


@functools.lru_cache(maxsize=32)
def _session(content: bytes, sizes: tuple[tuple[str, int], ...] = ()) -> Any:
    """Start an ONNX Runtime session.

    It reads bytes, so that a model can name no other file, and uses one thread, so that logits never vary.
    """
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # its errors reach us as exceptions
    for name, size in sizes:  # so that what follows from them is worked out once
        options.add_free_dimension_override_by_name(name, size)
    return onnxruntime.InferenceSession(
        content, options, providers=["CPUExecutionProvider"], enable_fallback=False
    )


def _header_of(content: bytes, source: Path | str) -> Header:
    try:
        metadata = _session(content).get_modelmeta().custom_metadata_map
        stored = json.loads(metadata.get(HEADER_KEY, "null"))
    except Exception as error:  # ONNX Runtime's errors have no common base
        raise UserError(f"{source} is damaged, or is not an ONNX model: {error}") from None
    return parse(Header, POLICY.opened(stored, source), f"{source} is damaged")


class OnnxPolicy(Model):
    """The file at `path`, for playing `game`. If its `content` is given, the path only names it in errors."""

    def __init__(self, path: Path | str, game: Game, content: bytes | None = None) -> None:
        self._content = read_bytes(path, MAX_BYTES) if content is None else content
        self._header = _header_of(self._content, path)
        shapes = {each.name: each.shape for each in _session(self._content).get_inputs()}
        self._reads_any_board = list(shapes.get("observation", ())[1:3]) == ["height", "width"]
        self.value = self._header.value
        self._set_game(game, path)
        try:
            self.memory_size = int(shapes["memory"][1]) if "memory" in shapes else 0
            memory = np.zeros((2, self.memory_size), np.float32) if self.memory_size else None
            logits, values, _ = self.predict(game.observe(game.initial(2, seed=0)), memory)
        except Exception as error:
            raise UserError(f"{path} cannot play {game.id}: {error}") from None
        if logits.shape != (2, game.num_actions) or values.shape != (2, MAX_PLAYERS):
            raise UserError(
                f"{path} is damaged: its outputs have the shapes {logits.shape} and {values.shape}"
            )

    def _set_game(self, game: Game, source: object) -> None:
        header = self._header
        shape = game.observation_shape if self._reads_any_board else header.observation_shape
        check_fits(source, header.env, header.options, shape, game)
        self.game = game
        self._board = (("height", shape[0]), ("width", shape[1])) if self._reads_any_board else ()
        self.feature_set = features_of(game, header.features) if header.features else None
        self._sessions: dict[bool, Any] = {}  # by whether it is for a single row

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_sessions": {}}

    @property
    def reads_any_board(self) -> bool:
        return self._reads_any_board

    @property
    def facts(self) -> dict[str, Any]:
        return self._header.training | unstated_facts(self.digest())

    @property
    def num_parameters(self) -> int | None:
        stated = self._header.parameters
        return self.facts.get("parameters") if stated is None else stated

    def digest(self) -> str:
        """The SHA-256 of its file."""
        return hashlib.sha256(self._content).hexdigest()

    def for_game(self, game: Game, source: object = "the policy") -> "OnnxPolicy":
        other = copy.copy(self)
        other._set_game(game, source)
        return other

    def predict(self, observations: np.ndarray, memory: np.ndarray | None = None) -> Prediction:
        if len(observations) <= ROWS_AT_ONCE:
            return checked_prediction(*self._run(observations, memory))
        results = []
        for first in range(0, len(observations), ROWS_AT_ONCE):
            rows = slice(first, first + ROWS_AT_ONCE)
            results.append(self._run(observations[rows], None if memory is None else memory[rows]))
        return checked_prediction(*(np.concatenate(parts) for parts in zip(*results)))

    def _run(self, observations: np.ndarray, memory: np.ndarray | None) -> list[np.ndarray]:
        inputs = {"observation": observations}
        if self.feature_set:
            inputs["features"] = self.feature_set(observations)
        if memory is not None:
            inputs["memory"] = memory
        is_single = len(observations) == 1  # as in a search of one position, where every call counts
        try:
            if is_single not in self._sessions:
                sizes = (*self._board, ("rows", 1)) if is_single else self._board
                self._sessions[is_single] = _session(self._content, sizes)
            return self._sessions[is_single].run(None, inputs)
        except Exception as error:
            raise UserError(
                f"the exported network fails on observations of shape {observations.shape}: {error}"
            ) from None
