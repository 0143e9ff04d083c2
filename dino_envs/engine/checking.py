"""Play a user's game at random, and name the mistakes that would otherwise spoil results in silence."""

from typing import Any

import numpy as np

from dino_envs.common.errors import UserError, whole_number
from dino_envs.engine.game import Game


def check_game(env_id: str, episodes: int = 100, seed: int = 0, **options: Any) -> None:
    """Play random episodes of a registered game, and check that its functions agree with each other.

    It checks that chance is resolved, that the mover always has a legal action, and that observations stay
    within `Layout.observation_high`. It also checks that `restore` rebuilds what `observe` and `legal` need,
    that a game with secrets has `guess`, and that episodes end within `Layout.max_steps`.

    Args:
        env_id: The game's id.
        episodes: The number of episodes to play.
        seed: The seed of the deals, the dice and the moves.
        **options: The game's options.

    Raises:
        UserError: For the first mistake that it finds.
    """
    game = Game(env_id, **options)
    if game.has_variants:
        raise UserError("check_game needs fixed options: check each variant in a call of its own")
    states = np.zeros(whole_number("episodes", episodes, 1, 100_000), game.spec.dtype)
    game.compiled.deal(states, game.template, game.generators(len(states), seed))
    random = np.random.default_rng(whole_number("seed", seed, 0))
    for _ in range(game.layout.max_steps + 1):
        states = _rolled(game, states, int(random.integers(2**62)))
        _check_observations(game, states)
        states = states[~game.done(states)]
        if not len(states):
            return
        masks = game.legal_actions(states)
        if not masks.any(axis=1).all():
            raise UserError(f"in {game.id}, legal marks no action although the episode is not over")
        _check_restoring(game, states, masks)
        states, _ = game.step(states, (random.random(masks.shape) + masks).argmax(axis=1))
    raise UserError(
        f"an episode of {game.id} has not ended after {game.layout.max_steps:,} steps. "
        "Set status to TRUNCATED at a time limit, or raise Layout.max_steps."
    )


def _rolled(game: Game, states: np.ndarray, seed: int) -> np.ndarray:
    if game.spec.resolve is None and states["chance"].any():
        raise UserError(f"{game.id} sets state.chance, but its GameSpec has no resolve to take the outcome")
    return game.roll(states, seed)[0]


def _check_observations(game: Game, states: np.ndarray) -> None:
    for seat in range(game.players):
        observations = game.observe(states, seat)
        out_of_range = np.argwhere((observations < 0) | (observations > game.layout.observation_high))
        if len(out_of_range):
            row, *entry = out_of_range[0].tolist()
            raise UserError(
                f"in {game.id}, observe writes {observations[row, *entry]} at {entry}. Each entry must be "
                f"from 0 to Layout.observation_high, which is {game.layout.observation_high[*entry]} there."
            )


def _check_restoring(game: Game, states: np.ndarray, masks: np.ndarray) -> None:
    movers, observations = game.player(states), game.observe(states)
    try:
        restored = game.sample(observations, 0, movers)
    except UserError:
        raise UserError(
            f"in {game.id}, restore does not undo observe: the restored state is invalid, or gives another "
            "observation. Read back every field that observe writes."
        ) from None
    if not np.array_equal(game.player(restored), movers):
        raise UserError(f"in {game.id}, restore must set state.player to the seat that is to move")
    if not np.array_equal(game.legal_actions(restored), masks):
        raise UserError(
            f"in {game.id}, a restored state has other legal actions. Observe all that legal reads."
        )
    if game.spec.guess is not None:
        return
    for seat in range(game.players):
        if not np.array_equal(game.observe(restored, seat), game.observe(states, seat)):
            raise UserError(
                f"in {game.id}, one player sees something that another does not. Give its GameSpec a guess "
                "function, so that searches and OpenSpiel treat that as hidden."
            )
