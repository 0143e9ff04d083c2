"""Find out what a policy's value is worth as a share of the win, by letting it play itself.

A return against `random` is high in every position, so a search that read it as a share would take every
other seat for the likely winner. Platt scaling (Platt, 1999) mends that: a logistic fit from the value to
the share that the mover went on to win. A value that foretells nothing is read as an even
share, so the search learns only from the endings that it reaches.
"""

import numpy as np

from dino_envs.engine.chance import gumbel_noise, mix_arrays
from dino_envs.engine.game import Game
from dino_envs.envs.batch import Batch
from dino_envs.policies.model import Model
from dino_envs.policies.values import Calibration

EPISODES, MAX_STEPS = 512, 400
SEED = 2**31 - 3  # no track, default tournament or training run uses it
PRIOR_EPISODES = 20.0  # the weight of the belief that the value says nothing
STANDARD_ERRORS = 1.0  # by which the slope must differ from 0, counting an episode as one observation
MAX_REMEMBERED = 64

_known: dict[tuple[str, str, str], Calibration] = {}


def calibrated(policy: Model) -> Calibration:
    """The same weights always get the same answer, so a process finds it once."""
    key = policy.digest(), policy.game.id, str(policy.game.options)
    if key not in _known:
        if len(_known) >= MAX_REMEMBERED:
            _known.clear()
        with policy.playing():
            _known[key] = fit(*_self_play(policy, policy.game), policy.game.players)
    return _known[key]


def _self_play(policy: Model, game: Game) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each decision: the mover's value, its share of the win, and a weight. An episode's sum to one."""
    batch = Batch(game, EPISODES, autoreset=False, threads=1)
    t, rows, decisions = batch.reset(SEED), np.arange(EPISODES), list[tuple[np.ndarray, ...]]()
    observations, masks, movers = t.observation, t.action_mask, t.player
    while len(rows) and len(decisions) < MAX_STEPS:
        logits, values, _ = policy.predict(observations)
        noise = gumbel_noise(mix_arrays(rows, len(decisions)), game.num_actions)
        decisions.append((rows, movers, values[:, 0]))
        t = batch.step_rows(rows, np.where(masks, logits + noise, -np.inf).argmax(axis=1))
        rows, observations, masks, movers = (
            array[~t.done] for array in (rows, t.observation, t.action_mask, t.player)
        )
    rows, movers, own_values = map(np.concatenate, zip(*decisions))
    return own_values, game.shares(batch.live.states)[rows, movers], 1 / np.bincount(rows)[rows]


def fit(values: np.ndarray, shares: np.ndarray, weights: np.ndarray, players: int) -> Calibration:
    """Logistic regression by Newton's method, on the odds against an even share."""
    mean = float(np.average(values, weights=weights))
    spread = float(np.sqrt(np.average((values - mean) ** 2, weights=weights))) + 1e-9
    inputs = np.stack([(values.astype(float) - mean) / spread, np.ones(len(values))], axis=1)
    fitted, prior = np.zeros(2), PRIOR_EPISODES / 4
    for _ in range(25):
        foretold = 1 / (1 + (players - 1) * np.exp(-inputs @ fitted))
        gradient = inputs.T @ (weights * (shares - foretold)) - prior * fitted
        curvature = (inputs.T * weights * foretold * (1 - foretold)) @ inputs + prior * np.eye(2)
        fitted += np.linalg.solve(curvature, gradient)
    if fitted[0] ** 2 < STANDARD_ERRORS**2 * np.linalg.inv(curvature)[0, 0]:
        return Calibration(0.0, 0.0)  # a search magnifies small differences, noise included
    slope, offset = fitted.round(4)  # so that the last bits of a sum cannot change a move
    return Calibration(float(slope / spread), float(offset - slope * mean / spread))
