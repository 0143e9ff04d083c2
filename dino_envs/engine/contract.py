"""What a game provides. docs/extending.md walks through an example."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from dino_envs.common.errors import UserError
from dino_envs.common.schema import AnyCase, Schema, Whole

if TYPE_CHECKING:
    from dino_envs.render.canvas import Canvas

State: TypeAlias = Any  # one NumPy record, whose fields are read as attributes
Seat: TypeAlias = int
Action: TypeAlias = int
Outcome: TypeAlias = int  # of chance, from 0 to `state.chance - 1`
Generator: TypeAlias = NDArray[np.int64]  # what `below` draws from
Observation: TypeAlias = NDArray[np.int8]
Mask: TypeAlias = NDArray[np.int8]
Shares: TypeAlias = NDArray[np.floating]  # of the win, by seat
WriteArray: TypeAlias = Callable[[State, np.ndarray], None]
Estimate: TypeAlias = Callable[[State, Generator, Shares], None]
# Gets a restored state with the mover in seat 0, and the bytes that it keeps through an episode.
Script: TypeAlias = Callable[[State, NDArray[np.int8], Generator], Action]

MAX_PLAYERS = 4
RUNNING, TERMINATED, TRUNCATED = range(3)

_COMMON_FIELDS = [
    ("players", np.int16),
    ("player", np.int16),  # the seat to move
    ("status", np.int16),
    ("winners", np.int16),  # one bit for each seat, set with TERMINATED
    ("chance", np.int16),  # how many equally likely outcomes the game waits for, or 0
    ("points", np.int16, MAX_PLAYERS),  # what reward="points" has paid each seat so far
]


def state_dtype(*fields: tuple[Any, ...]) -> np.dtype:
    """The record of a game: the fields that all games have, then its own `fields`.

    Each is (name, dtype) or (name, dtype, shape). A name that is taken is a `UserError`.
    """
    try:
        aligned = np.dtype([*_COMMON_FIELDS, *fields], align=True)
    except (TypeError, ValueError) as error:
        raise UserError(
            f"each field is (name, dtype) or (name, dtype, shape), with a new name: {error}"
        ) from None
    # NumPy leaves padding undefined when it copies. As fields, the gaps keep equal states equal in bytes.
    gapless: list[tuple[Any, ...]] = []
    for index, (name, kind, *shape) in enumerate(aligned.descr):
        if name:
            gapless.append((name, kind, *shape))
        else:
            gapless.append((f"padding_{index}", np.uint8, np.dtype(kind).itemsize))
    return np.dtype((np.record, np.dtype(gapless, align=True)))


class Options(Schema):
    """The options that all games have. A subclass adds its own, and may narrow `players`."""

    players: Annotated[Whole, Field(ge=2, le=MAX_PLAYERS)] = 2
    reward: Annotated[Literal["outcome", "points"], AnyCase] = "outcome"


@dataclass(frozen=True)
class Symmetries:
    """Row `k` permutes a flattened observation, and a mask or policy, alike. Row 0 changes nothing.

    Action `a` on the permuted position is action `actions[k, a]` on the original.
    """

    observations: np.ndarray
    actions: np.ndarray

    def of_observations(self, observations: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """Permute each of the `observations` by the symmetry whose number is in the same row of `chosen`."""
        flat = observations.reshape(len(observations), -1)
        return np.take_along_axis(flat, self.observations[chosen], axis=1).reshape(observations.shape)

    def of_actions(self, by_action: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """Permute each row of masks or policies, as `of_observations` does for observations."""
        return np.take_along_axis(by_action, self.actions[chosen], axis=1)


@dataclass(frozen=True)
class Layout:
    """What a game's arrays look like under given options."""

    actions: int
    observation_high: np.ndarray  # the largest value of each entry; the least is 0
    settings: Mapping[str, Any] = field(default_factory=dict)  # record fields that the options fix
    state_high: np.ndarray | None = None  # for `reveal`
    symmetries: Symmetries | None = None
    status_channel: int | None = None  # a channel that holds no picture of the board
    memory: int = 0  # bytes that each script but greedy keeps between its moves
    feature_shape: tuple[int, ...] = ()  # of the int8 array that `features` writes; planes, for a board
    feature_unit: int = 1  # the number in it that stands for 1.0
    status_shape: tuple[int, int] | None = None  # the top left part of `status_channel` that is in use
    # Bounds that OpenSpiel asks for:
    max_steps: int = 10_000  # decisions in an episode
    max_outcomes: int = 256  # of one roll, or of one draw of the deal
    max_points: int = 100  # that a seat can win or lose in an episode


@dataclass(frozen=True)
class FeatureSet:
    """Fixed input for networks, computed from the observation alone. A released set never changes."""

    write: WriteArray  # of a restored state with the observer in seat 0, into an int8 array
    shape: Callable[[Any], tuple[int, ...]]  # by the options; planes last, for a board
    unit: int = 1  # the number that stands for 1.0


@dataclass(frozen=True)
class Words:
    """A game in words, for people and for language models. They must not tell what the players cannot see."""

    rules: Callable[[State], str]  # under that state's options
    view: Callable[[State], str]  # of a state that was restored from an observation, and so has no history
    changes: Callable[[State, State], list[str]]  # between two such states, some moves apart
    narrate: Callable[[State, Action, State], list[str]]  # one step: the move, then what came of it


@dataclass(frozen=True)
class Notation:
    """A whole state as one line."""

    write: Callable[[State], str]
    read: Callable[[State, str], None]  # onto a record as for `start`; a UserError if it could not occur


@dataclass(frozen=True)
class FaceDown:
    """Tokens that the deal shuffles into numbered places, and that nobody sees until one is turned up.

    With this, turning one up counts as chance, for luck correction and for OpenSpiel. The shuffle must be all
    that `start` draws that bears on play, and everything else must be public. These functions are not
    compiled, and take arrays of states (N,).
    """

    names: tuple[str, ...]  # of the faces that players can tell apart, which are numbered from 0
    dealt: Callable[[np.ndarray], np.ndarray]  # of fresh deals: whether each place has one, (N, places)
    turned: Callable[[np.ndarray, np.ndarray], np.ndarray]  # the place that each action turns up, or -1
    faces: Callable[[np.ndarray], np.ndarray]  # the face in each place, (N, places)
    swapped: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]  # new states, with two places swapped

    def odds(self, states: np.ndarray, unseen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each face's share of the `unseen` places, and one of them that has it. Both are (N, faces)."""
        holds = (self.faces(states)[:, None] == np.arange(len(self.names))[:, None]) & unseen[:, None]
        return holds.sum(axis=2) / unseen.sum(axis=1, keepdims=True), holds.argmax(axis=2)


@dataclass(frozen=True, eq=False)
class GameSpec:
    """A game. The functions from `start` to `features` are compiled; output arrays come zeroed."""

    id: str
    dtype: np.dtype
    layout: Callable[[Any], Layout]  # by the options

    start: Callable[[State, Generator], None]  # deal, on a zeroed record that holds the settings
    legal: WriteArray  # mark the mover's legal actions in a mask
    play: Callable[[State, Action], None]
    observe: Callable[[State, Seat, Observation], None]
    restore: Callable[[State, Seat, Observation], None]  # undo `observe`, on a record as for `start`

    resolve: Callable[[State, Outcome], None] | None = None  # needed if `chance` is ever set
    guess: Callable[[State, Seat, Generator], None] | None = None  # fill in what `restore` cannot know
    reveal: WriteArray | None = None  # the full truth; by default seat 0's view
    key: Callable[[State], int] | None = None  # a hash; by default of the record's bytes
    public_key: Callable[[State], int] | None = None  # a hash of what the mover sees

    greedy: Script | None = None  # the agent greedy-v0
    expert: Script | None = None  # the agent expert-v0, which gets `Layout.memory`
    hints: WriteArray | None = None  # a weight for each action: how much a search should try it
    playout: Estimate | None = None  # play on from a search's leaf, and write each seat's share of the win
    stage: Callable[[State], int] | None = None  # a search looks no further than where this number changes
    appraise: Estimate | None = None  # takes the place of `playout` at the start of a new stage
    features: WriteArray | None = None  # the feature set v0, whose shape and unit are in `Layout`

    options: type[Options] = Options
    tournament_options: Mapping[str, Any] = field(default_factory=dict)  # defaults when agents are rated
    # Takes the options, a dealt state and a user's setup. It changes the state, and returns the fixed rolls.
    arrange: Callable[[Any, State, Any], list[Outcome]] | None = None
    describe: Callable[[State], str] | None = None
    action_name: Callable[[State, Action], str] | None = None
    picture: "Callable[[State], Canvas] | str | None" = None  # as "module:function", it is imported late
    roles: tuple[str, ...] = ()  # unequal parts that a tournament reports on, such as factions
    role_results: Callable[[np.ndarray], np.ndarray] | None = None  # of ended states: (N, seats, roles, 2)

    valid: Callable[[State], bool] | None = None  # whether the game's own fields are safe to play on
    scripts: Mapping[str, Script] = field(default_factory=dict)  # more agents, by versioned name
    feature_sets: Mapping[str, FeatureSet] = field(default_factory=dict)  # by version: v1, v2, ...
    # By option, named sets of its values for `{any: NAME}`. The one named "all" is what a bare `any` means.
    option_sets: Mapping[str, Mapping[str, Sequence[Any]]] = field(default_factory=dict)
    # For options under which observations forget. It takes observations and their seats' `Layout.memory`
    # bytes, updates those bytes, and returns the observations of a player who forgets nothing.
    recall: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    words: "Words | None" = None
    notation: "Notation | None" = None  # by default a position is the record's bytes, as text
    face_down: "FaceDown | None" = None

    def all_scripts(self) -> dict[str, Script]:
        named = {"greedy-v0": self.greedy, "expert-v0": self.expert, **self.scripts}
        return {name: script for name, script in named.items() if script is not None}
