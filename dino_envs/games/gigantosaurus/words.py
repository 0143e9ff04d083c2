"""Gigantosaurus's rules, and what happens in it, in words. They tell only what every player can see."""

import itertools

from dino_envs.engine.contract import RUNNING, State, Words
from dino_envs.games.gigantosaurus.rules import (
    ANTICLOCKWISE,
    CLIMB_OFF,
    CLIMB_ON,
    CLOCKWISE,
    FLIP,
    FOOTPRINTS,
    HE_MOVED,
    HIDE,
    HIS_FOOTPRINT,
    NOBODY,
    ROLL,
    SLOTS,
    SPACES,
    ahead,
    items_of,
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
    text = _RULES.format(die=die)
    if state.advanced:
        text += _ADVANCED.format("" if state.recall else " only until your next move, so remember it")
    return text


def view(state: State) -> str:
    lacking = (f"player_{seat} lacks {state.book_size - state.points[seat]}" for seat in range(state.players))
    bullies = int(state.bullies & state.face_down).bit_count()
    counts = f"Items: {', '.join(lacking)}. Bullies still face down: {bullies}."
    return "\n".join([headline(state), *ring_lines(state), counts])


def _named(token: Token) -> str:
    if not token.known:
        return "a token"
    if token.bully:
        return "a bully"
    if token.owner is None:
        return "a spare item"
    return f"an item of player_{token.owner}"


def _slot_news(was: Token, now: Token | None) -> str | None:
    """What has happened to the token in one slot, if anything."""
    if now is None:
        return f"{_named(was)} was chased off" if was.bully else f"{_named(was)} is gone"
    if now.face_up:
        return None if was.face_up else f"{_named(now)} was turned up"
    has_become_known = now.known and not was.known  # flipped and hidden again since
    if was.face_up or has_become_known:
        return f"{_named(now if now.known else was)} was hidden"
    return None


def _token_news(before: State, after: State) -> list[str]:
    news = []
    for space, slot in itertools.product(range(SPACES), range(SLOTS)):
        was = token_at(before, space, slot)
        happening = None if was is None else _slot_news(was, token_at(after, space, slot))
        if happening:
            news.append(f"On space {space}, slot {slot}, {happening}.")
    for seat in range(after.players):
        taken = after.points[seat] - before.points[seat]
        if taken:
            lacks = after.book_size - after.points[seat]
            news.append(f"player_{seat} took {taken} of their items, and lacks {lacks}.")
    return news


def changes(before: State, after: State) -> list[str]:
    news = []
    if before.giant != after.giant:
        news.append(f"Gigantosaurus went from space {before.giant} to {after.giant}.")
    for seat in range(after.players):
        if before.spaces[seat] != after.spaces[seat]:
            news.append(f"player_{seat} went from space {before.spaces[seat]} to {after.spaces[seat]}.")
    if before.rider != after.rider:
        news.append("Nobody rides him now." if after.rider == NOBODY else f"player_{after.rider} climbed on.")
    return news + _token_news(before, after)


def _takes(before: State, after: State) -> list[str]:
    mover = before.player
    taken, lacks = after.points[mover] - before.points[mover], after.book_size - after.points[mover]
    items = "an item" if taken == 1 else f"{taken} items"
    need = f"needs {lacks} more" if lacks else "has them all"
    return [f"player_{mover} takes {items}, and {need}."] if taken else []


def _in_the_legends_words(state: State, slot: int) -> str:
    """Name a token on the mover's space, which the move lets everybody see."""
    token = 1 << (SLOTS * int(state.spaces[state.player]) + slot)
    owners = [f"an item of player_{seat}" for seat in range(state.players) if items_of(state, seat) & token]
    return "a bully" if state.bullies & token else next(iter(owners), "nobody's item")


def _effects_of_the_move(before: State, action: int, after: State) -> list[str]:
    mover = before.player
    if action >= HIDE:
        return [f"{_in_the_legends_words(before, action - HIDE).capitalize()} is hidden again."]
    if action >= FLIP:
        token = _in_the_legends_words(before, action - FLIP)
        if token == "a bully":
            return [f"It is a bully, which sends player_{mover} home."]
        return [f"It is {token}.", *_takes(before, after)]
    if action in (CLOCKWISE, ANTICLOCKWISE, CLIMB_OFF):
        steps = {CLOCKWISE: before.roll, ANTICLOCKWISE: -before.roll}.get(action, 0)
        if before.face_up & before.bullies & tokens_at(ahead(before.spaces[mover], steps)):
            return [f"A bully there sends player_{mover} home."]
        return _takes(before, after)
    if action == CLIMB_ON and before.rider != NOBODY:
        return [f"player_{before.rider} is set down."]
    return []


def _effects_of_the_roll(before: State, after: State) -> list[str]:
    if after.phase == FOOTPRINTS:
        return [f"player_{after.player} rolls {after.roll}."]
    if after.phase != HE_MOVED:  # the rider has yet to choose whether to roll
        return []
    carrying = "" if after.rider == NOBODY else f", carrying player_{after.rider}"
    news = [f"player_{after.player} rolls Gigantosaurus, who goes to space {after.giant}{carrying}."]
    if chased := int(before.bullies & ~after.bullies).bit_count():
        news.append(f"He chases off {'the bully' if chased == 1 else 'both bullies'} there.")
    return news


def narrate(before: State, action: int, after: State) -> list[str]:
    """Tell the move and its effects, and only then the roll that follows it, with the effects of that."""
    news = [action_name(before, action), *_effects_of_the_move(before, action, after)]
    if after.status == RUNNING and (action == ROLL or after.turns != before.turns):
        news += _effects_of_the_roll(before, after)
    return news


WORDS = Words(rules, view, changes, narrate)
