"""Play a game at random, and check that its rules are safe, repeatable and agree with each other."""

from typing import Any

import numpy as np

from dino_envs.common.errors import UserError, whole_number
from dino_envs.engine.checks.declarations import check_declarations
from dino_envs.engine.checks.interpreted import Interpreter, copy_of, new_generator, own_randomness_error
from dino_envs.engine.contract import RUNNING, TRUNCATED
from dino_envs.engine.game import Game

MOST_INTERPRETED = 5000  # positions that are all run as Python too. Beyond that, one in each step is.
MOST_ROLLS = 1000  # in a row
GUESSES, MOST_DOUBTS = 64, 100  # for each position at which a guess went wrong, and how many such are tried
POSITIONS = 200  # on which the optional parts are tried


def check_game(env_id: str, episodes: int = 100, seed: int = 0, **options: Any) -> None:
    """Play random episodes of a registered game, and check that its functions agree with each other.

    It finds an index out of range, randomness that does not come from the given generator, a mover without a
    legal action, and an episode that does not end. It checks that `restore` rebuilds all that the rules need,
    and that whatever else they need has a `guess`. It also tries the optional parts against the rules: the
    bounds in `Layout`, the symmetries, keys, scripts, hints, playouts, features, names and notation.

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
    checker = _Checker(game, whole_number("seed", seed, 0))
    positions, endings = checker.play(whole_number("episodes", episodes, 1, 100_000))
    chosen = checker.random.permutation(len(positions))[:POSITIONS]
    check_declarations(game, positions[chosen], endings)


class _Checker:
    """Each function is run as Python before its compiled form is trusted with the same states."""

    def __init__(self, game: Game, seed: int) -> None:
        self.game, self.spec, self._seed = game, game.spec, seed
        self.random = np.random.default_rng(seed)
        self._interpreted = self._doubts = 0

    def _mistake(self, sentence: str) -> UserError:
        return UserError(f"in {self.game.id}, {sentence}")

    def play(self, episodes: int) -> tuple[np.ndarray, np.ndarray]:
        """Return some of the positions in which a seat was to move, and the last state of each episode."""
        game = self.game
        positions: list[np.ndarray] = []
        endings: list[np.ndarray] = []
        states = self._rolled(self._dealt(episodes), self._new_seed())
        for _ in range(game.layout.max_steps + 1):
            rows = self._rows_to_interpret(len(states))
            self._interpret_views(states[rows])
            self._check_observations(states)
            is_over = game.done(states)
            endings.append(states[is_over])
            states, rows = states[~is_over], np.flatnonzero(rows[~is_over])
            if not len(states):
                if not positions:
                    raise self._mistake("every episode is over before its first move")
                return self._joined(positions), self._joined(endings)
            positions.append(states[:POSITIONS])
            states = self._after_random_moves(states, rows)
        raise UserError(
            f"an episode of {game.id} has not ended after {game.layout.max_steps:,} steps. "
            "Set status to TRUNCATED at a time limit, or raise Layout.max_steps."
        )

    def _joined(self, parts: list[np.ndarray]) -> np.ndarray:
        return np.concatenate(parts).view(self.spec.dtype)

    def _new_seed(self) -> int:
        return int(self.random.integers(2**62))

    def _rows_to_interpret(self, count: int) -> np.ndarray:
        self._interpreted += count
        is_within_budget = self._interpreted <= MOST_INTERPRETED
        return np.full(count, is_within_budget) | (np.arange(count) == self.random.integers(count))

    def _dealt(self, episodes: int) -> np.ndarray:
        game, generators = self.game, self.game.generators(episodes, self._seed)
        with Interpreter(game, "start") as python:
            for generator in generators[:MOST_INTERPRETED]:
                python.call("start", self.spec.start, copy_of(game.template, 0), new_generator(generator))
        states, again = np.zeros((2, episodes), self.spec.dtype)
        game.compiled.deal(states, game.template, generators.copy())
        game.compiled.deal(again, game.template, generators)
        if states.tobytes() != again.tobytes():
            raise own_randomness_error(game, "start")
        return self._checked(states, "start")

    def _checked(self, states: np.ndarray, name: str) -> np.ndarray:
        """Refuse states that the function `name` has left invalid."""
        if self.spec.valid is not None:
            with Interpreter(self.game, "valid") as python:
                python.call("valid", self.spec.valid, copy_of(states, 0))
        try:
            self.game.checked_states(states)
        except UserError:
            raise self._mistake(
                f"{name} leaves an invalid state. Keep player, winners, status and chance in range, change "
                "no field of Layout.settings, and let valid accept every state that can occur."
            ) from None
        if states["chance"].max() > self.game.layout.max_outcomes:
            raise self._mistake(f"a roll has {states['chance'].max()} outcomes. Raise Layout.max_outcomes.")
        if self.game.pay_points and abs(states["points"]).max() > self.game.layout.max_points:
            raise self._mistake(f"a seat has {abs(states['points']).max()} points. Raise Layout.max_points.")
        return states

    def _rolled(self, states: np.ndarray, seed: int, is_true: bool = True) -> np.ndarray:
        """Resolve chance with outcomes that follow from `seed` and the row. Only true states are checked."""
        random = np.random.default_rng(seed)
        for _ in range(MOST_ROLLS):
            waiting = np.flatnonzero((states["chance"] > 0) & (states["status"] == RUNNING))
            if not len(waiting):
                return states
            if self.spec.resolve is None:
                raise UserError(
                    f"{self.game.id} sets state.chance, but its GameSpec has no resolve to take the outcome"
                )
            outcomes = (random.random(len(states)) * states["chance"]).astype(np.int64)
            if is_true:
                with Interpreter(self.game, "resolve") as python:
                    for row in waiting if self._interpreted <= MOST_INTERPRETED else waiting[:1]:
                        python.call("resolve", self.spec.resolve, copy_of(states, row), int(outcomes[row]))
            states = self._checked(self.game.resolve(states, outcomes)[0], "resolve")
        raise self._mistake("resolve never sets state.chance back to 0")

    def _interpret_views(self, states: np.ndarray) -> None:
        game, spec = self.game, self.spec
        with Interpreter(game, "observe, legal, restore or guess") as python:
            for row in range(len(states)):
                state = copy_of(states, row)
                views = np.zeros((game.players, *game.observation_shape), np.int8)
                for seat in range(game.players):
                    python.call("observe", spec.observe, state, seat, views[seat])
                if spec.reveal is not None:
                    python.call("reveal", spec.reveal, state, np.zeros(game.state_high.shape, np.int8))
                if state.status == RUNNING:
                    python.call("legal", spec.legal, state, np.zeros(game.num_actions, np.int8))
                    restored, mover = copy_of(game.template, 0), int(state.player)
                    python.call("restore", spec.restore, restored, mover, views[mover])
                    if spec.guess is not None:
                        python.call("guess", spec.guess, restored, mover, new_generator(row))
                if state.tobytes() != states[row].tobytes():
                    raise self._mistake("observe, reveal or legal changes the state. They may only read it.")

    def _check_observations(self, states: np.ndarray) -> None:
        game = self.game
        written = [
            ("observe", game.observe(states, seat), "observation_high") for seat in range(game.players)
        ]
        written.append(("reveal", game.reveal(states), "state_high"))
        for name, arrays, bound in written:
            high = game.layout.observation_high if name == "observe" else game.state_high
            if len(out_of_range := np.argwhere((arrays < 0) | (arrays > high))):
                row, *entry = out_of_range[0].tolist()
                raise self._mistake(
                    f"{name} writes {arrays[row, *entry]} at {entry}. Each entry must be from 0 to "
                    f"Layout.{bound}, which is {high[*entry]} there."
                )

    def _after_random_moves(self, states: np.ndarray, interpreted_rows: np.ndarray) -> np.ndarray:
        game = self.game
        masks = game.legal_actions(states)
        if not masks.any(axis=1).all():
            raise self._mistake("legal marks no action although the episode is not over")
        if not np.isin(masks, (0, 1)).all():
            raise self._mistake("legal writes something other than 1 into the mask")
        restored = self._restored(states, masks)
        actions, dice = (self.random.random(masks.shape) + masks).argmax(axis=1), self._new_seed()
        with Interpreter(game, "play") as python:
            for row in interpreted_rows:
                python.call("play", self.spec.play, copy_of(states, row), int(actions[row]))
        played = self._checked(game.step(states, actions)[0], "play")
        if played.tobytes() != game.step(states, actions)[0].tobytes():
            raise own_randomness_error(game, "play")
        after = self._rolled(played, dice)
        imagined = self._rolled(game.step(restored, actions)[0], dice, is_true=False)
        self._check_hidden_state(states, self._differ(states, after, restored, imagined))
        return after

    def _restored(self, states: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """Return what the movers make of their observations, once that is found to fit the true states."""
        game, movers = self.game, self.game.player(states)
        try:
            restored = game.sample(game.observe(states), self._new_seed(), movers)
        except UserError:
            raise self._mistake(
                "restore does not undo observe: the restored state is invalid, or gives another "
                "observation. Read back every field that observe writes, and let guess change none of them."
            ) from None
        if not np.array_equal(game.player(restored), movers):
            raise self._mistake("restore must set state.player to the seat that is to move")
        if not np.array_equal(game.legal_actions(restored), masks):
            raise self._mistake("a restored state has other legal actions. Observe all that legal reads.")
        if self.spec.guess is None or self.spec.perfect_information:
            for seat in range(game.players):
                if not np.array_equal(game.observe(restored, seat), game.observe(states, seat)):
                    raise self._mistake(
                        "one player sees something that another does not. Give its GameSpec a guess "
                        "function, and not perfect_information, so that searches treat that as hidden."
                    )
        return restored

    def _differ(
        self, before: np.ndarray, after: np.ndarray, restored: np.ndarray, imagined: np.ndarray
    ) -> np.ndarray:
        """Return the rows in which a move came out otherwise in the restored state than in the true one."""
        game = self.game
        differ = (after["status"] != imagined["status"]) | (game.shares(after) != game.shares(imagined)).any(
            axis=1
        )
        differ |= (after["points"] - before["points"] != imagined["points"] - restored["points"]).any(axis=1)
        goes_on = after["status"] == RUNNING
        differ |= goes_on & (after["player"] != imagined["player"])
        views, imagined_views = (game.observe(each, before["player"]) for each in (after, imagined))
        differ |= goes_on & (views != imagined_views).reshape(len(after), -1).any(axis=1)
        return np.flatnonzero(differ & (after["status"] != TRUNCATED))  # a time limit need not be observed

    def _check_hidden_state(self, states: np.ndarray, surprising_rows: np.ndarray) -> None:
        """Refuse a surprise that chance does not explain, and for which `guess` has no alternative."""
        for row in surprising_rows[: MOST_DOUBTS - self._doubts]:
            self._doubts += 1
            same = states[row : row + 1].repeat(GUESSES)
            guesses = self.game.sample(self.game.observe(same), self._new_seed(), self.game.player(same))
            if len({guess.tobytes() for guess in guesses}) == 1:
                truth, guess = states[row], guesses[0]
                unlike = [name for name in self.spec.dtype.names or () if np.any(truth[name] != guess[name])]
                fields = ", ".join(unlike)
                raise self._mistake(
                    f"a move depends on hidden state that restore does not bring back, in {fields}. "
                    "If the mover can see it, observe and restore it. Otherwise, draw it in guess."
                )
