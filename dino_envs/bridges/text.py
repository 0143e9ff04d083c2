"""One seat against agents, as prompts and replies, for training a language model."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from dino_envs.agents.base import act_function
from dino_envs.agents.contexts import Context
from dino_envs.agents.prompts import Question, closing_words, question_about, reply_text
from dino_envs.common.errors import UserError, brief, whole_number
from dino_envs.solo.batch import SoloBatch
from dino_envs.solo.gym_env import ResetNeededError
from dino_envs.solo.view import replayable_seed

FORFEIT_REWARD = -1.0
NO_ACTION = -1  # a number, since Gymnasium's vector environments stack the infos of their games
MAX_TEXT_GAMES = 4096
Info = dict[str, Any]


class AnyText(gymnasium.Space[str]):
    """Gymnasium's own `Text` needs a length and an alphabet, and a model's replies have neither."""

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)

    def sample(self, mask: Any = None, probability: Any = None) -> str:
        return f"Move: {self.np_random.integers(10)}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AnyText)

    def __repr__(self) -> str:
        return "AnyText()"


class TextEnv(gymnasium.Env[str, str]):
    """A Gymnasium environment in which a language model holds one seat, as `dino_envs.make_text` returns it.

    Observations are prompts, and actions are the model's replies. Every info is a dict with the same keys.
    `moves` maps each legal action to its name. `observation` and `action_mask` are the position as arrays,
    and `seat` is the model's seat. `action` is the action that was read from the reply, or -1.
    `unreadable` says whether the reply declared no legal move, and `forfeit` whether that ended the episode.
    """

    def __init__(self, solo: SoloBatch, attempts: int) -> None:
        self.solo, self.game = solo, solo.game
        self.attempts = whole_number("attempts", attempts, 1, 100)
        self.observation_space, self.action_space = AnyText(), AnyText()
        self._question: Question | None = None  # None unless an episode is running

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[str, Info]:
        """Start an episode.

        Args:
            seed: Fixes the deal, the model's seat, the dice and the opponents' random choices. Without a
                seed, the next episode starts.
            options: A dict whose key `"setup"` fixes how the episode starts.

        Returns:
            The first prompt, and an info.
        """
        seed = replayable_seed(self, seed)
        self.solo.reset(seed, options)
        super().reset(seed=None if seed is None else int(seed))
        return self._ask(last_seen=None), self._info()

    def step(self, reply: str | None) -> tuple[str, float, bool, bool, Info]:
        """Play the move that a reply declares, and then the opponents' moves.

        If no legal move can be read from the reply, the prompt is asked again. After `attempts` such replies
        to one prompt, the episode terminates with a reward of -1.

        Args:
            reply: The model's reply. `None` counts as an empty reply.

        Returns:
            The next prompt, the reward, whether the episode terminated, whether it was truncated, and an
            info.
        """
        question = self._question
        if question is None:
            raise ResetNeededError("call reset() first: no episode is running")
        question.hear(reply_text(reply))
        seen = self.solo.observation[0].copy()
        if question.action is None and question.replies < self.attempts:
            return question.text(), 0.0, False, False, self._info(unreadable=True)
        if question.action is None:
            return self._close(seen), FORFEIT_REWARD, True, False, self._info(unreadable=True, forfeit=True)

        step = self.solo.step([question.action], restart=False)
        terminated, truncated = bool(step.terminated[0]), bool(step.truncated[0])
        prompt = self._close(step.observation[0]) if terminated or truncated else self._ask(last_seen=seen)
        return prompt, float(step.reward[0]), terminated, truncated, self._info(action=question.action)

    @property
    def is_running(self) -> bool:
        """Whether an episode is in progress and waits for a reply."""
        return self._question is not None

    def _ask(self, last_seen: np.ndarray | None) -> str:
        self._question = question_about(
            self.game, self.solo.observation[0], self.solo.action_mask[0], last_seen
        )
        return self._question.text()

    def _close(self, observation: np.ndarray) -> str:
        self._question = None
        return closing_words(self.game, observation)

    def _info(self, action: int = NO_ACTION, unreadable: bool = False, forfeit: bool = False) -> Info:
        return {
            "moves": {} if self._question is None else dict(self._question.moves),
            "observation": self.solo.observation[0].copy(),
            "action_mask": self.solo.action_mask[0] * self.is_running,
            "seat": int(self.solo.seat[0]),
            "action": action,
            "unreadable": unreadable,
            "forfeit": forfeit,
        }


class _InRow:
    """An agent that several games share. Games of one seed would share its memory too, but for the row."""

    def __init__(self, agent: Any, row: int) -> None:
        self._agent, self._row = agent, row

    def act(self, observations: np.ndarray, masks: np.ndarray, context: Context) -> Any:
        return act_function(self._agent)(observations, masks, context._replace(id=context.id ^ self._row))


class TextBatch:
    """Several `TextEnv` games that are stepped together, as `make_text(..., num_envs=N)` returns them.

    A game that has ended does not restart until the next `reset`.

    Attributes:
        num_envs: The number of games, N.
        envs: The `TextEnv` of each game.
    """

    def __init__(self, env_id: str, num_envs: int, attempts: int, **arguments: Any) -> None:
        self.num_envs = whole_number("num_envs", num_envs, 1, MAX_TEXT_GAMES)
        first = SoloBatch(env_id, 1, **arguments)
        self.game, self.envs = first.game, [TextEnv(first, attempts)]
        for row in range(1, self.num_envs):
            shared: dict[str, Any] = {
                "opponent": [
                    (_InRow(agent, row), weight) for agent, weight in zip(first.agents, first.weights)
                ],
                "opponent_settings": None,
            }
            self.envs.append(TextEnv(SoloBatch(env_id, 1, **arguments | shared), attempts))
        self._latest: list[tuple[str, float, bool, bool, Info]] = []

    def reset(
        self, *, seed: int | Sequence[int] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[list[str], list[Info]]:
        """Start an episode in every game.

        Args:
            seed: A list with one seed for each game. Games with equal seeds get the same deal, seat and dice,
                so their results can be compared as a group. A single number stands for `seed`, `seed + 1` and
                so on.
            options: A dict whose key `"setup"` fixes how the episodes start.

        Returns:
            A list of N prompts, and a list of N infos.
        """
        started = [env.reset(seed=own, options=options) for env, own in zip(self.envs, self._seeds(seed))]
        self._latest = [(prompt, 0.0, False, False, info) for prompt, info in started]
        return [prompt for prompt, _ in started], [info for _, info in started]

    def _seeds(self, seed: Any) -> list[int | None]:
        if seed is None:
            return [None] * self.num_envs
        if not isinstance(seed, list | tuple | range) and np.ndim(seed) == 0:
            return [whole_number("seed", seed, 0) + row for row in range(self.num_envs)]
        if len(seed) != self.num_envs:
            raise UserError(f"seed must be one number, or a list of {self.num_envs}, not {brief(seed)}")
        return [whole_number("seed", each, 0) for each in seed]

    def step(
        self, replies: Sequence[str | None]
    ) -> tuple[list[str], np.ndarray, np.ndarray, np.ndarray, list[Info]]:
        """Play one reply in every game, as `TextEnv.step` does in one.

        A game that is already over ignores its reply, pays 0, and stays terminated or truncated.

        Args:
            replies: A list of N replies. `None` counts as an empty reply.

        Returns:
            A list of prompts, the rewards as float32 `(N,)`, `terminated` and `truncated` as bool `(N,)`, and
            a list of infos.
        """
        if not self._latest:
            raise ResetNeededError("call reset() first: no episode is running")
        if not isinstance(replies, list | tuple) or len(replies) != self.num_envs:
            raise UserError(f"replies must be a list of {self.num_envs} texts, not {brief(replies)}")
        texts = [reply_text(reply) for reply in replies]  # all are checked before any game moves
        for row, env in enumerate(self.envs):
            if env.is_running:
                self._latest[row] = env.step(texts[row])
            else:
                prompt, _, has_terminated, was_truncated, _ = self._latest[row]
                self._latest[row] = prompt, 0.0, has_terminated, was_truncated, env._info()
        prompts, rewards, terminated, truncated, infos = zip(*self._latest)
        return (
            list(prompts),
            np.array(rewards, np.float32),
            np.array(terminated),
            np.array(truncated),
            list(infos),
        )
