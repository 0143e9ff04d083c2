"""What a game provides. docs/architecture.md walks through an example."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from dino_envs.common.schema import AnyCase, Schema, Whole

State = Any  # one NumPy record, whose fields are read as attributes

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
    """The record of a game: the fields that all games have, then its own."""
    aligned = np.dtype([*_COMMON_FIELDS, *fields], align=True)
    # NumPy leaves padding undefined when it copies. As fields, the gaps keep equal states equal in bytes.
    gapless = [
        (name, kind, *shape) if name else (f"padding_{index}", np.uint8, np.dtype(kind).itemsize)
        for index, (name, kind, *shape) in enumerate(aligned.descr)
    ]
    return np.dtype((np.record, np.dtype(gapless, align=True)))


class Options(Schema):
    """The options that all games have. A game adds its own in a subclass."""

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
        """Each row under its own symmetry."""
        flat = observations.reshape(len(observations), -1)
        return np.take_along_axis(flat, self.observations[chosen], axis=1).reshape(observations.shape)

    def of_actions(self, by_action: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """The same for masks or policies."""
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
    memory: int = 0  # bytes that the expert keeps between its moves
    feature_shape: tuple[int, ...] = ()  # of the int8 array that `features` writes; planes, for a board
    feature_unit: int = 1  # the number in it that stands for 1.0


@dataclass(frozen=True, eq=False)
class GameSpec:
    """A game. The functions from `start` to `features` are compiled; output arrays come zeroed."""

    id: str
    dtype: np.dtype
    layout: Callable[[Any], Layout]

    start: Callable[..., None]  # (state, generator): deal, on a zeroed record that holds the settings
    legal: Callable[..., None]  # (state, mask): mark the mover's legal actions
    play: Callable[..., None]  # (state, action)
    observe: Callable[..., None]  # (state, seat, observation)
    restore: Callable[..., None]  # (state, seat, observation): undo `observe`, on a record as for `start`

    resolve: Callable[..., None] | None = None  # (state, outcome): needed if `chance` is ever set
    guess: Callable[..., None] | None = None  # (state, seat, generator): fill in what `restore` cannot know
    reveal: Callable[..., None] | None = None  # (state, out): the full truth; by default seat 0's view
    key: Callable[..., int] | None = None  # (state): a hash; by default of the record's bytes
    public_key: Callable[..., int] | None = None  # (state): a hash of what the mover sees

    greedy: Callable[..., int] | None = None  # (restored state, memory, generator)
    expert: Callable[..., int] | None = None  # the same
    hints: Callable[..., None] | None = None  # (state, weights): how much a search should try each action
    playout: Callable[..., None] | None = None  # (state, generator, shares): estimate each seat's win share
    stage: Callable[..., int] | None = None  # (state): `mcts` stops where this changes...
    appraise: Callable[..., None] | None = None  # ...and asks this, as it would `playout`
    features: Callable[..., None] | None = None  # (restored state, out): more input for the networks

    options: type[Options] = Options
    tournament_options: Mapping[str, Any] = field(default_factory=dict)  # defaults when agents are rated
    arrange: Callable[..., list[int]] | None = None  # (options, state, setup): returns chance outcomes
    describe: Callable[..., str] | None = None  # (state): the position as text
    action_name: Callable[..., str] | None = None  # (state, action)
    picture: str | None = None  # "module:function" of (state) -> Canvas, named so that pygame loads late
    roles: tuple[str, ...] = ()  # unequal parts that a tournament reports on, such as factions
    role_results: Callable[..., np.ndarray] | None = None  # (ended states) -> (N, seats, roles, won/lost)
