"""What an agent is, and what ours have in common."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from dino_envs.agents.contexts import Context, Contexts, checked_context, part_of
from dino_envs.agents.description import NO_COST, Cost, Description, digest_of_files, listed_files
from dino_envs.agents.memory import Memory
from dino_envs.agents.name_syntax import names_a_built_in
from dino_envs.common.errors import UserError, brief
from dino_envs.common.files import PathLike
from dino_envs.engine.chance import seed_key
from dino_envs.engine.game import Game

# Released pickles name the contexts and the memory as this module's.
__all__ = [
    "Act", "Agent", "Analysis", "BuiltInAgent", "Context", "Contexts", "Memory", "act_function",
    "checked_context", "cost_of", "description_of", "files_of", "is_ours", "label_of", "part_of",
    "runs_only_our_code",
]  # fmt: skip


class Analysis(NamedTuple):
    """What an agent makes of N positions. Values are the mover's expected share of the win, from 0 to 1."""

    policy: np.ndarray  # (N, A), the probability of each action; 0 where it is masked
    value: np.ndarray  # (N,)
    visits: np.ndarray | None = None  # (N, A), from a search
    action_values: np.ndarray | None = None  # (N, A), from a search; NaN for an action that it did not try


class Agent(Protocol):
    """From `observation` (N, ...) and `action_mask` (N, A) to N actions. `act` need not take a context."""

    def act(self, observation: Any, action_mask: Any, context: Context | None = None, /) -> Any: ...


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
    """Checks what `act` is given, supplies random keys where there is no context, and describes itself."""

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
        """One action for each row of `observation` (N, ...) and `action_mask` (N, A): int64 (N,).

        With a `context` it remembers, and its draws do not depend on the other rows. Arrays of another shape,
        or observations that were scaled, are a `UserError`.
        """
        observations, masks, keys, context = self._checked(observation, action_mask, context)
        if context is None:
            self._decisions += len(observations)
        return self.choose(observations, masks, keys, context)

    def analyse(self, observation: Any, action_mask: Any, context: Context | None = None) -> Analysis:
        """The `Analysis` of each row of `observation` (N, ...) and `action_mask` (N, A).

        It changes nothing, not even the memory that it reads by `context`. A script, or a row without a
        legal action, is a `UserError`.
        """
        observations, masks, keys, context = self._checked(observation, action_mask, context)
        stuck_rows = np.flatnonzero(~masks.any(axis=1))
        if len(stuck_rows):
            raise UserError(
                f"row {stuck_rows[0]} has no legal action: analyse a position as its mover sees it"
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
        """What `analyse` does once its arguments are checked."""
        raise UserError(f"{self.name} has no policy or values to show. Use a policy, a champion or mcts:N.")

    def choose(
        self, observations: np.ndarray, masks: np.ndarray, keys: np.ndarray, context: Context | None
    ) -> np.ndarray:
        """What `act` does once its arguments are checked."""
        raise NotImplementedError

    def self_description(self, game: Game) -> Description:
        """Who it is when it plays `game`."""
        if self.made_as and self.plays_as_named(game):
            return Description(label_of(self), self.made_as, digest_of_files(self.played_files()))
        return _as_a_stranger(self)

    def played_files(self) -> list[PathLike]:
        """The files from which the weights that play were read."""
        return listed_files(self)

    def plays_as_named(self, game: Game) -> bool:
        """Whether it plays `game` exactly as a new agent of the name `made_as` would."""
        is_patched = "act" in vars(self) or "choose" in vars(self)
        # A script reads all other options from its observation.
        return is_ours(self) and not is_patched and self.game.layout.memory == game.layout.memory

    def known_cost(self) -> Cost:
        return NO_COST if self.is_untrained and is_ours(self) else Cost()

    def for_game(self, game: Game) -> "BuiltInAgent | None":
        """The same agent for observations of another shape, if it can make that without its name."""
        return None

    def __repr__(self) -> str:
        return f"<agent {self.name} for {self.game.id}>"


def is_ours(agent: Any) -> bool:
    """A user's subclass of one of our agents is not."""
    return isinstance(agent, BuiltInAgent) and type(agent).__module__.startswith("dino_envs.")


def runs_only_our_code(agent: Any) -> bool:
    return is_ours(agent) and not agent.calls_user_code


def description_of(agent: Any, game: Game) -> Description:
    """Whatever an object calls itself, only one of ours, unchanged and made for `game`, is a baseline."""
    return agent.self_description(game) if is_ours(agent) else _as_a_stranger(agent)


def files_of(agent: Any) -> list[PathLike]:
    return agent.played_files() if is_ours(agent) else listed_files(agent)


def cost_of(agent: Any) -> Cost:
    return agent.known_cost() if isinstance(agent, BuiltInAgent) else Cost()


def _as_a_stranger(agent: Any) -> Description:
    return Description(label_of(agent), f"live:{type(agent).__name__}", digest_of_files(files_of(agent)))


def label_of(agent: Any) -> str:
    """Its `name`, unless that would pass it off as one of ours."""
    name = getattr(agent, "name", None)
    if isinstance(name, str) and (runs_only_our_code(agent) or not names_a_built_in(name)):
        return name
    return type(agent).__name__
