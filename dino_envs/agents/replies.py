"""Find the move in a language model's reply.

There is one rule: a reply must end by declaring one legal move, and declare no other. Asking again costs
little, and playing a move that the model only thought about spoils a result, so nothing is guessed.
"""

import re
import unicodedata
from collections.abc import Mapping

from dino_envs.agents.words import lists_numbers
from dino_envs.common.errors import UserError, brief

# Such as <think>, </reasoning>, [THINK] and ◁/think▷.
_REASONING_TAG = re.compile(
    r"[<\[◁](?P<closes>/?)[\w:]{0,20}?(?P<name>think|thought|reason|analysis|scratch|reflect)\w{0,20}"
    r"(?: \w+=[^<>\n]{0,80})?[>\]▷]"
)
_FINAL_CHANNEL = "<|channel|>final<|message|>"  # where some models end their reasoning
_END_OF_TEXT = re.compile(r"</s>|<eos>|<end_of_turn>|<\|(?:im_end|eot_id|endoftext|end|return)\|>")
_ANY_TAG = re.compile(r"<[/|]?[a-z][^<>\n]{0,80}>")

# Emphasis, quotes and brackets. A strike through a move is not among them, since it rejects the move.
_DECORATION = re.compile(r"""\\(?:boxed|textbf|text)\b|[\\*_`#$"'“”„‘’«»(){}\[\]]""")
# As in end_turn, end-turn and space_5, but not in c_3 or c3-d3.
_JOINED_WORDS = re.compile(r"(?<=[a-z]{2})(?:(?:\\?_|-)(?=[a-z])|\\?_(?=\d))")
_ANTICLOCKWISE = re.compile(r"\b(?:anti|counter)[- ]?clockwise")

_SENTENCE_START = r"(?:^|(?<=[.!?] ))"
_DECLARATION = re.compile(
    _SENTENCE_START + r"(?:(?:so,?|my|the|final|best|next|chosen) ){0,3}(?:move|answer) ?[:=]", re.MULTILINE
)
_IN_WORDS = re.compile(
    r"(?:i|ill|i will) (?:play|choose|pick|go with|go) (.+)|my (?:move|choice|answer) is (.+)"
)


def read_move(reply: str, moves: Mapping[int, str]) -> int | None:
    """Find the move that a language model's reply declares.

    The reply must end by declaring one legal move, as in `Move: c3`, and must declare no other. Reasoning
    inside tags such as `<think>` is ignored.

    Args:
        reply: The model's reply.
        moves: A dict from each legal action to its name, such as `info["moves"]` of a `TextEnv`.

    Returns:
        The action, or `None` if there is any doubt about which move was meant.
    """
    if not isinstance(reply, str):
        raise UserError(f"a reply should be text, not {brief(reply)}")
    if not isinstance(moves, Mapping) or not all(isinstance(name, str) for name in moves.values()):
        raise UserError(f"moves must be a dict of each legal action's name, not {brief(moves)}")
    answer = _without_reasoning(_plain_characters(reply))
    if answer is None:
        return None
    answer = _without_decoration(answer)
    spellings = _spellings(moves)
    _, *declarations = _DECLARATION.split(answer)
    if not declarations:
        return _move_in_words(answer, spellings)

    # An earlier declaration may be followed by reasons. The last must end the reply.
    declared = [text.strip().partition("\n")[0] for text in declarations[:-1]]
    declared.append(declarations[-1])
    actions = {spellings.get(_without_full_stop(text)) for text in declared}
    return actions.pop() if len(actions) == 1 else None


def _move_in_words(answer: str, spellings: Mapping[str, int]) -> int | None:
    """Find the move in a reply without "Move:": the move alone, or a last sentence like "I play c3"."""
    answer = _without_full_stop(answer)
    if answer in spellings:
        return spellings[answer]
    last_sentence = re.split(r"[.!?] |\n", answer)[-1]
    sentence = _IN_WORDS.fullmatch(last_sentence)
    if sentence is None:
        return None
    action = spellings.get(sentence[1] or sentence[2])
    earlier = answer.removesuffix(last_sentence)
    for spelling, other in spellings.items():
        is_other_move = other != action and not spelling.isdecimal()
        if is_other_move and re.search(rf"(?<!\w){re.escape(spelling)}(?!\w)", earlier):
            return None  # it may have been cut off while it weighed the two
    return action


def _plain_characters(text: str) -> str:
    """Return text in lower case, with plain wide letters and dashes, and without invisible marks."""
    characters = []
    for character in unicodedata.normalize("NFKC", text).lower():
        category = unicodedata.category(character)
        if category == "Pd" or character == "\N{MINUS SIGN}":
            characters.append("-")
        elif category != "Cf":
            characters.append(character)
    return "".join(characters)


def _without_reasoning(reply: str) -> str | None:
    """What follows the last tag that closes reasoning. None if reasoning may still be going on.

    A closing tag needs no opening one, which a chat template often puts in the prompt.
    """
    reply = reply.rpartition(_FINAL_CHANNEL)[2]
    still_open: set[str] = set()
    answer_start = 0
    for tag in _REASONING_TAG.finditer(reply):
        if tag["closes"]:
            still_open.discard(tag["name"])
            answer_start = tag.end()
        else:
            still_open.add(tag["name"])
    answer = _END_OF_TEXT.sub("", reply[answer_start:])
    answer = re.sub(r"<answer>(?:\s*move ?:)?", "\nmove:", answer).replace("</answer>", "")
    if still_open or _ANY_TAG.search(answer):  # a tag that we do not know may open reasoning too
        return None
    return answer


def _without_decoration(text: str) -> str:
    """Return text without its decoration, with single spaces, and without empty lines."""
    text = _JOINED_WORDS.sub(" ", text)  # also beforehand, since an underscore is decoration too
    lines = [
        " ".join(line.split()) for line in _JOINED_WORDS.sub(" ", _DECORATION.sub("", text)).splitlines()
    ]
    return _ANTICLOCKWISE.sub("anticlockwise", "\n".join(line for line in lines if line))


def _without_full_stop(text: str) -> str:
    """Strip a final full stop.

    A question mark or an ellipsis stays, and so spoils the move: either shows doubt.
    """
    text = text.strip()
    return text[:-1].rstrip() if text.endswith((".", "!", "。")) else text


def _spellings(moves: Mapping[int, str]) -> dict[str, int]:
    """Each way to write a move: its name, first words that no other shares, and any number that it shows."""
    is_numbered = lists_numbers(moves)
    by_name: dict[str, set[int]] = {}
    by_short_form: dict[str, set[int]] = {}
    for action, name in moves.items():
        name = _without_full_stop(_without_decoration(_plain_characters(name)))
        by_name.setdefault(name, set()).add(action)
        words = name.split()
        short_forms = [" ".join(words[:count]) for count in range(1, len(words) + 1)]
        if is_numbered:
            numbered = [f"{action}{mark} {form}" for form in short_forms for mark in ("", ":", ".", " -")]
            short_forms += [str(action), *numbered]
        for form in short_forms:
            by_short_form.setdefault(form, set()).add(action)
    spellings = by_short_form | by_name
    return {text: min(actions) for text, actions in spellings.items() if text and len(actions) == 1}
