"""A game's fixed features: more input for networks, computed from observations alone."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from dino_envs.common.errors import UserError, brief
from dino_envs.engine.contract import GameSpec, WriteArray
from dino_envs.engine.game import Game
from dino_envs.engine.jit.arrays import clear, stack_array
from dino_envs.engine.jit.compiling import inline_rule
from dino_envs.engine.jit.launcher import RowKernel
from dino_envs.engine.rules import rules_of

FIRST = "v0"


@functools.cache
def _features_kernel(spec: GameSpec, write: WriteArray) -> RowKernel:
    restore, new_states = rules_of(spec).restore, stack_array((1,), spec.dtype)

    @inline_rule
    def features_row(
        row: int, template: np.ndarray, observations: np.ndarray, out: np.ndarray, impossible: np.ndarray
    ) -> None:
        """An observation that could not occur gets zeros, and sets `impossible[0]`."""
        states = new_states()
        states[0] = template[0]
        clear(out[row])
        if restore(states[0], 0, observations[row]):
            write(states[0], out[row])
        else:
            impossible[0] = True

    # The helpers leave at once, since a network's threads need the cores next.
    label = f"network inputs for {spec.id}"
    return RowKernel(label, features_row, chunk=32, rows_per_thread=128, helpers_linger=False)


@dataclass(frozen=True)
class Features:
    """One version of a game's features. Called on observations, it gives int8 of shape (N, *shape)."""

    game: Game
    version: str
    shape: tuple[int, ...]
    unit: int  # the number that stands for 1.0

    @property
    def kernel(self) -> RowKernel:
        spec = self.game.spec
        write = spec.feature_sets[self.version].write if self.version in spec.feature_sets else spec.features
        return _features_kernel(spec, write)

    def __call__(self, observations: Any, out: np.ndarray | None = None, threads: int = 1) -> np.ndarray:
        observations = self.game.checked_observations(observations)
        shape = (len(observations), *self.shape)
        if out is None:
            out = np.empty(shape, np.int8)
        is_writable_array = isinstance(out, np.ndarray) and out.flags.carray
        if not is_writable_array or out.shape != shape or out.dtype != np.int8:
            raise UserError(f"out must be a contiguous int8 array of shape {shape}")
        impossible = np.zeros(1, bool)
        self.kernel(len(out), self.game.template, observations, out, impossible, threads=threads)
        self.game.check_possible(not impossible[0])
        return out


def feature_versions(game: Game) -> list[str]:
    return [FIRST] * (game.spec.features is not None) + list(game.spec.feature_sets)


def features_of(game: Game, version: str = FIRST) -> Features:
    """Return a game's fixed features: extra network inputs that are computed from observations alone.

    A network that stores the result as its `feature_set` attribute is passed the features in `forward`.

    Args:
        game: The game, as `dino_envs.game` returns it.
        version: The version of the features, such as `"v0"` or `"v1"`.

    Returns:
        A callable that turns observations, `(N, ...)`, into features, int8 `(N, *shape)`. Its attribute
        `shape` is the shape of one row's features, and `unit` is the integer that stands for 1.0.

    Raises:
        UserError: If the game has no features of that version.
    """
    if not isinstance(game, Game):
        raise UserError(f"features_of takes a game that dino_envs.game() returned, not {brief(game)}")
    if not isinstance(version, str) or version not in feature_versions(game):
        offered = ", ".join(feature_versions(game)) or "none"
        raise UserError(f"{game.id} has no features {brief(version)}. It has: {offered}.")
    if own := game.spec.feature_sets.get(version):
        return Features(game, version, tuple(own.shape(game.parsed_options)), own.unit)
    return Features(game, version, tuple(game.layout.feature_shape), game.layout.feature_unit)
