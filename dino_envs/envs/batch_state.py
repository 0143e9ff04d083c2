"""Games in progress with their dice: the state that both environments keep."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dino_envs.common.errors import UserError, brief, whole_number
from dino_envs.engine.game import Game
from dino_envs.engine.jit.arrays import BLOCK
from dino_envs.envs.kernels import DRAWS, EPISODE, RNG_COLUMNS, SCRIPTED, Games, Shown, env_kernels


def _setup_in(options: Any) -> Any:
    if options is None:
        return None
    if not isinstance(options, Mapping):
        raise UserError(f"reset's options must be a dict, not {brief(options)}")
    others = [key for key in options if key != "setup"]
    if others:  # only a warning, since PettingZoo's own test passes some
        warnings.warn(
            f"reset() takes only the option 'setup', and ignores {brief(others)}. "
            "A game's options go to the function that makes the environment.",
            stacklevel=4,
        )
    return options.get("setup")


def legal_blocks(game: Game) -> int:
    """How many integers hold a packed mask."""
    return math.ceil(game.num_actions / BLOCK)


def empty_outputs(game: Game, rows: int) -> Shown:
    """Allocate the outputs that a kernel fills in."""
    observation = np.empty((rows, *game.observation_shape), np.int8)
    action_mask = np.empty((rows, game.num_actions), np.int8)
    player, episode = np.empty(rows, np.int64), np.empty(rows, np.int64)
    rewards = np.empty((rows, game.players), np.float32)
    terminated, truncated = np.empty(rows, bool), np.empty(rows, bool)
    return Shown(observation, action_mask, player, episode, rewards, terminated, truncated)


@dataclass
class BatchState:
    """Games in progress with their dice, as `Batch.get_state` returns them. It can be copied and pickled."""

    game: Game
    states: np.ndarray
    rng_state: np.ndarray
    legal_bits: np.ndarray  # the masks once more, packed, since a user may change those that were returned
    seed: int  # a key
    script: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # a set-up's rolls

    @classmethod
    def dealt(cls, game: Game, seed: int, episodes: np.ndarray, options: Any = None) -> "BatchState":
        setup = _setup_in(options)
        rng_state = np.zeros((len(episodes), RNG_COLUMNS), np.int64)
        rng_state[:, EPISODE] = episodes
        legal_bits = np.zeros((len(episodes), legal_blocks(game)), np.int64)
        live = cls(game, np.zeros(len(episodes), game.spec.dtype), rng_state, legal_bits, seed)
        live.deal(np.arange(len(episodes)))
        if setup is not None:
            live._arrange(setup)
        return live

    def for_kernels(self) -> Games:
        draws, seed = self.game.draws, np.array([self.seed], np.int64)
        return Games(
            self.states, self.rng_state, self.legal_bits, self.script, draws.templates, draws.thresholds, seed
        )

    def deal(self, rows: np.ndarray) -> None:
        env_kernels(self.game.spec).deal(len(rows), self.for_kernels(), rows)

    def _arrange(self, setup: Any) -> None:
        if isinstance(setup, Mapping) and "position" in setup:
            self._set_position(setup["position"], {key: setup[key] for key in setup if key != "position"})
            return
        if self.game.spec.arrange is None:
            raise UserError(f"{self.game.id} takes no setup other than the key 'position'")
        if self.game.has_variants:
            raise UserError("a setup needs fixed options: make the environment without variants")
        for state in self.states:
            outcomes = self.game.spec.arrange(self.game.parsed_options, state, setup)
        self.script = np.array(outcomes, np.int64)
        self.rng_state[:, SCRIPTED] = len(outcomes)

    def _set_position(self, position: Any, rest: dict[str, Any]) -> None:
        states = self.game.from_position(position)
        if self.game.done(states)[0]:
            raise UserError("setup: the episode is over in that position, so there is nothing to play")
        self.states[:] = states
        if rest:
            self._arrange(rest)
            if self.states[:1].tobytes() != states.tobytes():
                raise UserError(
                    f"setup: a position cannot go with {brief(list(rest))}, which would change it. "
                    "Give one or the other."
                )

    def show(self, rows: np.ndarray) -> Shown:
        """The positions in `rows`, after any first roll."""
        shown = empty_outputs(self.game, len(rows))
        env_kernels(self.game.spec).show(len(rows), self.for_kernels(), rows, shown)
        return shown

    def copy(self) -> "BatchState":
        """Return a copy whose arrays are contiguous, as the kernels need."""
        arrays = {
            name: getattr(self, name).copy() for name in ("states", "rng_state", "legal_bits", "script")
        }
        return replace(self, **arrays)

    def check(self) -> None:
        """Refuse a state that is not valid, since compiled code trusts all of it."""
        rows = len(self.game.checked_states(self.states))
        shapes = {
            "rng_state": (rows, RNG_COLUMNS),
            "legal_bits": (rows, legal_blocks(self.game)),
            "script": (np.size(self.script),),
        }
        for name, shape in shapes.items():
            array = getattr(self, name)
            if not isinstance(array, np.ndarray) or (array.shape, array.dtype) != (shape, np.int64):
                raise UserError(f"the saved state is damaged: {name} should be int64 of shape {shape}")
        draws, scripted = self.rng_state[:, DRAWS], self.rng_state[:, SCRIPTED]
        is_out_of_range = (draws < 0).any() or (scripted > len(self.script)).any() or (self.script < 0).any()
        if is_out_of_range or not isinstance(self.seed, int | np.integer):
            raise UserError("the saved state is damaged: its dice are out of range")
        whole_number("the saved state's seed", self.seed, 0, 2**62)

    def arrays(self) -> dict[str, np.ndarray]:
        """Return the positions and the dice as plain arrays, under their names in a checkpoint."""
        return {"states": self.states.view(np.uint8), "luck": self.rng_state, "seed": np.array([self.seed])}

    def with_arrays(self, arrays: Mapping[str, np.ndarray]) -> "BatchState":
        states = arrays["states"].view(self.states.dtype)
        return replace(self, states=states, rng_state=arrays["luck"], seed=int(arrays["seed"][0]))
