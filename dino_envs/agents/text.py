"""An agent that plays through prompts and replies, such as a language model's."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dino_envs.agents.base import BuiltInAgent, Context, Memory
from dino_envs.agents.replies import read_move
from dino_envs.agents.words import listing, moves_by_name, words_of
from dino_envs.common.errors import UserError, brief, flag, text, whole_number
from dino_envs.engine.chance import mix_arrays
from dino_envs.engine.contract import State
from dino_envs.engine.game import Game

REQUEST = 'Choose one of the legal moves. End your reply with "Move:" and that move.'
SECOND_REQUEST = 'Reply with one line only: "Move:" and one of the legal moves.'
MAX_QUOTED = 200  # characters of a reply that is asked for again

# Makes a call within the time limit for the given number of moves.
Timed = Callable[[Callable[[], Any], int], Any]


@dataclass
class _Question:
    prompt: str
    moves: dict[int, str]
    last_reply: str | None = None
    action: int | None = None

    def text(self) -> str:
        if self.last_reply is None:
            return self.prompt
        quoted = " ".join(self.last_reply.split())[-MAX_QUOTED:]
        if not quoted:
            return f"{self.prompt}\n\nYour reply was empty. {SECOND_REQUEST}"
        complaint = f'You replied "{quoted}", which does not end with one legal move.'
        return f"{self.prompt}\n\n{complaint} {SECOND_REQUEST}"


class TextAgent(BuiltInAgent):
    """Plays `game` by asking `reply(prompt: str) -> str`, or with `batched` `reply(prompts) -> replies`.

    A prompt has the rules, the position, what happened since the seat's last move, and the legal moves, all
    from observations alone. After `attempts` replies without a readable move it plays at random, and counts
    that in `random_moves`. `name` labels it in results, and `seed` decides its random moves when it has no
    context. A reply of None counts as an empty one, and any other that is not text is a `UserError`.
    """

    calls_user_code = True

    def __init__(
        self,
        reply: Callable[[Any], Any],
        game: Game | str,
        *,
        batched: bool = False,
        attempts: int = 3,
        name: str = "TextAgent",
        seed: int | None = 0,
    ) -> None:
        if not callable(reply):
            raise UserError(f"TextAgent takes a function from a prompt to a reply, not {brief(reply)}")
        super().__init__(game if isinstance(game, Game) else Game(game), seed)
        self.reply, self.batched, self.name = reply, flag("batched", batched), text("name", name)
        self.attempts = whole_number("attempts", attempts, 1, 100)
        self.random_moves = 0
        self._memory = Memory(self.game.observation_shape, np.int8)
        self._timed: Timed | None = None

    def for_game(self, game: Game) -> "TextAgent":
        return TextAgent(self.reply, game, batched=self.batched, attempts=self.attempts, name=self.name)

    @contextlib.contextmanager
    def limited(self, timed: Timed) -> Iterator[None]:
        """Inside, `timed(call, moves)` makes each call that decides some moves."""
        self._timed = timed
        try:
            yield
        finally:
            self._timed = None

    def prompts(self, observation: Any, action_mask: Any, context: Context | None = None) -> list[str]:
        """What `act` would ask for each row of `observation` (N, ...) and `action_mask` (N, A)."""
        observations, masks, _, context = self._checked(observation, action_mask, context)
        return [question.prompt for question in self._questions(observations, masks, context)]

    def _questions(
        self, observations: np.ndarray, masks: np.ndarray, context: Context | None
    ) -> list[_Question]:
        assert self._memory is not None
        last_seen = np.zeros_like(observations) if context is None else self._memory.read(context)
        states = self.game.as_seen(observations)
        return [self._question(*row) for row in zip(states, masks, last_seen)]

    def _question(self, state: State, mask: np.ndarray, last_seen: np.ndarray) -> _Question:
        """`last_seen` is the seat's observation at its previous move, or zeros before its first."""
        words = words_of(self.game)
        moves = moves_by_name(self.game, state, mask)
        parts = [words.rules(state), "You are player_0."]
        if last_seen.any():
            before = self.game.as_seen(last_seen[None])[0]
            news = words.changes(before, state) or ["Nothing has changed."]
            parts.append("\n".join(["Since you were last to move, with your own move:", *news]))
        parts += [words.view(state), listing(moves), REQUEST]
        return _Question("\n\n".join(parts), moves)

    def choose(
        self, observations: np.ndarray, masks: np.ndarray, keys: np.ndarray, context: Context | None
    ) -> np.ndarray:
        questions = self._questions(observations, masks, context)
        answerable = [question for question in questions if question.moves]
        if not self.batched:
            for question in answerable:
                self._ask_in_time([question])
        elif answerable:
            self._ask_in_time(answerable)
        if context is not None and self._memory is not None:
            self._memory.write(context, observations)

        actions = np.zeros(len(questions), np.int64)
        draws = mix_arrays(keys, 0).tolist()
        for row, question in enumerate(questions):
            if question.action is not None:
                actions[row] = question.action
            elif question.moves:
                legal_actions = list(question.moves)
                actions[row] = legal_actions[draws[row] % len(legal_actions)]
                self.random_moves += 1
        return actions

    def _ask_in_time(self, questions: list[_Question]) -> None:
        def ask() -> BaseException | None:
            """An error is returned and not raised, since this may run on a thread of the referee's."""
            try:
                self._ask(questions)
            except (Exception, SystemExit) as error:
                return error
            return None

        error = ask() if self._timed is None else self._timed(ask, len(questions))
        if error is not None:
            raise error

    def _ask(self, questions: list[_Question]) -> None:
        for _ in range(self.attempts):
            unanswered = [question for question in questions if question.action is None]
            if not unanswered:
                return
            replies = self._replies([question.text() for question in unanswered])
            for question, reply in zip(unanswered, replies):
                question.last_reply = reply
                question.action = read_move(reply, question.moves)

    def _replies(self, prompts: list[str]) -> list[str]:
        replies = self.reply(prompts) if self.batched else [self.reply(prompt) for prompt in prompts]
        if not isinstance(replies, list | tuple) or len(replies) != len(prompts):
            raise UserError(f"a batched reply should be a list of {len(prompts)} texts, not {brief(replies)}")
        for reply in replies:
            if reply is not None and not isinstance(reply, str):
                raise UserError(f"a reply should be text, not {brief(reply)}")
        return [reply or "" for reply in replies]  # APIs give None where a model wrote nothing
