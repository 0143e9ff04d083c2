"""Lines that a faction could still complete, which is what all the strategies reason about.

A faction's `room` is its own tiles and the cells on which it may place. A line in it `lacks` as many
tiles as it has cells that are not yet the faction's own.
"""

from dino_envs.engine.jit.compiling import inline_rule, rule
from dino_envs.games.dominance.cells import (
    ACROSS,
    DIRECTIONS,
    DOWN,
    FALLING,
    RISING,
    Cells,
    count,
    first,
    nothing,
    single,
)
from dino_envs.games.dominance.rules import (
    EMPTY,
    NEEDED_TO_WIN,
    PLANTS,
    PTERODACTYLS,
    SMOTHERING_PLANTS,
    TYRANNOSAURS,
    Board,
    open_cells,
    smothered,
    with_tile,
)


@inline_rule
def starts_lacking(own: Cells, room: Cells, direction: int, length: int) -> tuple[Cells, Cells, Cells, Cells]:
    """Where lines start that lie within `room` and lack at most 1, 2, 3 and 4 of `own` tiles."""
    # The lines grow by a cell at a time. One lacks at most n tiles if it did before and its new cell is
    # the faction's own, or if it lacked at most n - 1.
    whole = own
    one = two = three = four = fits = room
    for _ in range(length - 1):
        own >>= direction
        room >>= direction
        fits &= room
        four = (four & own) | three
        three = (three & own) | two
        two = (two & own) | one
        one = (one & own) | whole
        whole &= own
    return one & fits, two & fits, three & fits, four & fits


@inline_rule
def _covered(own: Cells, room: Cells, direction: int, length: int, lacking: int) -> Cells:
    """All the cells of such lines in one direction."""
    cells = starts_lacking(own, room, direction, length)[lacking - 1]
    for _ in range(length - 1):
        cells |= cells << direction
    return cells


@rule
def _lines_within(own: Cells, room: Cells, length: int, lacking: int) -> Cells:
    if count(own) + lacking < length:
        return nothing()
    return (
        _covered(own, room, ACROSS, length, lacking)
        | _covered(own, room, DOWN, length, lacking)
        | _covered(own, room, FALLING, length, lacking)
        | _covered(own, room, RISING, length, lacking)
    )


@inline_rule
def lines(board: Board, faction: int, lacking: int) -> Cells:
    """All cells, filled or not, of the lines that `faction` could complete with `lacking` (1 to 4) tiles."""
    own = board[faction]
    return _lines_within(own, own | open_cells(board, faction), NEEDED_TO_WIN[faction], lacking)


@inline_rule
def count_lines(board: Board, faction: int) -> tuple[int, int, int, int]:
    """How many lines `faction` could complete with 1, 2, 3 and 4 tiles.

    Given a constant for `faction`, it compiles to straight code that leaves out the counts that are not read.
    """
    own, length = board[faction], NEEDED_TO_WIN[faction]
    room = own | open_cells(board, faction)
    one = two = three = four = 0
    for direction in DIRECTIONS:
        starts = starts_lacking(own, room, direction, length)
        one += count(starts[0])
        two += count(starts[1])
        three += count(starts[2])
        four += count(starts[3])
    return one, two, three, four


@inline_rule
def direct_wins(board: Board, faction: int, tiles: int) -> Cells:
    """The cells that lead to a win within `tiles` tiles, leaving smothering aside."""
    if faction == PTERODACTYLS:
        last_one = count(board[PTERODACTYLS]) + 1 >= NEEDED_TO_WIN[PTERODACTYLS]
        return open_cells(board, faction) if last_one else nothing()
    return lines(board, faction, tiles) & ~board[faction]


@rule
def _smothering_wins(board: Board, tiles: int) -> Cells:
    """Plants can also win through the cell of a tyrannosaur that they remove on the way."""
    plants = board[PLANTS]
    # Those that all but the last of this turn's tiles could remove.
    doomed = smothered(board[TYRANNOSAURS], plants, SMOTHERING_PLANTS - (tiles - 1))
    if not doomed:
        return nothing()
    room_without_them = plants | board[EMPTY] | doomed
    if not _lines_within(plants, room_without_them, NEEDED_TO_WIN[PLANTS], tiles):
        return nothing()
    untried = board[EMPTY]
    while untried:
        bit = first(untried)
        untried &= ~single(bit)
        after = with_tile(board, PLANTS, bit)
        if lines(after, PLANTS, tiles - 1):
            return single(bit)
        untried_second = after[EMPTY] if tiles == 3 else nothing()
        while untried_second:
            second = first(untried_second)
            untried_second &= ~single(second)
            if lines(with_tile(after, PLANTS, second), PLANTS, 1):
                return single(bit)
    return nothing()


@rule
def winning_cells(board: Board, faction: int, tiles: int) -> Cells:
    """Cells that start a win within `tiles` tiles. The set is empty only if there is no such win."""
    for needed in range(1, tiles + 1):
        cells = direct_wins(board, faction, needed)
        if cells:
            return cells
    if faction == PLANTS and tiles > 1:
        return _smothering_wins(board, tiles)
    return nothing()


@rule
def best_lines(board: Board, faction: int) -> tuple[Cells, int]:
    """The cells of the lines that `faction` has begun and is nearest to completing, and the tiles lacking."""
    for lacking in range(1, NEEDED_TO_WIN[faction]):
        cells = lines(board, faction, lacking)
        if cells:
            return cells, lacking
    return nothing(), NEEDED_TO_WIN[faction]


@inline_rule
def prefer(choices: Cells, wish: Cells) -> Cells:
    """The choices that are in `wish`, or all of them if none is."""
    wished = choices & wish
    return wished if wished else choices


@rule
def on_most_lines(board: Board, faction: int, lacking: int, choices: Cells) -> Cells:
    """The `choices` that lie on the most lines that `faction` could complete with `lacking` tiles."""
    own, length = board[faction], NEEDED_TO_WIN[faction]
    room = own | open_cells(board, faction)
    # Every cell counts its lines at once, in binary, with a set of cells for each digit.
    ones = twos = fours = eights = sixteens = nothing()
    for direction in DIRECTIONS:
        cells = starts_lacking(own, room, direction, length)[lacking - 1]
        for _ in range(length):
            ones, carry = ones ^ cells, ones & cells
            twos, carry = twos ^ carry, twos & carry
            fours, carry = fours ^ carry, fours & carry
            eights, carry = eights ^ carry, eights & carry
            sixteens |= carry
            cells <<= direction
    for digit in (sixteens, eights, fours, twos, ones):
        choices = prefer(choices, digit)
    return choices
