"""Find out what a policy's value is worth as a share of the win, by letting it play itself.

A return against `random` is high in every position, so a search that read it as a share would take every
other seat for the likely winner. Platt scaling (Platt, 1999) mends that: a logistic fit from the value to
the share that the mover went on to win. If the value does not predict the winner, the search gives every
seat an equal chance, and learns only from the endings that it reaches.
"""

from typing import NamedTuple

import numpy as np

from dino_envs.engine.chance import gumbel_noise, mix_arrays
from dino_envs.engine.game import Game
from dino_envs.envs.batch import Batch
from dino_envs.policies.model import Calibration, Model

EPISODES = 512
MAX_STEPS = 400
NEWTON_STEPS = 25
SEED = 2**31 - 3  # no track, default tournament or training run uses it
PRIOR_EPISODES = 20.0  # the weight of the belief that the value says nothing
STANDARD_ERRORS = 1.0  # by which the slope must differ from 0, counting an episode as one observation
MAX_REMEMBERED = 64

_known: dict[tuple[str, str, str], Calibration] = {}


class _Decisions(NamedTuple):
    values: np.ndarray  # the mover's
    shares: np.ndarray  # of the win, that the mover went on to take
    weights: np.ndarray  # those of one episode sum to 1


def calibrated(policy: Model) -> Calibration:
    """The same weights always get the same answer, so a process finds it once."""
    key = policy.digest(), policy.game.id, str(policy.game.options)
    if key not in _known:
        if len(_known) >= MAX_REMEMBERED:
            _known.clear()
        with policy.playing():
            _known[key] = fit(*_self_play(policy, policy.game), policy.game.players)
    return _known[key]


def _self_play(policy: Model, game: Game) -> _Decisions:
    batch = Batch(game, EPISODES, autoreset=False, threads=1)
    t = batch.reset(SEED)
    rows, observations, masks, movers = np.arange(EPISODES), t.observation, t.action_mask, t.player
    rows_by_step, movers_by_step, values_by_step = [], [], []
    for step in range(MAX_STEPS):
        logits, values, _ = policy.predict(observations)
        rows_by_step.append(rows)
        movers_by_step.append(movers)
        values_by_step.append(values[:, 0])
        noise = gumbel_noise(mix_arrays(rows, step), game.num_actions)
        t = batch.step_rows(rows, np.where(masks, logits + noise, -np.inf).argmax(axis=1))
        running = ~t.done
        if not running.any():
            break
        rows, movers = rows[running], t.player[running]
        observations, masks = t.observation[running], t.action_mask[running]

    episodes = np.concatenate(rows_by_step)
    shares = game.shares(batch.live.states)[episodes, np.concatenate(movers_by_step)]
    lengths = np.bincount(episodes)
    return _Decisions(np.concatenate(values_by_step), shares, 1 / lengths[episodes])


def fit(values: np.ndarray, shares: np.ndarray, weights: np.ndarray, players: int) -> Calibration:
    """Logistic regression by Newton's method, on the odds against an even share."""
    mean = float(np.average(values, weights=weights))
    spread = float(np.sqrt(np.average((values - mean) ** 2, weights=weights))) + 1e-9
    standardised = (values.astype(float) - mean) / spread
    inputs = np.stack([standardised, np.ones(len(values))], axis=1)
    fitted = np.zeros(2)  # the slope and the offset
    prior = PRIOR_EPISODES / 4  # the curvature that so many episodes at even odds would give
    for _ in range(NEWTON_STEPS):
        predicted = 1 / (1 + (players - 1) * np.exp(-inputs @ fitted))
        gradient = inputs.T @ (weights * (shares - predicted)) - prior * fitted
        curvature = (inputs.T * weights * predicted * (1 - predicted)) @ inputs + prior * np.eye(2)
        fitted += np.linalg.solve(curvature, gradient)

    slope_variance = np.linalg.inv(curvature)[0, 0]
    if fitted[0] ** 2 < STANDARD_ERRORS**2 * slope_variance:
        return Calibration(0.0, 0.0)  # a search magnifies small differences, noise included
    slope, offset = fitted.round(4)  # so that the last bits of a sum cannot change a move
    return Calibration(float(slope / spread), float(offset - slope * mean / spread))
