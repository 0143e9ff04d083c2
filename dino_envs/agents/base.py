"""What an agent is, how a result describes it, and what ours have in common."""

import hashlib
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from dino_envs.agents.contexts import Context, checked_context
from dino_envs.agents.memory import Memory
from dino_envs.agents.name_syntax import names_a_built_in
from dino_envs.common.errors import UserError, brief
from dino_envs.common.files import PathLike, as_path
from dino_envs.engine.chance import seed_key
from dino_envs.engine.game import Game
from dino_envs.policies.provenance import UNTRAINED, Provenance


@dataclass(frozen=True)
class Description:
    label: str  # in the standings, unless it is given another
    identity: str  # a versioned name only if it plays as that name does, and otherwise live:SOMETHING
    digest: str | None  # a SHA-256 of the weights with which it plays, if it has any


def listed_files(agent: Any) -> list[PathLike]:
    """Return the files that an agent lists in `weight_files`, which may also name a single one."""
    listed: Any = getattr(agent, "weight_files", None) or []
    return list(listed) if isinstance(listed, list | tuple) else [listed]


def digest_of_files(files: Sequence[PathLike]) -> str | None:
    """The SHA-256 of one file, or of the digests of several."""
    digests = [_file_digest(file) for file in files]
    if len(digests) > 1:
        return hashlib.sha256("".join(digests).encode()).hexdigest()
    return digests[0] if digests else None


def _file_digest(path: PathLike) -> str:
    try:
        with as_path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None


class Analysis(NamedTuple):
    """An agent's policy and values for N positions, as its `analyse` returns them.

    A value is the mover's expected share of the win, from 0 to 1.

    Attributes:
        policy: The probability of each action, `(N, A)`. It is 0 for masked-out actions.
        value: The value of each position, `(N,)`.
        visits: How often the search tried each action, `(N, A)`. It is `None` for an agent without search.
        action_values: The search's value of each action, `(N, A)`, with NaN for an action that it did not
            try. It is `None` for an agent without search.
    """

    policy: np.ndarray
    value: np.ndarray
    visits: np.ndarray | None = None
    action_values: np.ndarray | None = None


class Agent(Protocol):
    """The protocol of an agent: any object with an `act` method. You do not need to subclass it."""

    def act(self, observation: Any, action_mask: Any, context: Context | None = None, /) -> Any:
        """Choose one action for each row.

        Args:
            observation: What the seat to move sees in each game, int8 `(N, ...)`.
            action_mask: 1 for each legal action, int8 `(N, A)`.
            context: The rows' `Context`. An agent that does not need it may leave this parameter out.

        Returns:
            The actions, integers `(N,)`.
        """
        ...


Act = Callable[[np.ndarray, np.ndarray, Context], Any]


def act_function(agent: Any) -> Act:
    """An agent's `act`, callable with a context whether or not it takes one."""
    act = getattr(agent, "act", None)
    if not callable(act) or inspect.isclass(agent):
        raise UserError(
            f"an agent is a name, or an object with act(observation, action_mask): not {brief(agent)}"
        )
    try:
        inspect.signature(act).bind(None, None, None)
    except TypeError:
        if "context" in inspect.signature(act).parameters:
            return lambda observation, mask, context: act(observation, mask, context=context)
        return lambda observation, mask, context: act(observation, mask)
    return act


class BuiltInAgent:
    """The base class of the package's own agents, which `make_agent` returns.

    Attributes:
        name: The agent's label in results.
        game: The `Game` that the agent was made for.
    """

    name: str
    made_as: str | None = None  # its full name with its settings, if it was made from one
    is_untrained = False  # whether it plays by rules or search alone, so that its budget is zero
    calls_user_code = False  # as a `TextAgent` does, so that it may hang, and cannot be a baseline
    _memory: Memory | None = None

    @property
    def memory(self) -> Memory | None:
        return self._memory

    def __init__(self, game: Game, seed: int | None) -> None:
        self.game = game
        self._key = seed_key(seed)
        self._decisions = 0

    def act(self, observation: Any, action_mask: Any, context: Context | None = None) -> np.ndarray:
        """Choose one action for each row.

        Args:
            observation: What the seat to move sees in each game, `(N, ...)`, not scaled or normalised.
            action_mask: 1 for each legal action, `(N, A)`.
            context: The rows' `Context`. With a context, the agent can remember a seat's earlier decisions,
                and its random choice in one row does not depend on the other rows.

        Returns:
            The actions, int64 `(N,)`.

        Raises:
            UserError: If an array has the wrong shape, or if the observations were scaled.
        """
        observations, masks, keys, context = self._checked(observation, action_mask, context)
        if context is None:
            self._decisions += len(observations)
        return self.choose(observations, masks, keys, context)

    def analyse(self, observation: Any, action_mask: Any, context: Context | None = None) -> Analysis:
        """Return the agent's policy and values for each row, without changing the agent or its memory.

        Args:
            observation: What the seat to move sees in each game, `(N, ...)`.
            action_mask: 1 for each legal action, `(N, A)`.
            context: The rows' `Context`, by which an agent with memory reads that memory.

        Returns:
            An `Analysis` of the N positions.

        Raises:
            UserError: If a row has no legal action, or if the agent has no policy or values. Policies,
                champions and `mcts` have them, and scripted agents do not.
        """
        observations, masks, keys, context = self._checked(observation, action_mask, context)
        stuck_rows = np.flatnonzero(~masks.any(axis=1))
        if len(stuck_rows):
            raise UserError(
                f"row {stuck_rows[0]} has no legal action: pass the observation and mask of the seat to move"
            )
        return self.appraise(observations, masks, keys, context)

    def _checked(
        self, observation: Any, action_mask: Any, context: Context | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, Context | None]:
        """The observations, the masks, a random key for each row, and the context if there is one."""
        observations = self.game.checked_observations(observation)
        rows = len(observations)
        masks = self.game.checked_masks(action_mask, rows)
        if context is None:
            first = self._key + self._decisions
            keys = np.arange(first, first + rows, dtype=np.int64)
        else:
            context = checked_context(context, rows)
            keys = context.key
        return observations, masks, keys, context

    def appraise(
        self, observations: np.ndarray, masks: np.ndarray, keys: np.ndarray, context: Context | None
    ) -> Analysis:
        """Internal: the work of `analyse`, once its arguments are checked."""
        raise UserError(f"{self.name} has no policy or values to show. Use a policy, a champion or mcts:N.")

    def choose(
        self, observations: np.ndarray, masks: np.ndarray, keys: np.ndarray, context: Context | None
    ) -> np.ndarray:
        """Internal: the work of `act`, once its arguments are checked."""
        raise NotImplementedError

    def self_description(self, game: Game) -> Description:
        """Internal: the label, identity and digest that a result records when this agent plays `game`."""
        if self.made_as and self.plays_as_named(game):
            return Description(label_of(self), self.made_as, digest_of_files(self.played_files()))
        return _as_a_stranger(self)

    def played_files(self) -> list[PathLike]:
        """Internal: the files from which the agent's weights were read."""
        return listed_files(self)

    def plays_as_named(self, game: Game) -> bool:
        """Internal: whether the agent plays `game` exactly as a new agent of the name `made_as` would."""
        # A script reads all other options from its observation.
        return is_ours(self) and not is_patched(self) and self.game.layout.memory == game.layout.memory

    def provenance(self) -> Provenance:
        """Internal: what the agent cost to train and to run, as far as it knows."""
        return UNTRAINED if self.is_untrained and is_ours(self) else Provenance()

    def for_game(self, game: Game) -> "BuiltInAgent | None":
        """Internal: the same agent for observations of another shape, or None if it must be made by name."""
        return None

    def __repr__(self) -> str:
        return f"<agent {self.name} for {self.game.id}>"


def is_ours(agent: Any) -> bool:
    """Tell whether an agent is of one of our own classes, and not of a user's subclass."""
    return isinstance(agent, BuiltInAgent) and type(agent).__module__.startswith("dino_envs.")


def is_patched(agent: Any) -> bool:
    """Tell whether the way that an agent plays was replaced on the object itself."""
    return "act" in vars(agent) or "choose" in vars(agent)


def runs_only_our_code(agent: Any) -> bool:
    return is_ours(agent) and not agent.calls_user_code


def description_of(agent: Any, game: Game) -> Description:
    """Describe an agent for a result.

    Whatever an object calls itself, only one of ours, unchanged and made for `game`, is a baseline.
    """
    return agent.self_description(game) if is_ours(agent) else _as_a_stranger(agent)


def files_of(agent: Any) -> list[PathLike]:
    return agent.played_files() if is_ours(agent) else listed_files(agent)


def provenance_of(agent: Any) -> Provenance:
    return agent.provenance() if isinstance(agent, BuiltInAgent) else Provenance()


def _as_a_stranger(agent: Any) -> Description:
    return Description(label_of(agent), f"live:{type(agent).__name__}", digest_of_files(files_of(agent)))


def label_of(agent: Any) -> str:
    """Return an agent's `name`, or its class's if that name would pass it off as one of ours."""
    name = getattr(agent, "name", None)
    if isinstance(name, str) and (runs_only_our_code(agent) or not names_a_built_in(name)):
        return name
    return type(agent).__name__
