"""The prompts that a language model is sent, in tournaments, in `make_text` and in exported transcripts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dino_envs.agents.replies import read_move
from dino_envs.agents.words import listing, moves_by_name, words_of
from dino_envs.common.errors import UserError, brief
from dino_envs.engine.game import Game

REQUEST = 'Choose one of the legal moves. End your reply with "Move:" and that move.'
SECOND_REQUEST = 'Reply with one line only: "Move:" and one of the legal moves.'
MAX_QUOTED = 200  # characters of a reply that is asked for again


@dataclass
class Question:
    """One decision, with what has been replied to it so far."""

    prompt: str
    moves: dict[int, str]
    replies: int = 0
    last_reply: str = ""
    action: int | None = None

    def text(self) -> str:
        """The prompt, and after an unreadable reply, what was wrong with that."""
        if not self.replies:
            return self.prompt
        quoted = " ".join(self.last_reply.split())[-MAX_QUOTED:]
        if not quoted:
            return f"{self.prompt}\n\nYour reply was empty. {SECOND_REQUEST}"
        complaint = f'You replied "{quoted}", which does not end with one legal move.'
        return f"{self.prompt}\n\n{complaint} {SECOND_REQUEST}"

    def hear(self, reply: str) -> None:
        self.replies += 1
        self.last_reply = reply
        self.action = read_move(reply, self.moves)


def question_about(
    game: Game, observation: np.ndarray, mask: np.ndarray, last_seen: np.ndarray | None
) -> Question:
    """Put a position to a language model.

    `last_seen` is the seat's observation at its previous move, or None before its first.
    """
    words, state = words_of(game), game.as_seen(observation[None])[0]
    moves = moves_by_name(game, state, mask)
    parts = [words.rules(state), "You are player_0."]
    if last_seen is not None and game.spec.words is not None:  # without words, no change can be told
        news = words.changes(game.as_seen(last_seen[None])[0], state) or ["Nothing has changed."]
        parts.append("\n".join(["Since you were last to move, with your own move:", *news]))
    parts += [words.view(state), listing(moves), REQUEST]
    return Question("\n\n".join(parts), moves)


def closing_words(game: Game, observation: np.ndarray) -> str:
    return f"{words_of(game).view(game.as_seen(observation[None])[0])}\n\nThe episode is over."


def reply_text(reply: Any) -> str:
    if reply is not None and not isinstance(reply, str):
        raise UserError(f"a reply should be text, not {brief(reply)}")
    return reply or ""  # APIs give None where a model wrote nothing
