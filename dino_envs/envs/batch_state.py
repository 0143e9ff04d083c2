"""Games in progress with their dice: the state that both environments keep."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dino_envs.common.errors import UserError, brief, whole_number
from dino_envs.engine.game import Game
from dino_envs.engine.jit.arrays import BLOCK
from dino_envs.envs.kernels import DRAWS, EPISODE, LUCK_COLUMNS, SCRIPTED, env_kernels


def _setup_in(options: Any) -> Any:
    if options is None:
        return None
    if not isinstance(options, Mapping):
        raise UserError(f"reset's options must be a dict, not {brief(options)}")
    if others := [key for key in options if key != "setup"]:  # no error: PettingZoo's own test passes some
        warnings.warn(
            f"reset() takes only the option 'setup', and ignores {brief(others)}. "
            "A game's options go to the function that makes the environment.",
            stacklevel=4,
        )
    return options.get("setup")


@dataclass
class BatchState:
    """Also what `Batch.get_state` returns. It can be copied and pickled."""

    game: Game
    states: np.ndarray
    luck: np.ndarray
    legal_bits: np.ndarray  # the masks once more, packed, since a user may change those that were returned
    seed: int  # a key
    script: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # a set-up's rolls

    @classmethod
    def dealt(cls, game: Game, seed: int, episodes: np.ndarray, options: Any = None) -> "BatchState":
        setup = _setup_in(options)
        luck = np.zeros((len(episodes), LUCK_COLUMNS), np.int64)
        luck[:, EPISODE] = episodes
        legal_bits = np.zeros((len(episodes), -(-game.num_actions // BLOCK)), np.int64)
        live = cls(game, np.zeros(len(episodes), game.spec.dtype), luck, legal_bits, seed)
        live.deal(np.arange(len(episodes)))
        if setup is not None:
            live._arrange(setup)
        return live

    def deal(self, rows: np.ndarray) -> None:
        draws = self.game.draws
        env_kernels(self.game.spec).deal(
            self.states, self.luck, draws.templates, draws.thresholds, self.seed, rows
        )

    def _arrange(self, setup: Any) -> None:
        if isinstance(setup, Mapping) and "position" in setup:
            self._set_position(setup["position"], {key: setup[key] for key in setup if key != "position"})
            return
        if self.game.spec.arrange is None:
            raise UserError(f"{self.game.id} takes no setup but a position")
        if self.game.has_variants:
            raise UserError("a setup needs fixed options: make the environment without variants")
        for state in self.states:
            outcomes = self.game.spec.arrange(self.game.parsed_options, state, setup)
        self.script = np.array(outcomes, np.int64)
        self.luck[:, SCRIPTED] = len(outcomes)

    def _set_position(self, position: Any, rest: dict[str, Any]) -> None:
        states = self.game.from_position(position)
        if self.game.done(states)[0]:
            raise UserError("setup: the episode is over in that position, so there is nothing to play")
        self.states[:] = states
        if rest:
            self._arrange(rest)
            if self.states[:1].tobytes() != states.tobytes():
                raise UserError(
                    f"setup: a position cannot go with {brief(list(rest))}, which would change it"
                )

    def show(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The movers' observations and masks."""
        game = self.game
        observations = np.empty((len(rows), *game.observation_shape), np.int8)
        masks = np.empty((len(rows), game.num_actions), np.int8)
        spare = np.zeros(game.players, np.float32)
        env_kernels(game.spec).show(
            self.states, self.luck, self.legal_bits, self.script, rows, spare, observations, masks
        )
        return observations, masks

    def copy(self, rows: Any = slice(None)) -> "BatchState":
        copies = (array[rows].copy() for array in (self.states, self.luck, self.legal_bits))
        return BatchState(self.game, *copies, seed=self.seed, script=self.script)  # type: ignore[misc]

    def check(self) -> None:
        """For one that has been out of our hands: compiled code trusts all of it."""
        rows = len(self.game.checked_states(self.states))
        shapes = {"luck": (rows, LUCK_COLUMNS), "legal_bits": (rows, -(-self.game.num_actions // BLOCK))}
        for name, shape in (*shapes.items(), ("script", (np.size(self.script),))):
            array = getattr(self, name)
            if not isinstance(array, np.ndarray) or (array.shape, array.dtype) != (shape, np.int64):
                raise UserError(f"the saved state is damaged: {name} should be int64 of shape {shape}")
        draws_exist = (self.luck[:, DRAWS] >= 0).all() and (self.luck[:, SCRIPTED] <= len(self.script)).all()
        if not draws_exist or (self.script < 0).any() or not isinstance(self.seed, int | np.integer):
            raise UserError("the saved state is damaged: its dice are out of range")
        whole_number("the saved state's seed", self.seed, 0, 2**62)

    def arrays(self) -> dict[str, np.ndarray]:
        """As plain arrays, for a checkpoint."""
        return {"states": self.states.view(np.uint8), "luck": self.luck, "seed": np.array([self.seed])}

    def with_arrays(self, arrays: Mapping[str, np.ndarray]) -> "BatchState":
        states = arrays["states"].view(self.states.dtype)
        return replace(self, states=states, luck=arrays["luck"], seed=int(arrays["seed"][0]))
