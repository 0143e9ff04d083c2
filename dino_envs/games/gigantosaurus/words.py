"""Gigantosaurus's rules, and what happens in it, in words. They tell only what every player can see."""

import itertools

from dino_envs.engine.contract import RUNNING, State, Words
from dino_envs.games.gigantosaurus.rules import (
    ANTICLOCKWISE,
    CLIMB_OFF,
    CLOCKWISE,
    FOOTPRINTS,
    HE_MOVED,
    HIS_FOOTPRINT,
    HOME,
    NOBODY,
    ROLL,
    SLOTS,
    SPACES,
    ahead,
    tokens_at,
)
from dino_envs.games.gigantosaurus.text import Token, action_name, headline, ring_lines, token_at

_RULES = """\
Gigantosaurus is a race round a ring of 16 spaces, numbered clockwise from home, which is 0. A space
has two slots for tokens, which start face down (?). "item 1" belongs to player_1, "spare" to
nobody, and a "bully" is a trap. Whoever first takes all their own items wins. The die shows {die},
where G is Gigantosaurus.
- The die is rolled for you. Only his rider chooses first, between "roll" and "end turn".
- On a number, walk exactly that far clockwise or anticlockwise and land, or stay with "end turn".
  His rider may instead "climb off" and land on his space. Anyone else on his space may "climb on".
- On G he goes 3 spaces clockwise with his rider, and face-up bullies where he stops leave the game.
  You cannot walk. His rider may "climb off", and you may "climb on" if he entered your space.
- If you land by a face-up bully, you go home and your turn ends. Otherwise you take your face-up
  items there, and may "flip" tokens one by one: you take your own item, another stays face up, and
  a bully sends you home. If you walked onto his space, you may also "climb on".
- Climbing on ends your turn, and sets down any earlier rider."""
_ADVANCED = """
- Unless you ride, you may end a turn by turning face-up items on your space face down again, with
  "hide". A hidden item must be flipped to be taken. It is shown in brackets{}."""


def rules(state: State) -> str:
    die = ", ".join("G" if face == HIS_FOOTPRINT else str(face) for face in state.die)
    how_long = "" if state.recall else " only until your next move, so remember it"
    return _RULES.format(die=die) + _ADVANCED.format(how_long) * bool(state.advanced)


def view(state: State) -> str:
    lacking = (f"player_{seat} lacks {state.book_size - state.points[seat]}" for seat in range(state.players))
    bullies = int(state.bullies & state.face_down).bit_count()
    counts = f"Items: {', '.join(lacking)}. Bullies still face down: {bullies}."
    return "\n".join([headline(state), *ring_lines(state), counts])


def _named(token: Token) -> str:
    if not token.known:
        return "a token"
    return (
        "a bully"
        if token.bully
        else "a spare item"
        if token.owner is None
        else f"an item of player_{token.owner}"
    )


def _token_news(before: State, after: State) -> list[str]:
    news = []
    for space, slot in itertools.product(range(SPACES), range(SLOTS)):
        was, now = token_at(before, space, slot), token_at(after, space, slot)
        where = f"On space {space}, slot {slot},"
        if was and not now:
            news.append(f"{where} {_named(was)} {'was chased off' if was.bully else 'is gone'}.")
        elif was and now and now.face_up and not was.face_up:
            news.append(f"{where} {_named(now)} was turned up.")
        elif was and now and not now.face_up and (was.face_up or now.known > was.known):
            news.append(f"{where} {_named(now if now.known else was)} was hidden.")
    for seat in range(after.players):
        if taken := after.points[seat] - before.points[seat]:
            lacks = after.book_size - after.points[seat]
            news.append(f"player_{seat} took {taken} of their items, and lacks {lacks}.")
    return news


def changes(before: State, after: State) -> list[str]:
    news = [f"Gigantosaurus went from space {before.giant} to {after.giant}."] * int(
        before.giant != after.giant
    )
    for seat in range(after.players):
        if before.spaces[seat] != after.spaces[seat]:
            news.append(f"player_{seat} went from space {before.spaces[seat]} to {after.spaces[seat]}.")
    if before.rider != after.rider:
        news.append("Nobody rides him now." if after.rider == NOBODY else f"player_{after.rider} climbed on.")
    return news + _token_news(before, after)


def narrate(before: State, action: int, after: State) -> list[str]:
    mover, news = before.player, [action_name(before, action), *_token_news(before, after)]
    steps = {CLOCKWISE: before.roll, ANTICLOCKWISE: -before.roll}.get(action, 0)
    space = ahead(before.spaces[mover], steps)
    has_landed = steps or action == CLIMB_OFF
    bullies = (before.bullies & before.face_up) * bool(
        has_landed
    ) | before.bullies & before.face_down & ~after.face_down
    if bullies & tokens_at(space) and after.spaces[mover] == HOME:
        news.append(f"The bully sends player_{mover} home.")
    if after.status == RUNNING and (action == ROLL or after.turns != before.turns):
        if after.phase == FOOTPRINTS:
            news.append(f"player_{after.player} rolls {after.roll}.")
        elif after.phase == HE_MOVED:
            news.append(f"player_{after.player} rolls Gigantosaurus, who goes to space {after.giant}.")
    return news


WORDS = Words(rules, view, changes, narrate)
