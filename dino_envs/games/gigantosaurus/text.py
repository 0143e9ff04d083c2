"""Gigantosaurus in words. It shows only what every player can see."""

from typing import NamedTuple

from dino_envs.engine.contract import RUNNING, TRUNCATED, State
from dino_envs.games.gigantosaurus import rules


class Token(NamedTuple):
    face_up: bool
    known: bool  # face up, or hidden and in every player's observation
    bully: bool = False
    owner: int | None = None  # the seat that collects it


def token_at(state: State, space: int, slot: int) -> Token | None:
    """What all the players see in a slot, or None if it is empty."""
    bit = 1 << (rules.SLOTS * space + slot)
    if not (state.face_up | state.face_down) & bit:
        return None
    face_up = bool(state.face_up & bit)
    all_recall_it = all(state.recalled[: state.players] & bit)
    if not face_up and not all_recall_it:
        return Token(face_up=False, known=False)
    owners = [seat for seat in range(state.players) if rules.items_of(state, seat) & bit]
    return Token(face_up, True, bool(state.bullies & bit), owners[0] if owners else None)


def action_name(state: State, action: int) -> str:
    if action >= rules.HIDE:
        return f"hide slot {action - rules.HIDE}"
    if action >= rules.FLIP:
        return f"flip slot {action - rules.FLIP}"
    space = state.spaces[state.player]
    names = {
        rules.END_TURN: "end turn",
        rules.ROLL: "roll",
        rules.CLOCKWISE: f"clockwise to space {rules.ahead(space, state.roll)}",
        rules.ANTICLOCKWISE: f"anticlockwise to space {rules.ahead(space, -state.roll)}",
        rules.CLIMB_ON: "climb on",
        rules.CLIMB_OFF: "climb off",
    }
    return names[action]


def turn_number(state: State) -> int:
    return int(min(state.turns + 1, state.max_turns))


def headline(state: State) -> str:
    if state.status == TRUNCATED:
        return "Out of turns: nobody wins"
    if state.status != RUNNING:
        winner = int(state.winners).bit_length() - 1
        return f"player_{winner} wins"
    doing = {
        rules.RIDER_CHOOSES: "rides, and may roll",
        rules.FOOTPRINTS: f"rolled {state.roll}",
        rules.HE_MOVED: "rolled Gigantosaurus",
        rules.HIDING: "is hiding items",
    }.get(int(state.phase), f"landed on space {state.spaces[state.player]}")
    return f"player_{state.player} {doing}"


def _token_text(token: Token | None) -> str:
    if token is None:
        return ""
    if not token.known:
        return "?"
    if token.bully:
        name = "bully"
    elif token.owner is None:
        name = "spare"
    else:
        name = f"item {token.owner}"
    return name if token.face_up else f"({name})"


def ring_lines(state: State) -> list[str]:
    lines = ["space  slot 0    slot 1"]
    for space in range(rules.SPACES):
        here = []
        if space == rules.HOME:
            here.append("home")
        if space == state.giant:
            here.append("GIGANTOSAURUS")
        for seat in range(state.players):
            if state.spaces[seat] == space:
                here.append(f"player_{seat} (riding)" if state.rider == seat else f"player_{seat}")
        first, second = (_token_text(token_at(state, space, slot)) for slot in range(rules.SLOTS))
        lines.append(f"{space:>5}  {first:<10}{second:<10}{', '.join(here)}".rstrip())
    return lines


def describe(state: State) -> str:
    lines = [f"Turn {turn_number(state)}: {headline(state)}", *ring_lines(state)]
    for seat in range(state.players):
        lines.append(
            f"player_{seat} has {state.points[seat]} of {state.book_size}, and collects 'item {seat}'"
        )
    return "\n".join(lines)
