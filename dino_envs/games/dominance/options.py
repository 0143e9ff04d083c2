"""Dominance's options, and fixed openings."""

from typing import Annotated, Any

from pydantic import Field

from dino_envs.common.errors import UserError
from dino_envs.common.schema import Flag, Schema, Whole, parse
from dino_envs.engine.contract import Layout, Options, State
from dino_envs.games.dominance import features, observation, rules
from dino_envs.games.dominance.cells import bit_of, single


class DominanceOptions(Options):
    size: Annotated[Whole, Field(ge=5, le=12)] = 7
    match: Flag = True
    opening: Annotated[Whole, Field(ge=0, le=rules.MAX_OPENING)] = 0


class Setup(Schema):
    moves: Annotated[list[Whole], Field(max_length=rules.MAX_OPENING)] | None = None


def layout(options: DominanceOptions) -> Layout:
    games = options.players if options.match else 1
    # The pterodactyls win in their fifth round, unless the board is full.
    # On a full board, each cell can still be eaten twice.
    longest_game = 5 * int(rules.TILES_A_TURN.sum()) + 2 * options.size**2
    return Layout(
        actions=options.size**2,
        observation_high=observation.observation_high(options.size),
        settings={"width": options.size, "games": games, "opening": options.opening},
        state_high=observation.state_high(options.size),
        symmetries=observation.symmetries(options.size),
        status_channel=observation.STATUS,
        status_shape=(observation.POINTS_ROW + 1, observation.LAST_COLUMN + 1),
        feature_shape=(options.size, options.size, features.PLANES),
        max_steps=games * longest_game,
        max_outcomes=options.size**2,
        max_points=games * int(rules.POINTS.max()),
    )


def arrange(options: DominanceOptions, state: State, setup: Any) -> list[int]:
    """Replace the drawn opening with the setup's moves. There are no rolls to return."""
    moves = parse(Setup, setup, "setup").moves
    if moves is None:
        return []
    state.opening_length = 0
    state.opening_bits[:] = 0
    rules.begin_game(state)
    for number, move in enumerate(moves):
        open_cells = rules.open_cells(rules.board_of(state), state.faction)
        is_on_board = 0 <= move < options.size**2
        if not is_on_board or not open_cells & single(bit_of(move, options.size)):
            faction = rules.FACTION_NAMES[state.faction]
            raise UserError(f"setup: moves[{number}] is {move}, where the {faction} may not place")
        rules.extend_opening(state, bit_of(move, options.size))
    return []
