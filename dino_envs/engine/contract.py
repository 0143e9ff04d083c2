"""What a game provides. docs/new-game.md walks through an example."""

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
    """Build the NumPy record type of a game's state, for `GameSpec.dtype`.

    The record starts with these int16 fields, which all games have. `players` is the number of seats, and
    `player` is the seat to move. `status` is `RUNNING`, `TERMINATED` or `TRUNCATED`. `winners` has one bit
    for each winning seat. `chance` is the number of equally likely outcomes that the game waits for, or 0.
    `points`, of shape `(4,)`, holds each seat's points so far.

    Args:
        *fields: The game's own fields, each as `(name, dtype)` or `(name, dtype, shape)`. A name must not be
            an attribute of NumPy records, such as `size`.

    Returns:
        The record's dtype.

    Raises:
        UserError: If a field is malformed, or its name is already taken.
    """
    try:
        aligned = np.dtype([*_COMMON_FIELDS, *fields], align=True)
    except (TypeError, ValueError) as error:
        raise UserError(
            "each field must be (name, dtype) or (name, dtype, shape), with a name that is not taken: "
            f"{error}"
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
    """The options that all games have, as a pydantic model.

    Subclass this model to add a game's own options, or to narrow the range of `players`.

    Attributes:
        players: The number of seats, from 2 to 4.
        reward: `"outcome"` pays only when the episode terminates: 1 to a sole winner and `-1/(n-1)` to each
            other seat, with ties in between. `"points"` pays each seat its points as they are scored.
    """

    players: Annotated[Whole, Field(ge=2, le=MAX_PLAYERS)] = 2
    reward: Annotated[Literal["outcome", "points"], AnyCase] = "outcome"


@dataclass(frozen=True)
class Symmetries:
    """A game's symmetries, as K pairs of permutations. Symmetry 0 is the identity.

    Attributes:
        observations: Integers `(K, observation size)`. Row `k` permutes a flattened observation, as in
            `flat[observations[k]]`.
        actions: Integers `(K, A)`. Row `k` permutes an action mask or a policy in the same way, so action `a`
            in the permuted position is action `actions[k, a]` in the original.
    """

    observations: np.ndarray
    actions: np.ndarray

    def of_observations(self, observations: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """Apply a symmetry to each observation.

        Args:
            observations: The observations, `(N, ...)`.
            chosen: The index of the symmetry for each row, `(N,)`.

        Returns:
            The permuted observations, `(N, ...)`.
        """
        flat = observations.reshape(len(observations), -1)
        return np.take_along_axis(flat, self.observations[chosen], axis=1).reshape(observations.shape)

    def of_actions(self, by_action: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """Apply a symmetry to each action mask or policy.

        Args:
            by_action: An array with one entry for each action, `(N, A)`.
            chosen: The index of the symmetry for each row, `(N,)`.

        Returns:
            The permuted array, `(N, A)`.
        """
        return np.take_along_axis(by_action, self.actions[chosen], axis=1)


@dataclass(frozen=True)
class Layout:
    """The shapes and bounds of a game's arrays under one set of options, as `GameSpec.layout` returns them.

    Attributes:
        actions: The number of actions, A.
        observation_high: An int8 array in the shape of an observation, with the largest value of each entry.
            The smallest value is always 0.
        settings: The values of the state's fields that the options fix, by field name. They are written into
            every state before `start` or `restore` is called.
        state_high: Like `observation_high`, for the array that `GameSpec.reveal` writes. The default is
            `observation_high`.
        symmetries: The game's `Symmetries`, if it has any.
        status_channel: The index of an observation channel that holds general facts instead of a picture of
            the board, if there is such a channel.
        memory: The number of bytes that each scripted agent, except `greedy`, keeps between a seat's moves.
        feature_shape: The shape of the int8 array that `GameSpec.features` writes. For a board, the planes
            are the last axis.
        feature_unit: The integer in that array that stands for 1.0.
        status_shape: The `(rows, columns)` of the top left part of `status_channel` that is in use. The
            default is the whole channel.
        max_steps: For OpenSpiel, the most decisions that an episode can have.
        max_outcomes: For OpenSpiel, the most outcomes that one roll, or one draw of the deal, can have.
        max_points: For OpenSpiel, the most points that a seat can win or lose in an episode.
    """

    actions: int
    observation_high: np.ndarray
    settings: Mapping[str, Any] = field(default_factory=dict)
    state_high: np.ndarray | None = None
    symmetries: Symmetries | None = None
    status_channel: int | None = None
    memory: int = 0
    feature_shape: tuple[int, ...] = ()
    feature_unit: int = 1
    status_shape: tuple[int, int] | None = None
    max_steps: int = 10_000
    max_outcomes: int = 256
    max_points: int = 100


@dataclass(frozen=True)
class FeatureSet:
    """One version of a game's fixed features: extra network inputs, computed from the observation alone.

    Once a version is released, its features must never change.

    Attributes:
        write: `write(state, out)` writes the features into the zeroed int8 array `out`. The state was
            restored from an observation, with the observer in seat 0. Numba compiles this function.
        shape: `shape(options)` returns the shape of `out`. For a board, the planes are the last axis.
        unit: The integer in `out` that stands for 1.0.
    """

    write: WriteArray
    shape: Callable[[Any], tuple[int, ...]]
    unit: int = 1


@dataclass(frozen=True)
class Words:
    """The functions that put a game into words, for people and for language models.

    None of them may give away anything that the players cannot see.

    Attributes:
        rules: `rules(state)` returns the rules of the game under that state's options.
        view: `view(state)` describes the position. The state was restored from an observation, so it holds no
            history.
        changes: `changes(before, after)` returns a list of sentences on what changed between two restored
            states, which may be several moves apart.
        narrate: `narrate(before, action, after)` returns a list of sentences on one step: first the move, and
            then its consequences.
    """

    rules: Callable[[State], str]
    view: Callable[[State], str]
    changes: Callable[[State, State], list[str]]
    narrate: Callable[[State, Action, State], list[str]]


@dataclass(frozen=True)
class Notation:
    """The functions that write a whole state as one line of text, and read it back.

    Attributes:
        write: `write(state)` returns the line.
        read: `read(state, line)` fills in a state that is zero except for `players` and `Layout.settings`. It
            must raise a `UserError` if the position could not occur.
    """

    write: Callable[[State], str]
    read: Callable[[State, str], None]


@dataclass(frozen=True)
class FaceDown:
    """Tokens that the deal shuffles into numbered places, and that nobody sees until they are turned up.

    With this description, luck correction and OpenSpiel treat turning up a token as a chance event. The
    shuffle must be the only random draw in `start` that affects play, and everything else in the game must be
    public. The functions are not compiled, and take arrays of states of shape `(N,)`.

    Attributes:
        names: The names of the faces that players can tell apart. A face's number is its index here.
        dealt: `dealt(states)` takes fresh deals, and returns whether each place holds a token, as bool
            `(N, places)`.
        turned: `turned(states, actions)` returns the place that each action turns up, or -1 for none, as
            integers `(N,)`.
        faces: `faces(states)` returns the number of the face in each place, as integers `(N, places)`.
        swapped: `swapped(states, first, second)` returns new states in which the tokens in the places `first`
            and `second`, both `(N,)`, are exchanged.
    """

    names: tuple[str, ...]
    dealt: Callable[[np.ndarray], np.ndarray]
    turned: Callable[[np.ndarray, np.ndarray], np.ndarray]
    faces: Callable[[np.ndarray], np.ndarray]
    swapped: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

    def odds(self, states: np.ndarray, unseen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Internal: return each face's share of the `unseen` places, and an unseen place that has that face.

        Both arrays have shape `(N, faces)`.
        """
        holds = (self.faces(states)[:, None] == np.arange(len(self.names))[:, None]) & unseen[:, None]
        return holds.sum(axis=2) / unseen.sum(axis=1, keepdims=True), holds.argmax(axis=2)


@dataclass(frozen=True, eq=False)
class GameSpec:
    """The definition of a game, to pass to `register_game`.

    The fields from `id` to `restore` are required. A `state` is one NumPy record of `dtype`, whose fields are
    read and written as attributes. A `generator` is what `below` draws random numbers from. Output arrays are
    zeroed before each call.

    Numba compiles the functions from `start` to `features`, as well as `valid` and the `scripts`. They may
    call your other plain functions. The remaining functions run as ordinary Python.

    Attributes:
        id: The game's versioned id, in lower case, such as `"nim-v0"`.
        dtype: The record type of a state, from `state_dtype`.
        layout: `layout(options)` takes an instance of the `options` class, and returns the game's `Layout`.
        start: `start(state, generator)` deals a new episode. The state arrives zeroed, except for `players`
            and `Layout.settings`.
        legal: `legal(state, mask)` writes 1 into the int8 `mask`, of shape `(A,)`, for each legal action of
            the seat to move. It is not called once the episode is over, or while the state waits for chance.
        play: `play(state, action)` plays a legal action in place, and sets `state.player` to the seat that
            moves next. To end the episode, it sets `state.status` to `TERMINATED` with one bit of
            `state.winners` for each winning seat, or to `TRUNCATED`. To roll a die, it sets `state.chance` to
            the number of equally likely outcomes. Points are added to `state.points[seat]`.
        observe: `observe(state, seat, observation)` writes what `seat` can see into the int8 `observation`,
            which has the shape of `Layout.observation_high`.
        restore: `restore(state, seat, observation)` is the inverse of `observe`. It fills in a state, which
            arrives as for `start`, so that `seat` would see that observation. Scripted agents and searches
            start from such a state.
        resolve: `resolve(state, outcome)` applies a chance outcome, from 0 to `state.chance - 1`, and sets
            `state.chance` back to 0 unless another roll follows. It is required if the game ever sets
            `chance`.
        guess: `guess(state, seat, generator)` is called after `restore`, and fills in at random whatever
            `seat` cannot see. Games with hidden information need it.
        reveal: `reveal(state, out)` writes the whole state, hidden parts included, into an int8 array in the
            shape of `Layout.state_high`. The default is the observation of seat 0.
        key: `key(state)` returns an integer hash of the position. The default hashes the record's bytes.
        public_key: `public_key(state)` returns a hash of only what the seat to move can see. The default
            hashes that seat and its observation.
        greedy: `greedy(state, memory, generator)` returns the action of the agent `greedy-v0`. The state was
            restored from an observation, with the mover in seat 0. `memory` is empty.
        expert: Like `greedy`, for the agent `expert-v0`. Its `memory` is an int8 array of `Layout.memory`
            bytes, which is kept between a seat's moves in one episode. It is empty in a game without
            memory.
        hints: `hints(state, weights)` writes how much a tree search should try each action into the float
            array `weights`, of shape `(A,)`. Illegal actions must keep a weight of 0. The default gives all
            legal actions the same weight.
        playout: `playout(state, generator, shares)` plays on from a leaf of a search, and writes each seat's
            share of the win into `shares`. The default plays random moves.
        stage: `stage(state)` returns an integer that names the current part of the episode, such as one game
            of a match. A search stops looking ahead where this number changes.
        appraise: `appraise(state, generator, shares)` is used in place of `playout` for a state at the start
            of a new stage.
        features: `features(state, out)` writes the feature set `"v0"`, as `FeatureSet.write` does. Its shape
            and unit are in the `Layout`.
        options: The subclass of `Options` that declares the game's options.
        tournament_options: The options that replace the game's usual defaults when agents are rated.
        arrange: `arrange(options, state, setup)` applies the `"setup"` that a user passed to `reset` to a
            freshly dealt state. It returns a list of the chance outcomes that the setup fixes, in order.
        describe: `describe(state)` returns the position as text.
        action_name: `action_name(state, action)` returns the action's name in that state.
        picture: `picture(state)` draws the position, and returns a `Canvas`. A string of the form
            `"module:function"` is imported only when a picture is needed.
        end_of_stage: `end_of_stage(before, after)` is for a game in which a move can end one `stage` and
            begin the next at once. It returns a state that shows how the stage ended, which replays draw
            and describe in place of `after`, or `None` if no stage ended.
        roles: The names of unequal roles, such as factions, for which a tournament reports separate results.
        role_results: `role_results(states)` takes ended states, `(N,)`, and returns each seat's wins and
            losses in each role, as integers `(N, seats, roles, 2)`.
        valid: `valid(state)` returns whether the game's own fields are safe to play on. Without it, only the
            fields that all games have are checked in a state that a user supplies.
        scripts: Further scripted agents by versioned name, each a function like `expert`.
        feature_sets: Later versions of the features, as a `FeatureSet` for each of `"v1"`, `"v2"` and so on.
        option_sets: For each option, the named sets of values that `{any: NAME}` can draw from. A bare `any`
            draws from the set named `"all"`.
        recall: `recall(observations, memories)` is for options under which observations forget what was seen.
            It updates each row's `Layout.memory` bytes in place, and returns the observations of a player who
            forgets nothing.
        words: The game's `Words`, for people and for language models.
        notation: The game's `Notation`. By default a position is written as the record's bytes, encoded as
            text.
        face_down: The game's `FaceDown` tokens, if it has any.
        perfect_information: Whether a game that has `guess` still hides nothing, since `guess` only fills in
            what every player saw earlier and the observation leaves out.
        training_defaults: Keys of a training config that suit the game: `network` for any algorithm, and by
            an algorithm's section its own keys with any `learning_rate`.
    """

    id: str
    dtype: np.dtype
    layout: Callable[[Any], Layout]

    start: Callable[[State, Generator], None]
    legal: WriteArray
    play: Callable[[State, Action], None]
    observe: Callable[[State, Seat, Observation], None]
    restore: Callable[[State, Seat, Observation], None]

    resolve: Callable[[State, Outcome], None] | None = None
    guess: Callable[[State, Seat, Generator], None] | None = None
    reveal: WriteArray | None = None
    key: Callable[[State], int] | None = None
    public_key: Callable[[State], int] | None = None

    greedy: Script | None = None
    expert: Script | None = None
    hints: WriteArray | None = None
    playout: Estimate | None = None
    stage: Callable[[State], int] | None = None
    appraise: Estimate | None = None
    features: WriteArray | None = None

    options: type[Options] = Options
    tournament_options: Mapping[str, Any] = field(default_factory=dict)
    arrange: Callable[[Any, State, Any], list[Outcome]] | None = None
    describe: Callable[[State], str] | None = None
    action_name: Callable[[State, Action], str] | None = None
    picture: "Callable[[State], Canvas] | str | None" = None
    roles: tuple[str, ...] = ()
    role_results: Callable[[np.ndarray], np.ndarray] | None = None

    valid: Callable[[State], bool] | None = None
    scripts: Mapping[str, Script] = field(default_factory=dict)
    feature_sets: Mapping[str, FeatureSet] = field(default_factory=dict)
    option_sets: Mapping[str, Mapping[str, Sequence[Any]]] = field(default_factory=dict)
    recall: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    words: "Words | None" = None
    notation: "Notation | None" = None
    face_down: "FaceDown | None" = None
    perfect_information: bool = False
    training_defaults: Mapping[str, Any] = field(default_factory=dict)
    end_of_stage: Callable[[State, State], State | None] | None = None

    def all_scripts(self) -> dict[str, Script]:
        named = {"greedy-v0": self.greedy, "expert-v0": self.expert, **self.scripts}
        return {name: script for name, script in named.items() if script is not None}
