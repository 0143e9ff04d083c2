"""A position of Gigantosaurus as one line. docs/analysis.md has the notation."""

import re

from dino_envs.common.errors import UserError, brief
from dino_envs.engine.contract import TERMINATED, TRUNCATED, Notation, State
from dino_envs.engine.notation import Fields, require
from dino_envs.games.gigantosaurus import rules
from dino_envs.games.gigantosaurus.rules import BOOKS, FACES, HOME, NOBODY, SLOTS, SPACES, TOKENS, tokens_at

SEAT_LETTERS, SPARE, BULLY, NONE = "abcd", "s", "x", "-"  # a capital is face up
PHASES = ("rider-chooses", "footprints", "he-moved", "landed", "walked-up", "hiding", "rolling")
ROLLING = PHASES.index("rolling")  # the state waits for chance


def _write_ring(state: State) -> str:
    # Each field is read once, as a Python int, since a record is slow to read.
    face_up = int(state.face_up)
    in_play = face_up | int(state.face_down)
    tokens_by_letter = {SEAT_LETTERS[seat]: rules.items_of(state, seat) for seat in range(state.players)}
    tokens_by_letter[BULLY] = int(state.bullies)
    tokens_by_letter[SPARE] = in_play  # all that no earlier letter claims

    letters = [NONE] * (SPACES * SLOTS)
    unclaimed = in_play
    for letter, tokens in tokens_by_letter.items():
        for slot in _slots_of(tokens & unclaimed):
            letters[slot] = letter.upper() if (face_up >> slot) & 1 else letter
        unclaimed &= ~tokens
    return "/".join(first + second for first, second in zip(letters[::SLOTS], letters[1::SLOTS]))


def _slots_of(tokens: int) -> list[int]:
    return [slot for slot in range(tokens.bit_length()) if (tokens >> slot) & 1]


def _write_known(state: State) -> list[str]:
    """SPACE.SLOT:SEATS for each hidden item that some seat still sees."""
    seats_by_slot: dict[int, str] = {}
    for seat, recalled in enumerate(state.recalled[: state.players].tolist()):
        for slot in _slots_of(recalled):
            seats_by_slot[slot] = seats_by_slot.get(slot, "") + str(seat)
    return [f"{slot // SLOTS}.{slot % SLOTS}:{seats}" for slot, seats in sorted(seats_by_slot.items())]


def write(state: State) -> str:
    players, turns = int(state.players), int(state.turns)
    if state.status != TRUNCATED:  # a sampled state has no clock, and gets the first turn that is its mover's
        turns += (int(state.player) - turns) % players
    spaces = ",".join(str(space) for space in state.spaces[:players].tolist())
    fields = [_write_ring(state), f"spaces={spaces}", f"giant={state.giant}"]
    if state.rider != NOBODY:
        fields.append(f"rider={state.rider}")
    fields.append(f"turn={turns + 1}")
    fields.append(f"phase={PHASES[ROLLING if state.chance else state.phase]}")
    if state.phase == rules.FOOTPRINTS:
        fields.append(f"roll={state.roll}")
    known = _write_known(state)
    if known:
        fields.append(f"known={','.join(known)}")
    return " ".join(fields)


def _ring_letters(state: State, text: str) -> str:
    """The letter of each slot, from a ring of the right shape."""
    spaces = text.split("/")
    allowed = SEAT_LETTERS[: state.players] + SPARE + BULLY + NONE
    for letter in "".join(spaces):
        if letter not in allowed + allowed.upper():
            raise UserError(
                f"with {state.players} players a token is one of {' '.join(allowed)}, not {letter!r}"
            )
    shape = f"the ring has {SPACES} spaces of {SLOTS} tokens, joined by /"
    require(len(spaces) == SPACES, f"{shape}, and this one has {len(spaces)}")
    for number, space in enumerate(spaces):
        require(len(space) == SLOTS, f"{shape}, and its space {number} is {brief(space)}")
    for bare in (HOME, state.lair):
        require(spaces[bare] == NONE * SLOTS, f"home and the lair (space {state.lair}) must hold no tokens")
    return "".join(spaces)


def _read_ring(state: State, text: str) -> None:
    tokens_by_letter: dict[str, list[int]] = {letter: [] for letter in SEAT_LETTERS + SPARE + BULLY}
    for slot, letter in enumerate(_ring_letters(state, text)):
        if letter == NONE:
            continue
        token = 1 << slot
        tokens_by_letter[letter.lower()].append(token)
        if letter.isupper():
            state.face_up |= token
        else:
            state.face_down |= token

    book_size, players = int(state.book_size), int(state.players)
    bullies, most_bullies = tokens_by_letter[BULLY], TOKENS - BOOKS * book_size
    require(len(bullies) <= most_bullies, f"it has {len(bullies)} bullies, and the game has {most_bullies}")
    state.bullies = sum(bullies)

    spares, all_spares = tokens_by_letter[SPARE], (BOOKS - players) * book_size
    require(
        len(spares) == all_spares,
        f"all {all_spares} spare items stay on the ring, but the position has {len(spares)}",
    )
    for index, book in enumerate(range(players, BOOKS)):  # the books that were not dealt
        state.items[book] = sum(spares[index * book_size : (index + 1) * book_size])

    for seat in range(players):
        items = tokens_by_letter[SEAT_LETTERS[seat]]
        require(
            len(items) <= book_size, f"player_{seat} has {len(items)} items, but a book has only {book_size}"
        )
        state.books[seat] = seat
        state.items[seat] = sum(items)
        state.points[seat] = book_size - len(items)


def _read_known(state: State, entries: list[str]) -> None:
    require(state.advanced or not entries, "items are hidden only with advanced=true")
    for entry in entries:
        parts = re.fullmatch(rf"(1[0-5]|[0-9])\.([01]):([0-{state.players - 1}]+)", entry)
        if parts is None:
            raise UserError(f"each entry of known must be SPACE.SLOT:SEATS, as in 5.0:01, not {entry[:20]!r}")
        space, slot = int(parts[1]), int(parts[2])
        seats = {int(digit) for digit in parts[3]}
        token = 1 << (SLOTS * space + slot)
        require(
            token & state.face_down & ~state.bullies, f"known names {entry}, which is not a face-down item"
        )
        if state.recall:
            require(len(seats) == state.players, "with recall=true every seat knows a hidden item")
        for seat in seats:
            state.recalled[seat] |= token


def _check_turn(state: State) -> None:
    """The phase must follow from a roll, or from a move that left the mover a choice."""
    space, phase = state.spaces[state.player], state.phase
    rides = state.rider == state.player
    if state.rider != NOBODY:
        require(
            state.spaces[state.rider] == state.giant,
            "the rider must be with Gigantosaurus, and is not on his space",
        )
    if phase == rules.RIDER_CHOOSES and not state.chance:
        require(rides, "only the rider chooses whether to roll")
    if phase == rules.HE_MOVED:
        bullies_by_him = state.face_up & state.bullies & tokens_at(state.giant)
        require(not bullies_by_him, "Gigantosaurus would have chased off the face-up bully on his space")
    if phase in (rules.LANDED, rules.WALKED_UP):
        met = state.face_up & tokens_at(space) & (state.bullies | rules.items_of(state, state.player))
        require(not met, "on landing, the mover would have met the bully or taken its item")
    if phase == rules.WALKED_UP:
        require(
            space == state.giant,
            "the mover has not walked up to Gigantosaurus's space, as that phase requires",
        )
    if phase in (rules.LANDED, rules.WALKED_UP, rules.HIDING):
        require(not rides, f"the rider cannot be in the phase {PHASES[phase]}")
        has_a_choice = rules.legal_actions(state) != 1 << rules.END_TURN
        require(has_a_choice, "with no choice left, the turn would have ended")
    if phase == rules.HIDING:
        require(
            state.face_down & ~state.bullies & tokens_at(space),
            "nothing has been hidden: that phase needs a face-down item on the mover's space",
        )


def read(state: State, line: str) -> None:
    fields = Fields(line, ("spaces", "giant", "turn", "phase"), ("rider", "roll", "known"))
    _read_ring(state, fields.board)
    _read_known(state, fields.items("known"))
    state.spaces[: state.players] = fields.numbers("spaces", state.players, 0, SPACES - 1)
    state.giant = fields.number("giant", 0, SPACES - 1)
    state.rider = fields.number("rider", 0, state.players - 1) if "rider" in fields else NOBODY
    state.turns = fields.number("turn", 1, state.max_turns + 1) - 1
    last_turn_begun = min(state.turns, state.max_turns - 1)
    state.player = last_turn_begun % state.players

    phase = fields.choice("phase", PHASES)
    if phase == ROLLING:
        state.phase = rules.RIDER_CHOOSES
        state.chance = FACES
    else:
        state.phase = phase
    needs_roll = phase == rules.FOOTPRINTS
    require(("roll" in fields) == needs_roll, "roll= goes with phase=footprints, and only with it")
    if "roll" in fields:
        state.roll = fields.number("roll", 1, 3)
        require(state.roll in state.die, f"the die has no {state.roll} among its faces")

    finished = [seat for seat in range(state.players) if state.points[seat] == state.book_size]
    if finished:
        require(finished == [state.player], f"player_{finished[-1]} would have won on its own turn")
        state.status = TERMINATED
        state.winners = 1 << state.player
    elif state.turns == state.max_turns:
        state.status = TRUNCATED
    else:
        _check_turn(state)


NOTATION = Notation(write, read)
