"""An agent that plays through prompts and replies, such as a language model's."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dino_envs.agents.base import BuiltInAgent, Context, Memory
from dino_envs.agents.replies import read_move
from dino_envs.agents.words import listing, moves_by_name, words_of
from dino_envs.common.errors import UserError, brief, flag, text, whole_number
from dino_envs.engine.chance import mix_arrays
from dino_envs.engine.game import Game

REQUEST = 'Choose one of the legal moves. End your reply with "Move:" and that move.'
MAX_QUOTED = 200  # characters of a reply that is asked for again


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
        return f'{self.prompt}\n\nYou replied "{quoted}", which is not one legal move. {REQUEST}'


class TextAgent(BuiltInAgent):
    """Plays `game` by asking `reply(prompt: str) -> str`, or with `batched` `reply(prompts) -> replies`.

    A prompt has the rules, the position, what happened since the seat's last move, and the legal moves, all
    from observations alone. After `attempts` replies without a readable move it plays at random, and counts
    that in `random_moves`. `name` labels it in results, and `seed` decides its random moves when it has no
    context. A reply that is not text is a `UserError`.
    """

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
        self._timed: Callable[[Callable[[], Any], int], Any] | None = None

    def for_game(self, game: Game) -> "TextAgent":
        return TextAgent(self.reply, game, batched=self.batched, attempts=self.attempts, name=self.name)

    @contextlib.contextmanager
    def limited(self, timed: Callable[[Callable[[], Any], int], Any]) -> Iterator[None]:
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
        earlier = np.zeros_like(observations) if context is None else self._memory.read(context)
        words, questions = words_of(self.game), []
        for state, mask, seen in zip(self.game.as_seen(observations), masks, earlier):
            parts = [words.rules(state), "You are player_0."]
            if seen.any():
                news = words.changes(self.game.as_seen(seen[None])[0], state) or ["Nothing has changed."]
                parts.append("\n".join(["Since you were last to move, with your own move:", *news]))
            moves = moves_by_name(self.game, state, mask)
            questions.append(
                _Question("\n\n".join([*parts, words.view(state), listing(moves), REQUEST]), moves)
            )
        return questions

    def _ask(self, questions: list[_Question]) -> BaseException | None:
        """An error is returned, since this may run on a thread of the referee's."""
        try:
            for _ in range(self.attempts):
                if open_ones := [question for question in questions if question.action is None]:
                    for question, reply in zip(open_ones, self._replies([each.text() for each in open_ones])):
                        question.last_reply, question.action = reply, read_move(reply, question.moves)
        except (Exception, SystemExit) as error:
            return error
        return None

    def _replies(self, prompts: list[str]) -> list[str]:
        replies = self.reply(prompts) if self.batched else [self.reply(prompt) for prompt in prompts]
        if not isinstance(replies, list | tuple) or len(replies) != len(prompts):
            raise UserError(f"a batched reply should be a list of {len(prompts)} texts, not {brief(replies)}")
        for reply in (reply for reply in replies if not isinstance(reply, str)):
            raise UserError(f"a reply should be text, not {brief(reply)}")
        return list(replies)

    def choose(
        self, observations: np.ndarray, masks: np.ndarray, keys: np.ndarray, context: Context | None
    ) -> np.ndarray:
        questions = self._questions(observations, masks, context)
        asked = [question for question in questions if question.moves]
        for group in [asked] if self.batched and asked else [[question] for question in asked]:
            call = functools.partial(self._ask, group)
            if error := self._timed(call, len(group)) if self._timed else call():
                raise error
        self.random_moves += sum(question.action is None for question in asked)
        if context is not None and self._memory is not None:
            self._memory.write(context, observations)
        actions = np.zeros(len(questions), np.int64)
        for row, (question, key) in enumerate(zip(questions, mix_arrays(keys, 0).tolist())):
            if question.moves:
                at_random = list(question.moves)[key % len(question.moves)]
                actions[row] = at_random if question.action is None else question.action
        return actions
