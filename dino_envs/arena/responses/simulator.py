"""The game as one player meets it when the victim holds every other seat: only its own moves are choices."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dino_envs.agents.contexts import Context
from dino_envs.agents.lineup import RESIGN
from dino_envs.arena.referee import Referee
from dino_envs.engine.chance import mix_arrays
from dino_envs.engine.contract import MAX_PLAYERS, RUNNING, GameSpec
from dino_envs.engine.game import Game
from dino_envs.engine.jit.arrays import clear
from dino_envs.engine.jit.compiling import kernel
from dino_envs.engine.rules import rules_of, win_share

OWN_SEAT = 0
MAX_STEPS = 2000  # of one simulation, for games that need not end
_VICTIM_STREAM = 2**41


@functools.cache
def _advance_kernel(spec: GameSpec) -> Callable[..., None]:
    rules = rules_of(spec)
    advance_one, stage, appraise = rules.advance, rules.stage, rules.appraise

    def advance(
        states: np.ndarray,
        generators: np.ndarray,
        outcomes: np.ndarray,
        rows: np.ndarray,
        actions: np.ndarray,
        spare_shares: np.ndarray,
        spare_mask: np.ndarray,
    ) -> None:
        """Play and roll in `rows`. Where that ends the episode or its stage, write the own seat's share."""
        for index, row in enumerate(rows):
            state, generator = states[row], generators[row : row + 1]
            stage_before = stage(state)
            advance_one(state, actions[index], generator)
            if state.status != RUNNING:
                outcomes[row] = win_share(state, OWN_SEAT)
            elif stage(state) != stage_before:
                clear(spare_shares)
                appraise(state, generator, spare_shares, spare_mask)
                outcomes[row] = spare_shares[OWN_SEAT]

    return kernel(advance, f"the response search for {spec.id}")


@dataclass
class Positions:
    """What the searching player sees in some simulations."""

    observations: np.ndarray
    masks: np.ndarray
    keys: np.ndarray  # equal for positions that it cannot tell apart


class Simulations:
    """Episodes that go on from `observations`, one a row. The `keys` draw what is hidden, and the dice.

    The victim is asked through `act`, with keys and ids that no real episode has. So nothing is known of it
    but how it plays, and a victim with memory starts each simulation with an empty one.
    """

    def __init__(self, game: Game, victim: Referee, observations: np.ndarray, keys: np.ndarray) -> None:
        self._game, self._victim = game, victim
        self._generators = keys.copy()
        self._victim_keys = mix_arrays(keys, _VICTIM_STREAM)
        self._has_moved = np.zeros((len(keys), game.players), bool)
        self._steps = np.zeros(len(keys), np.int64)
        self._states = np.zeros(len(keys), game.spec.dtype)
        seats = np.full(len(keys), OWN_SEAT)
        game.compiled.sample(self._states, game.template, observations, seats, self._generators)
        self.outcomes = np.full(len(keys), np.nan)  # the own seat's share of the win, once a row has ended

    def running(self) -> np.ndarray:
        """The rows that have not ended. In each it is the searching player's turn."""
        return np.flatnonzero(np.isnan(self.outcomes))

    def positions(self, rows: np.ndarray) -> Positions:
        """As the mover of each of `rows` sees them."""
        states = self._states[rows]
        game = self._game
        return Positions(game.observe(states), game.legal_actions(states), game.public_key(states))

    def play(self, rows: np.ndarray, actions: np.ndarray) -> None:
        """Take `actions` in `rows`, and let the victim move until it is the searching player's turn again."""
        while len(rows):
            self._advance(rows, actions)
            rows = rows[np.isnan(self.outcomes[rows]) & (self._states["player"][rows] != OWN_SEAT)]
            if len(rows):
                rows, actions = self._victims_moves(rows)

    def _advance(self, rows: np.ndarray, actions: np.ndarray) -> None:
        spare_shares = np.empty(MAX_PLAYERS, np.float32)
        spare_mask = np.empty(self._game.num_actions, np.int8)
        advance = _advance_kernel(self._game.spec)
        advance(self._states, self._generators, self.outcomes, rows, actions, spare_shares, spare_mask)
        self._steps[rows] += 1
        too_long = rows[np.isnan(self.outcomes[rows]) & (self._steps[rows] >= MAX_STEPS)]
        self.outcomes[too_long] = 1 / self._game.players

    def _victims_moves(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows in which it did not forfeit, and its actions there."""
        states = self._states[rows]
        seats = states["player"].astype(np.int64)
        context = Context(
            # The same few ids serve all simulations, and so crowd no real episode out of a memory.
            id=mix_arrays(rows * MAX_PLAYERS + seats, _VICTIM_STREAM),
            first=~self._has_moved[rows, seats],
            key=mix_arrays(self._victim_keys[rows], self._steps[rows]),
        )
        self._has_moved[rows, seats] = True
        actions = self._victim.act(self._game.observe(states), self._game.legal_actions(states), context)
        forfeits = actions == RESIGN
        self.outcomes[rows[forfeits]] = 1
        return rows[~forfeits], actions[~forfeits]
