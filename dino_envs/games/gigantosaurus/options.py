"""Gigantosaurus's options, and fixed deals."""

from typing import Annotated, Any

from pydantic import Field, field_validator

from dino_envs.common.errors import UserError
from dino_envs.common.schema import Flag, Schema, Whole, parse
from dino_envs.engine.contract import Layout, Options, State
from dino_envs.games.gigantosaurus import expert, features, observation, rules

BULLY = -1
BULLIES = (0, 4, 8, 12)
MOST_STEPS_A_TURN = 7  # roll, walk, flip twice, hide twice and end the turn
OPTION_SETS: dict[str, dict[str, Any]] = {
    "die": {
        "all": rules.DICE,
        "with-3": [die for die in rules.DICE if 3 in die],
        "without-3": [die for die in rules.DICE if 3 not in die],
    },
    "bullies": {"all": BULLIES},
    "lair": {"all": range(1, rules.SPACES)},
}


class GigantosaurusOptions(Options):
    advanced: Flag = False
    recall: Flag = True
    lair: Annotated[Whole, Field(ge=1, le=rules.SPACES - 1)] = 8
    bullies: Whole = 4
    die: tuple[Annotated[Whole, Field(ge=0, le=3)], ...] = (1, 1, 2, 2, 0, 0)
    max_turns: Annotated[Whole, Field(ge=1, lt=2**32)] = 2000

    @field_validator("bullies")
    @classmethod
    def _leave_four_equal_books(cls, bullies: int) -> int:
        if bullies not in BULLIES:
            raise ValueError(f"should be 0, 4, 8 or 12, not {bullies}")
        return bullies

    @field_validator("die")
    @classmethod
    def _move_everyone(cls, die: tuple[int, ...]) -> tuple[int, ...]:
        has_both_kinds = rules.HIS_FOOTPRINT in die and any(face != rules.HIS_FOOTPRINT for face in die)
        if len(die) != rules.FACES or not has_both_kinds:
            raise ValueError("should list six faces, with at least one 0 and one other face")
        return die


class Setup(Schema):
    tokens: list[Whole] | None = None
    books: list[Whole] | None = None
    rolls: list[Whole] | None = None


def layout(options: GigantosaurusOptions) -> Layout:
    recall = options.recall or not options.advanced  # without hiding there is nothing to forget
    return Layout(
        actions=rules.ACTIONS,
        observation_high=observation.observation_high(),
        settings={
            "lair": options.lair,
            "book_size": (rules.TOKENS - options.bullies) // rules.BOOKS,
            "advanced": options.advanced,
            "recall": recall,
            "die": sorted(options.die),
            "max_turns": options.max_turns,
        },
        state_high=observation.state_high(),
        symmetries=observation.symmetries(),
        memory=0 if recall else expert.MEMORY,
        feature_shape=features.SHAPE,
        feature_unit=features.ONE,
        max_steps=options.max_turns * MOST_STEPS_A_TURN,
        max_outcomes=rules.FACES,  # as many as a token has
        max_points=rules.LARGEST_BOOK,
    )


def arrange(options: GigantosaurusOptions, state: State, setup: Any) -> list[int]:
    """Replace the deal with the setup's, and return its rolls as indices of the sorted faces."""
    given = parse(Setup, setup, "setup")
    if given.tokens is not None:
        _lay_tokens(options, state, given.tokens)
    if given.books is not None:
        distinct_books = set(given.books) & set(range(rules.BOOKS))
        if not len(given.books) == len(distinct_books) == options.players:
            raise UserError(f"setup: books should give each of {options.players} seats its own book, 0 to 3")
        state.books[: options.players] = given.books
    faces = sorted(options.die)
    for number, face in enumerate(given.rolls or ()):
        if face not in faces:
            raise UserError(f"setup: rolls[{number}] is {face}, which is not on the die {options.die}")
    return [faces.index(face) for face in given.rolls or ()]


def _lay_tokens(options: GigantosaurusOptions, state: State, tokens: list[int]) -> None:
    items = rules.TOKENS - options.bullies
    if sorted(tokens) != [BULLY] * options.bullies + list(range(items)):
        raise UserError(
            f"setup: tokens should hold each item from 0 to {items - 1} once, "
            f"and -1 for each of the {options.bullies} bullies"
        )
    # A fresh deal has a face-down token in every slot that is to be filled.
    slots = [slot for slot in range(rules.SPACES * rules.SLOTS) if (state.face_down >> slot) & 1]
    state.bullies = 0
    state.items[:] = 0
    for slot, token in zip(slots, tokens):
        if token == BULLY:
            state.bullies |= 1 << slot
        else:
            state.items[token // state.book_size] |= 1 << slot
