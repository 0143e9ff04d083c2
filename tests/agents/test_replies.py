"""Replies as language models write them: a move is read only where there is no doubt."""

import pytest

from dino_envs.agents.replies import read_move

CELLS = {0: "a1", 1: "b1", 16: "c3", 17: "d3", 32: "e5", 90: "a10"}
STEPS = {
    0: "end turn",
    2: "clockwise to space 5",
    3: "anticlockwise to space 1",
    4: "climb on",
    6: "flip slot 0",
}
LONG_THOUGHT = "Move: e5\nNo, that loses. " * 5000


def shortened(reply):
    return ascii(reply)[:60]


@pytest.mark.parametrize(
    "reply",
    [
        "C3",
        "I play c3.",
        "Let me think. I’ll play c3!",
        "My move is **c3**.",
        "e5 looks weak, and d3 is taken care of.\n\n**Move:** c3.",
        "I could play e5, but no. Final move: c3",
        "A worse move: e5\nMove: c3",
        "### Move:\r\n\r\n`c3`\r\n",
        "Move: c3\nIt blocks e5.\nMove: c3",
        "Ｍｏｖｅ：\u00a0“ｃ３”",
        "\ufeffMove: c\u200b3",
        "Answer: $\\boxed{\\text{c3}}$",
        "Move: c3<|im_end|>",
        "<think>Move: e5? No.</think> c3",
        "Move: e5\nOr not.</think>\nMove: c3",
        "<THINKING>Move: e5</THINKING><answer>c3</answer>",
        '<reasoning effort="high">Move: e5</reasoning><answer>Move: c3</answer>',
        "[THINK]Move: e5[/THINK]Move: c3",
        "<|channel|>analysis<|message|>Move: e5<|end|><|channel|>final<|message|>Move: c3<|return|>",
        f"<think>{LONG_THOUGHT}</think>c3",
    ],
    ids=shortened,
)
def test_a_declared_move_is_read(reply):
    assert read_move(reply, CELLS) == 16


@pytest.mark.parametrize(
    "reply",
    [
        "",
        # Rejected, or only weighed:
        "I play c3. I could also play e5, but that is weaker.",
        "I play c3, because if I play e5 the ceratops eat it.",
        "I choose c3 rather than play e5.",
        "I don’t play e5.",
        "Anything but e5",
        "Move: c3\nA worse move: e5",
        "Move: e5\nNo, wait.",
        "Move: not e5",
        "Move: ~~e5~~",
        "Move: e5?",
        "Move: e5…",
        # Cut off:
        "<think>Let me try.\nMove: e5",
        "<think>c3</think><think>Or else.\nMove: e5",
        "<think><reflection>Hm.</reflection>\nMove: e5",
        "<think>Move: e5</think>",
        "Move: e5\n</think>",
        "<inner_voice>Let me try.\nMove: e5",
        f"<think>{LONG_THOUGHT}\nMove: e5",
        "It is c3 or e5. Say they take the corner. I play e5",
        "Candidates:\n- Move: e5",
        "1.",
        # Several:
        "c3 or e5",
        "Move: c3, d3, e5",
        "Move: c3\nd3",
        "Move: c3\nMove: d3\nMove: e5",
        # Illegal or misspelt:
        "c3 is tempting. Move: g7",
        "Move: a11",
        "Move: a1 0",
        "Move: éc3",
        "Move: 17",
    ],
    ids=shortened,
)
def test_a_doubtful_reply_is_not_read(reply):
    assert read_move(reply, CELLS) is None


@pytest.mark.parametrize(
    ("reply", "action"),
    [
        ("I'll go counter-clockwise.", 3),
        ("Move: anti\u2011clockwise", 3),
        ("Move: anti–clockwise to space 1", 3),
        ("Onwards, I think. Move: clockwise", 2),
        ("Move: 2: clockwise to space 5", 2),
        ("Move: 2 (clockwise)", 2),
        ("Move: 4", 4),
        ("flip", 6),
        ("Move: ant-clockwise", None),
        ("Move: clockwise to space 1", None),
        ("Move: anticlockwise to space 15", None),
        ("Move: 3: clockwise", None),
        ("Move: flip slot 0, then end turn", None),
        ("flip slot 1", None),
        ("Move: climb off", None),
        ("Move: 5", None),
    ],
    ids=ascii,
)
def test_a_long_name_may_be_shortened_or_numbered_but_not_changed(reply, action):
    assert read_move(reply, STEPS) == action
