"""Check the optional parts of a game against its rules, on positions from random play."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dino_envs.common.errors import UserError, described
from dino_envs.engine.checks.interpreted import NOT_RUN, Interpreter, copy_of, new_generator
from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.engine.features import feature_versions, features_of
from dino_envs.engine.game import Game

SLOW_POSITIONS = 10  # for the functions that plan or play on, which are slow as Python


class _Mistake(Exception):
    pass


def check_declarations(game: Game, positions: np.ndarray, endings: np.ndarray) -> None:
    """Raise a `UserError` for the first optional part that disagrees with the rules."""
    checks: dict[str, Callable[[], object]] = {
        "tournament_options": lambda: Game(game.id, **game.spec.tournament_options),
        "Layout.symmetries": lambda: _check_symmetries(game, positions),
        "key or public_key": lambda: _check_keys(game, positions),
        "hints": lambda: _check_hints(game, positions),
        "a script": lambda: _check_scripts(game, positions[:SLOW_POSITIONS]),
        "playout or appraise": lambda: _check_estimates(game, positions[:SLOW_POSITIONS]),
        "features": lambda: _check_features(game, positions[:SLOW_POSITIONS]),
        "describe, action_name or words": lambda: _check_text(game, positions),
        "notation": lambda: _check_notation(game, positions),
        "face_down": lambda: _check_face_down(game),
        "role_results": lambda: _check_roles(game, endings),
    }
    for part, check in checks.items():
        try:
            check()
        except _Mistake as mistake:
            raise UserError(f"in {game.id}, {mistake}") from None
        except Exception as error:
            raise UserError(f"in {game.id}, {part} fails: {described(error)}") from error


def _check_symmetries(game: Game, states: np.ndarray) -> None:
    symmetries = game.symmetries
    sizes = game.layout.observation_high.size, game.num_actions
    for maps, size in zip((symmetries.observations, symmetries.actions), sizes):
        is_shaped = np.shape(maps) == (len(symmetries.actions), size)
        if not is_shaped or (np.sort(maps) != np.arange(size)).any() or (maps[0] != np.arange(size)).any():
            raise _Mistake("each row of its symmetries must be a permutation, and the first the identity")

    seen, masks, movers = game.observe(states), game.legal_actions(states), game.player(states)
    actions = (np.random.default_rng(0).random(masks.shape) + masks).argmax(axis=1)
    for index in range(1, len(symmetries.actions)):
        chosen = np.full(len(states), index)
        turned = game.sample(symmetries.of_observations(seen, chosen), 0, movers)
        if (game.legal_actions(turned) != symmetries.of_actions(masks, chosen)).any():
            raise _Mistake(f"symmetry {index} is none: it does not turn the legal actions with the position")
        if game.spec.guess is not None:  # what a move leads to would depend on the guess
            continue
        after = game.step(game.sample(seen, 0, movers), actions)[0]
        turned_after = game.step(turned, np.argsort(symmetries.actions[index])[actions])[0]
        views = (
            symmetries.of_observations(game.observe(after, movers), chosen),
            game.observe(turned_after, movers),
        )
        if not np.array_equal(*views) or (game.shares(after) != game.shares(turned_after)).any():
            raise _Mistake(f"symmetry {index} is none: a move leads to something else in the turned position")


def _check_keys(game: Game, states: np.ndarray) -> None:
    with Interpreter(game, "a key") as python:
        for name in ("key", "public_key", "stage"):
            if function := getattr(game.spec, name):
                for row in range(len(states)):
                    python.call(name, function, copy_of(states, row))
    choices = np.column_stack([game.player(states), game.legal_actions(states)])
    for name, keys in (("key", game.key(states)), ("public_key", game.public_key(states))):
        _, first, same_as = np.unique(keys, return_index=True, return_inverse=True)
        if (choices != choices[first][same_as]).any():
            raise _Mistake(f"{name} gives one hash to positions with different movers or legal actions")
    one, other = (game.sample(game.observe(states), seed, game.player(states)) for seed in (0, 1))
    if not np.array_equal(game.public_key(one), game.public_key(other)):
        raise _Mistake("public_key depends on something that the mover cannot see")


def _check_hints(game: Game, states: np.ndarray) -> None:
    if game.spec.hints is None:
        return
    with Interpreter(game, "hints") as python:
        for row, mask in enumerate(game.legal_actions(states)):
            weights = np.zeros(game.num_actions, np.float32)
            python.call("hints", game.spec.hints, copy_of(states, row), weights)
            if weights[mask == 0].any() or not (weights >= 0).all():
                raise _Mistake("hints must give illegal actions a weight of 0, and legal ones no less")


def _check_scripts(game: Game, states: np.ndarray) -> None:
    as_seen, masks = game.as_seen(game.observe(states)), game.legal_actions(states)
    for name, script in game.spec.all_scripts().items():
        memory_size = 0 if name == "greedy-v0" else game.layout.memory
        with Interpreter(game, name) as python:
            for row, mask in enumerate(masks):
                arguments = copy_of(as_seen, row), np.zeros(memory_size, np.int8), new_generator(row)
                action = python.call(name, script, *arguments)
                if action is not NOT_RUN and action not in np.flatnonzero(mask):
                    raise _Mistake(f"the script {name} chooses the illegal action {action}")


def _check_estimates(game: Game, states: np.ndarray) -> None:
    for name in ("playout", "appraise"):
        if (function := getattr(game.spec, name)) is None:
            continue
        with Interpreter(game, name) as python:
            for row in range(len(states)):
                shares = np.zeros(MAX_PLAYERS, np.float32)
                if python.call(name, function, copy_of(states, row), new_generator(row), shares) is NOT_RUN:
                    break
                if (shares < -1e-3).any() or abs(shares[: game.players].sum() - 1) > 1e-3:
                    raise _Mistake(f"{name} must write shares of the win that add up to 1, not {shares}")


def _check_features(game: Game, states: np.ndarray) -> None:
    as_seen = game.as_seen(game.observe(states))
    for version in feature_versions(game):
        own = game.spec.feature_sets.get(version)
        write: Any = own.write if own else game.spec.features
        with Interpreter(game, "features") as python:
            for row in range(len(states)):
                out = np.zeros(features_of(game, version).shape, np.int8)
                python.call("features", write, copy_of(as_seen, row), out)


def _check_text(game: Game, states: np.ndarray) -> None:
    as_seen, words = game.as_seen(game.observe(states)), game.spec.words
    for row, mask in enumerate(game.legal_actions(states)):
        state, legal = states[row], np.flatnonzero(mask).tolist()
        game.describe(state)
        if len({game.action_name(state, action) for action in legal}) < len(legal):
            raise _Mistake("action_name gives two legal actions the same name")
        if words is not None:
            after = game.roll(game.step(states[row : row + 1], legal[:1])[0], seed=0)[0][0]
            words.rules(as_seen[row])
            words.view(as_seen[row])
            words.narrate(state, legal[0], after)


def _check_notation(game: Game, states: np.ndarray) -> None:
    for row, line in enumerate(game.positions(states)):
        state, read = states[row : row + 1], game.from_position(line)
        if game.positions(read) != [line] or not np.array_equal(game.observe(read), game.observe(state)):
            raise _Mistake(f"its notation does not read back the position {line!r}")


def _check_face_down(game: Game) -> None:
    if (face_down := game.spec.face_down) is None:
        return
    states = game.initial(SLOW_POSITIONS, seed=0)
    is_down = face_down.dealt(states)
    first, second = np.argsort(-(np.random.default_rng(0).random(is_down.shape) + is_down))[:, :2].T
    swapped, rows = face_down.swapped(states, first, second), np.arange(len(states))
    if (face_down.faces(swapped)[rows, first] != face_down.faces(states)[rows, second]).any():
        raise _Mistake("face_down.swapped does not exchange the faces of its two places")
    if not np.array_equal(game.observe(swapped), game.observe(states)):
        raise _Mistake("observe shows the face of a token that face_down declares to be unseen")


def _check_roles(game: Game, endings: np.ndarray) -> None:
    if game.spec.roles and game.spec.role_results is not None:
        count, _, roles, outcomes = game.spec.role_results(endings).shape
        if (count, roles, outcomes) != (len(endings), len(game.spec.roles), 2):
            raise _Mistake("role_results must return an array of shape (N, seats, roles, 2)")
