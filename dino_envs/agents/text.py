"""An agent that plays through prompts and replies, such as a language model's."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from dino_envs.agents.base import BuiltInAgent
from dino_envs.agents.contexts import Context
from dino_envs.agents.memory import Memory
from dino_envs.agents.prompts import Question, question_about, reply_text
from dino_envs.common.errors import UserError, brief, flag, text, whole_number
from dino_envs.engine.chance import mix_arrays
from dino_envs.engine.game import Game

# Makes a call within the time limit for the given number of moves.
Timed = Callable[[Callable[[], Any], int], Any]


class TextAgent(BuiltInAgent):
    """An agent that plays by sending prompts to a function, such as a call to a language model.

    A prompt holds the rules, the position, what has happened since the seat's last move, and the legal moves.
    All of it is derived from observations alone.

    Args:
        reply: A function from a prompt to the reply. A reply of `None` counts as empty, and any other reply
            that is not a string raises a `UserError`.
        game: The game to play, as a `Game` or an id.
        batched: Whether `reply` takes a list of prompts and returns a list of replies.
        attempts: The number of replies without a readable move after which the agent plays a random move.
        name: The agent's label in results.
        seed: Seeds the random moves when `act` is called without a context.

    Attributes:
        random_moves: How many random moves the agent has played for want of a readable reply.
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
        """Internal: within this block, every call that decides moves is made through `timed(call, moves)`."""
        self._timed = timed
        try:
            yield
        finally:
            self._timed = None

    def prompts(self, observation: Any, action_mask: Any, context: Context | None = None) -> list[str]:
        """Return the prompts that `act` would send, without calling `reply`.

        Args:
            observation: What the seat to move sees in each game, `(N, ...)`.
            action_mask: 1 for each legal action, `(N, A)`.
            context: The rows' `Context`. With a context, a prompt also tells what has happened since the
                seat's previous prompt, as it does in play.

        Returns:
            A list of N prompts.
        """
        observations, masks, _, context = self._checked(observation, action_mask, context)
        return [question.prompt for question in self._questions(observations, masks, context)]

    def _questions(
        self, observations: np.ndarray, masks: np.ndarray, context: Context | None
    ) -> list[Question]:
        earlier = np.zeros_like(observations) if context is None else self._last_seen(observations, context)
        return [
            question_about(self.game, observation, mask, last_seen if last_seen.any() else None)
            for observation, mask, last_seen in zip(observations, masks, earlier)
        ]

    def _last_seen(self, observations: np.ndarray, context: Context) -> np.ndarray:
        """Each seat's observation at its previous decision, however often it is asked about this one."""
        assert self._memory is not None
        latest, before_that = self._memory.read(context), self._earlier.read(context)
        is_asked_again = self._latest_keys.read(context)[:, 0] == context.key
        is_asked_again &= (latest == observations).all(axis=tuple(range(1, latest.ndim)))
        latest[is_asked_again] = before_that[is_asked_again]
        self._memory.write(context, observations)
        self._earlier.write(context, latest)
        self._latest_keys.write(context, context.key)
        return latest

    @functools.cached_property
    def _earlier(self) -> Memory:
        return Memory(self.game.observation_shape, np.int8)

    @functools.cached_property
    def _latest_keys(self) -> Memory:
        return Memory(1, np.int64)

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

    def _ask_in_time(self, questions: list[Question]) -> None:
        def ask() -> BaseException | None:
            """Ask for one reply, and return any error, since this may run on a thread of the referee's."""
            try:
                self._ask(questions)
            except (Exception, SystemExit) as error:
                return error
            return None

        error = ask() if self._timed is None else self._timed(ask, len(questions))
        if error is not None:
            raise error

    def _ask(self, questions: list[Question]) -> None:
        for _ in range(self.attempts):
            unanswered = [question for question in questions if question.action is None]
            if not unanswered:
                return
            replies = self._replies([question.text() for question in unanswered])
            for question, reply in zip(unanswered, replies):
                question.hear(reply)

    def _replies(self, prompts: list[str]) -> list[str]:
        replies = self.reply(prompts) if self.batched else [self.reply(prompt) for prompt in prompts]
        if not isinstance(replies, list | tuple) or len(replies) != len(prompts):
            raise UserError(
                f"with batched=True, the reply function should return a list of {len(prompts)} texts, "
                f"not {brief(replies)}"
            )
        return [reply_text(reply) for reply in replies]
