"""A position of Gigantosaurus as one line. docs/analysis.md has the notation."""

import re

from dino_envs.engine.contract import TERMINATED, TRUNCATED, Notation, State
from dino_envs.engine.notation import Fields, require
from dino_envs.games.gigantosaurus import rules
from dino_envs.games.gigantosaurus.rules import BOOKS, FACES, HOME, NOBODY, SLOTS, SPACES, TOKENS, tokens_at

SEAT_LETTERS, SPARE, BULLY, NONE = "abcd", "s", "x", "-"  # a capital is face up
PHASES = ("rider-chooses", "footprints", "he-moved", "landed", "walked-up", "hiding", "rolling")
ROLLING = PHASES.index("rolling")  # the state waits for chance


def _letter(state: State, token: int) -> str:
    if not (state.face_up | state.face_down) & token:
        return NONE
    owners = (SEAT_LETTERS[seat] for seat in range(state.players) if rules.items_of(state, seat) & token)
    letter = next(owners, BULLY if state.bullies & token else SPARE)
    return letter.upper() if state.face_up & token else letter


def write(state: State) -> str:
    letters = "".join(_letter(state, 1 << slot) for slot in range(SPACES * SLOTS))
    seats = range(state.players)
    # A sampled state has no clock, and gets the first turn that is its mover's.
    turn = (
        state.turns
        if state.status == TRUNCATED
        else state.turns + (state.player - state.turns) % state.players
    )
    fields = {
        "spaces": ",".join(map(str, state.spaces[: state.players])),
        "giant": state.giant,
        "rider": None if state.rider == NOBODY else state.rider,
        "turn": turn + 1,
        "phase": PHASES[ROLLING if state.chance else state.phase],
        "roll": state.roll if state.phase == rules.FOOTPRINTS else None,
        "known": ",".join(
            f"{slot // SLOTS}.{slot % SLOTS}:{who}"
            for slot in range(SPACES * SLOTS)
            if (who := "".join(str(seat) for seat in seats if state.recalled[seat] >> slot & 1))
        )
        or None,
    }
    pairs = (f"{key}={value}" for key, value in fields.items() if value is not None)
    return " ".join(["/".join(re.findall("..", letters)), *pairs])


def _read_ring(state: State, text: str) -> None:
    spaces, allowed = text.split("/"), SEAT_LETTERS[: state.players] + SPARE + BULLY + NONE
    is_ring = len(spaces) == SPACES and all(len(space) == SLOTS for space in spaces)
    require(is_ring, f"the ring has {SPACES} spaces of {SLOTS} tokens, joined by /")
    letters = "".join(spaces)
    is_known = letters.isascii() and set(letters.lower()) <= set(allowed)
    require(is_known, f"with {state.players} players a token is one of {' '.join(allowed)}")
    require(
        spaces[HOME] == spaces[state.lair] == NONE * SLOTS, f"home and the lair, {state.lair}, hold no tokens"
    )

    def tokens(letter: str) -> list[int]:
        return [1 << slot for slot, each in enumerate(letters.lower()) if each == letter]

    state.face_up = sum(letter.isupper() << slot for slot, letter in enumerate(letters))
    state.face_down = sum(letter.islower() << slot for slot, letter in enumerate(letters))
    size, bullies = int(state.book_size), TOKENS - BOOKS * state.book_size
    require(len(tokens(BULLY)) <= bullies, f"it has {len(tokens(BULLY))} bullies, and the game has {bullies}")
    state.bullies, spares = sum(tokens(BULLY)), (BOOKS - state.players) * size
    require(len(tokens(SPARE)) == spares, f"all {spares} spare items stay, and it has {len(tokens(SPARE))}")
    for seat, letter in enumerate(SEAT_LETTERS[: state.players]):
        require(
            len(tokens(letter)) <= size, f"player_{seat} has {len(tokens(letter))} items, of a book of {size}"
        )
        state.books[seat], state.items[seat] = seat, sum(tokens(letter))
        state.points[seat] = size - len(tokens(letter))
    for index, book in enumerate(range(state.players, BOOKS)):
        state.items[book] = sum(tokens(SPARE)[index * size : (index + 1) * size])


def _read_known(state: State, entries: list[str]) -> None:
    require(state.advanced or not entries, "items are hidden only with advanced=true")
    for entry in entries:
        parts = re.fullmatch(rf"(1[0-5]|[0-9])\.([01]):([0-{state.players - 1}]+)", entry)
        require(parts, f"known lists SPACE.SLOT:SEATS, as in 5.0:01, not {entry[:20]!r}")
        assert parts is not None
        token, seats = 1 << SLOTS * int(parts[1]) + int(parts[2]), set(map(int, parts[3]))
        require(token & state.face_down & ~state.bullies, f"known names {entry}, which is no face-down item")
        require(
            len(seats) == state.players or not state.recall, "with recall=true every seat knows a hidden item"
        )
        for seat in seats:
            state.recalled[seat] |= token


def _check_turn(state: State) -> None:
    """What the mover may do has to follow from a roll, or from a move that left it a choice."""
    space, phase, rides = state.spaces[state.player], state.phase, state.rider == state.player
    require(
        state.rider == NOBODY or state.spaces[state.rider] == state.giant, "the rider is not on his space"
    )
    require(phase != rules.RIDER_CHOOSES or rides or state.chance, "only the rider chooses whether to roll")
    if phase == rules.HE_MOVED:
        require(
            not state.face_up & state.bullies & tokens_at(state.giant), "he would have chased that bully off"
        )
    if phase in (rules.LANDED, rules.WALKED_UP):
        met = state.face_up & tokens_at(space) & (state.bullies | rules.items_of(state, state.player))
        require(not met, "on landing, the mover would have met the bully or taken its item")
        require((space == state.giant) >= (phase == rules.WALKED_UP), "the mover has not walked up to him")
    if phase in (rules.LANDED, rules.WALKED_UP, rules.HIDING):
        require(not rides, f"the rider cannot be in the phase {PHASES[phase]}")
        require(
            rules.legal_actions(state) != 1 << rules.END_TURN,
            "with no choice left, the turn would have ended",
        )
    require(
        phase != rules.HIDING or state.face_down & ~state.bullies & tokens_at(space),
        "nothing has been hidden",
    )


def read(state: State, line: str) -> None:
    fields = Fields(line, ("spaces", "giant", "turn", "phase"), ("rider", "roll", "known"))
    _read_ring(state, fields.board)
    _read_known(state, fields.items("known"))
    state.spaces[: state.players] = fields.numbers("spaces", state.players, 0, SPACES - 1)
    state.giant = fields.number("giant", 0, SPACES - 1)
    state.rider = fields.number("rider", 0, state.players - 1) if "rider" in fields else NOBODY
    state.turns = fields.number("turn", 1, state.max_turns + 1) - 1
    state.player = min(state.turns, state.max_turns - 1) % state.players
    phase = fields.choice("phase", PHASES)
    state.phase, state.chance = (rules.RIDER_CHOOSES, FACES) if phase == ROLLING else (phase, 0)
    require(
        ("roll" in fields) == (phase == rules.FOOTPRINTS),
        "roll= goes with phase=footprints, and only with it",
    )
    if "roll" in fields:
        state.roll = fields.number("roll", 1, 3)
        require(state.roll in state.die, f"the die has no {state.roll}")
    finished = [seat for seat in range(state.players) if state.points[seat] == state.book_size]
    if finished:
        require(finished == [state.player], f"player_{finished[-1]} would have won on its own turn")
        state.status, state.winners = TERMINATED, 1 << state.player
    elif state.turns == state.max_turns:
        state.status = TRUNCATED
    else:
        _check_turn(state)


NOTATION = Notation(write, read)
