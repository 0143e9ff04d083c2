"""Find the move in a language model's reply."""

import re
from collections.abc import Mapping

MAX_READ = 20_000  # characters, from the end
_THOUGHTS = re.compile(r"<think>.*?</think>", re.DOTALL)
_MARKER = re.compile(r"\b(?:move|answer)[*_ ]*[:=]")
_CUE = r"(?<!not )(?<!n't )(?<!never )\b(?:move|answer|play|place|choose|pick|choice|go with)\b"
_FILLER = r"(?:\W+(?:is|at|on|to|in|be|will|would|a|my|the|tile|cell))*\W+"


def _spellings(moves: Mapping[int, str]) -> dict[str, int]:
    """Each move's name, and any of its first words that begin no other."""
    begun: dict[str, set[int]] = {}
    for action, name in moves.items():
        words = name.lower().split()
        for count in range(1, len(words) + 1):
            begun.setdefault(" ".join(words[:count]), set()).add(action)
    spellings = {start: min(actions) for start, actions in begun.items() if len(actions) == 1}
    return spellings | {name.lower(): action for action, name in moves.items()}


def read_move(reply: str, moves: Mapping[int, str]) -> int | None:
    """The action that `reply` chooses, or None if it names none of `moves`, or leaves the choice open."""
    text = " ".join(_THOUGHTS.sub(" ", reply[-MAX_READ:].lower()).replace("\n", " ; ").split())
    text = re.sub(r"\b(?:anti|counter)[- ]?clockwise", "anticlockwise", text)
    spellings = _spellings(moves)
    # A shortened name must not go on as an illegal move would: "flip slot 1" is not "flip".
    whole = {name.lower() for name in moves.values()}
    patterns = (
        re.escape(each) + ("" if each in whole else r"(?! (?:slot|to space|on|off|\d)\b)")
        for each in sorted(spellings, key=len, reverse=True)
    )
    name = rf"(?<![a-z0-9])({'|'.join(patterns)})(?![a-z0-9])"
    *before, declared = _MARKER.split(text)
    if number := re.fullmatch(r"\W*(\d{1,6})\W*", declared):
        return int(number[1]) if int(number[1]) in moves else None
    if before:  # then nothing else counts, even if this is no legal move
        text = declared.strip(" ;*_").partition(" ; ")[0]
        if first := re.match(rf"[\W_]*(?:\d+\W+)?{name}", text):
            return spellings[first[1]]
    if cued := re.findall(_CUE + _FILLER + name, text):
        return spellings[cued[-1]]
    for pattern in (rf"\*\*{name}\*\*", name):
        if len(named := {spellings[each] for each in re.findall(pattern, text)}) == 1:
            return named.pop()
    return None
