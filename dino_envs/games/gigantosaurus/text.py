"""Gigantosaurus in words. It shows only what every player can see."""

from typing import NamedTuple

from dino_envs.engine.contract import RUNNING, TRUNCATED, State
from dino_envs.games.gigantosaurus import rules


class Token(NamedTuple):
    face_up: bool
    known: bool  # face up, or hidden and in every player's observation
    bully: bool = False
    owner: int | None = None


def token_at(state: State, space: int, slot: int) -> Token | None:
    bit = 1 << (rules.SLOTS * space + slot)
    if not (state.face_up | state.face_down) & bit:
        return None
    face_up = bool(state.face_up & bit)
    if not face_up and not all(state.recalled[: state.players] & bit):
        return Token(face_up=False, known=False)
    owners = [seat for seat in range(state.players) if rules.items_of(state, seat) & bit]
    return Token(face_up, True, bool(state.bullies & bit), owners[0] if owners else None)


def action_name(state: State, action: int) -> str:
    space = state.spaces[state.player]
    if action >= rules.FLIP:
        return f"{'hide' if action >= rules.HIDE else 'flip'} slot {action & 1}"
    return (
        "end turn",
        "roll",
        f"clockwise to space {rules.ahead(space, state.roll)}",
        f"anticlockwise to space {rules.ahead(space, -state.roll)}",
        "climb on",
        "climb off",
    )[action]


def turn_number(state: State) -> int:
    return int(min(state.turns + 1, state.max_turns))


def headline(state: State) -> str:
    if state.status == TRUNCATED:
        return "Out of turns: nobody wins"
    if state.status != RUNNING:
        return f"player_{int(state.winners).bit_length() - 1} wins"
    doing = {
        rules.RIDER_CHOOSES: "rides, and may roll",
        rules.FOOTPRINTS: f"rolled {state.roll}",
        rules.HE_MOVED: "rolled Gigantosaurus",
        rules.HIDING: "is hiding items",
    }.get(int(state.phase), f"landed on space {state.spaces[state.player]}")
    return f"player_{state.player} {doing}"


def _token_text(token: Token | None) -> str:
    if token is None or not token.known:
        return "" if token is None else "?"
    name = "bully" if token.bully else "spare" if token.owner is None else f"item {token.owner}"
    return name if token.face_up else f"({name})"


def ring_lines(state: State) -> list[str]:
    lines = ["space  slot 0    slot 1"]
    for space in range(rules.SPACES):
        here = ["home"] * (space == rules.HOME) + ["GIGANTOSAURUS"] * int(space == state.giant)
        for seat in range(state.players):
            if state.spaces[seat] == space:
                here.append(f"player_{seat}{' (riding)' if state.rider == seat else ''}")
        first, second = (_token_text(token_at(state, space, slot)) for slot in range(rules.SLOTS))
        lines.append(f"{space:>5}  {first:<10}{second:<10}{', '.join(here)}".rstrip())
    return lines


def describe(state: State) -> str:
    lines = [f"Turn {turn_number(state)}: {headline(state)}", *ring_lines(state)]
    lines += [
        f"player_{seat} has {state.points[seat]} of {state.book_size}, and collects 'item {seat}'"
        for seat in range(state.players)
    ]
    return "\n".join(lines)
