"""A game's fixed features: more input for networks, computed from observations alone."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dino_envs.common.errors import UserError, brief
from dino_envs.common.threads import with_helpers
from dino_envs.engine.contract import GameSpec, WriteArray
from dino_envs.engine.game import Game
from dino_envs.engine.jit.arrays import clear, fetch_and_add
from dino_envs.engine.jit.compiling import kernel
from dino_envs.engine.rules import rules_of

FIRST = "v0"
CHUNK = 32  # rows that a thread takes at a time


@functools.cache
def _features_kernel(spec: GameSpec, write: WriteArray) -> Callable[..., bool]:
    restore = rules_of(spec).restore

    def write_features(
        claimed: np.ndarray,
        template: np.ndarray,
        spare: np.ndarray,
        observations: np.ndarray,
        out: np.ndarray,
    ) -> bool:
        """Return whether every observation could occur."""
        possible, first = True, fetch_and_add(claimed, 0, CHUNK)
        while first < len(out):
            clear(out[first : first + CHUNK])
            for row in range(first, min(first + CHUNK, len(out))):
                spare[0] = template[0]
                if restore(spare[0], 0, observations[row]):
                    write(spare[0], out[row])
                else:
                    possible = False
            first = fetch_and_add(claimed, 0, CHUNK)
        return possible

    return kernel(write_features, f"network inputs for {spec.id}")


@dataclass(frozen=True)
class Features:
    """One version of a game's features. Called on observations, it gives int8 of shape (N, *shape)."""

    game: Game
    version: str
    shape: tuple[int, ...]
    unit: int  # the number that stands for 1.0

    def __call__(self, observations: Any, out: np.ndarray | None = None, threads: int = 1) -> np.ndarray:
        game, spec = self.game, self.game.spec
        observations = game.checked_observations(observations)
        shape = (len(observations), *self.shape)
        if out is None:
            out = np.empty(shape, np.int8)
        elif not isinstance(out, np.ndarray) or (out.shape, out.dtype, out.flags.carray) != (
            shape,
            np.int8,
            True,
        ):
            raise UserError(f"out must be a contiguous int8 array of shape {shape}")
        write = spec.feature_sets[self.version].write if self.version in spec.feature_sets else spec.features
        compiled, claimed = _features_kernel(spec, write), np.zeros(1, np.int64)

        def write_rows(helping: bool) -> bool:
            spare = np.empty(1, spec.dtype)  # a record's copy() takes longer than its features do
            game.check_possible(compiled(claimed, game.template, spare, observations, out))
            return False

        with_helpers(write_rows, min(threads, len(out) // (4 * CHUNK)) - 1)
        return out


def feature_versions(game: Game) -> list[str]:
    return [FIRST] * (game.spec.features is not None) + list(game.spec.feature_sets)


def features_of(game: Game, version: str = FIRST) -> Features:
    """The features of `game` in a `version` such as "v1". An unknown one is a `UserError`.

    Called on observations (N, ...), they give int8 (N, *shape). A network that sets them as its `feature_set`
    is given them.
    """
    if not isinstance(game, Game):
        raise UserError(f"features_of takes a game, as dino_envs.game gives it, not {brief(game)}")
    if not isinstance(version, str) or version not in feature_versions(game):
        offered = ", ".join(feature_versions(game)) or "none"
        raise UserError(f"{game.id} has no features {brief(version)}. It has: {offered}.")
    if own := game.spec.feature_sets.get(version):
        return Features(game, version, tuple(own.shape(game.parsed_options)), own.unit)
    return Features(game, version, tuple(game.layout.feature_shape), game.layout.feature_unit)
