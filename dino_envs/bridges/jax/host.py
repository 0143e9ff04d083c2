"""What the JAX environment asks of the host: the public rules, on NumPy views of JAX's arrays.

A record is a state's bytes. Every array has the same leading batch dimensions, of any number.
"""

from typing import NamedTuple

import numpy as np

from dino_envs.common.errors import UserError
from dino_envs.engine.chance import DEAL_STREAM, DICE_STREAM, VARIANT_STREAM, mix_arrays
from dino_envs.engine.contract import RUNNING, TERMINATED
from dino_envs.engine.game import Game


class Outputs(NamedTuple):
    record: np.ndarray
    player: np.ndarray
    status: np.ndarray
    observation: np.ndarray
    mask: np.ndarray
    rewards: np.ndarray


def _generators(key_words: np.ndarray, stream: int) -> np.ndarray:
    """Mixed, since the keys of neighbouring seeds would give overlapping streams."""
    keys = np.ascontiguousarray(key_words).view(np.uint64).ravel()
    return mix_arrays(keys, stream)


class Host:
    """The game's rules on NumPy arrays, for JAX to call.

    Each public method takes its inputs, and then the arrays that it fills.
    """

    def __init__(self, game: Game) -> None:
        self.game, self._compiled = game, game.compiled

    def init(self, key: np.ndarray, *outputs: np.ndarray) -> None:
        out, draws = self._by_row(outputs), self.game.draws
        generators = _generators(key, DEAL_STREAM)
        variants = draws.of_keys(mix_arrays(generators, VARIANT_STREAM)) if self.game.has_variants else [0]
        self._compiled.deal(out.record, draws.templates[variants], generators)
        self._compiled.roll(out.record, generators, False, out.rewards)
        out.rewards[:] = 0
        self._show(out)

    def step(
        self,
        record: np.ndarray,
        action: np.ndarray,
        is_over: np.ndarray,
        key: np.ndarray,
        *outputs: np.ndarray,
    ) -> None:
        out, pay_points = self._by_row(outputs), self.game.pay_points
        before, actions = self._checked(record), action.astype(np.int64).ravel()
        outputs[0][...] = record
        self._compiled.legal_actions(before, out.mask)
        in_range = (actions >= 0) & (actions < self.game.num_actions)
        is_legal = in_range & (out.mask[np.arange(len(actions)), actions * in_range] != 0)

        # The kernels skip a state that has ended, so the rows that must not move pass for ended meanwhile.
        held = np.flatnonzero(is_over.ravel() | ~is_legal)
        out.record["status"][held] = TERMINATED
        self._compiled.step(out.record, actions, pay_points, out.rewards)
        if self.game.spec.resolve is not None:
            self._compiled.roll(out.record, _generators(key, DICE_STREAM), pay_points, out.rewards)
        statuses = out.record["status"][held] = before["status"][held]

        offenders = held[(statuses == RUNNING) & ~is_over.ravel()[held]]
        if len(offenders):
            _forfeit(out, offenders)
        self._show(out)

    def resample(self, record: np.ndarray, key: np.ndarray, sampled_record: np.ndarray) -> None:
        states, sampled = self._checked(record), self._as_states(sampled_record)
        movers, generators = states["player"].astype(np.int64), _generators(key, DEAL_STREAM)
        observations = np.empty((len(states), *self.game.observation_shape), np.int8)
        self._compiled.observe(states, movers, observations)
        self._compiled.sample(sampled, self.game.template, observations, movers, generators)
        ended = states["status"] != RUNNING  # an observation need not show a forfeit
        sampled[ended] = states[ended]

    def observe(self, record: np.ndarray, seat: np.ndarray, observation: np.ndarray) -> None:
        states, seats = self._checked(record), seat.astype(np.int64).ravel()
        if ((seats < 0) | (seats >= states["players"])).any():
            raise UserError("player_id must be a seat at the table, counted from 0")
        self._compiled.observe(states, seats, observation.reshape(-1, *self.game.observation_shape))

    def show(self, record: np.ndarray, *outputs: np.ndarray) -> None:
        self._checked(record)
        outputs[0][...] = record
        self._show(self._by_row(outputs))

    def _show(self, out: Outputs) -> None:
        movers = out.record["player"].astype(np.int64)
        out.player[:], out.status[:] = movers, out.record["status"]
        self._compiled.observe(out.record, movers, out.observation)
        self._compiled.legal_actions(out.record, out.mask)
        out.mask[np.flatnonzero(out.status != RUNNING)] = 1  # as in Pgx, so that a softmax stays finite

    def _by_row(self, outputs: tuple[np.ndarray, ...]) -> Outputs:
        """Return the outputs with one batch dimension, and with rewards of zero."""
        given, game = Outputs(*outputs), self.game
        given.rewards[...] = 0
        return Outputs(
            record=self._as_states(given.record),
            player=given.player.reshape(-1),
            status=given.status.reshape(-1),
            observation=given.observation.reshape(-1, *game.observation_shape),
            mask=given.mask.reshape(-1, game.num_actions).view(np.int8),
            rewards=given.rewards.reshape(-1, game.players),
        )

    def _as_states(self, record: np.ndarray) -> np.ndarray:
        return record.reshape(-1).view(self.game.spec.dtype)

    def _checked(self, record: np.ndarray) -> np.ndarray:
        return self.game.checked_states(self._as_states(record))


def _forfeit(out: Outputs, rows: np.ndarray) -> None:
    """End these rows as `on_illegal="forfeit"` does in the other environments."""
    players, movers = out.record["players"][rows], out.record["player"][rows]
    out.record["status"][rows] = TERMINATED
    out.record["winners"][rows] = ((1 << players) - 1) ^ (1 << movers)
    is_seated = np.arange(out.rewards.shape[1]) < players[:, None]
    out.rewards[rows] = is_seated / (players[:, None] - 1)
    out.rewards[rows, movers] = -1
