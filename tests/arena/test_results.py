"""A result cannot be misread, and goes into a paper as it is."""

import csv
import io

import numpy as np
import pytest
from markdown_it import MarkdownIt
from support import DOMINANCE, cli

import dino_envs
from dino_envs.arena.ratings import estimate

ODD = "=a_b|<i>&$x$ 50% {\\} é中"


@pytest.fixture(scope="module")
def result():
    return dino_envs.tournament(DOMINANCE, {ODD: "random", "g": "greedy", "e": "expert"}, 20)


def test_the_labelled_forms_say_who_beat_whom(result):
    scores, rows, columns = result.payoffs([ODD, "e", "g"])
    assert rows == columns == [ODD, "e", "g"] and result.names == ["e", "g", ODD] != list(result.labels)
    assert (
        scores[1, 0] == 1 and scores[0, 1] == 0 and scores[1, 2] > 0.5 and np.allclose(scores + scores.T, 1)
    )
    assert {"agent": "g", "opponent": ODD, "score": 1.0} in result.pairs() and len(result.pairs()) == 6


def test_names_stay_text_in_every_table(result):
    assert ODD in str(result) and f"{result.standings[0].score_low:.3f}" in str(result)
    assert "<i>" not in result._repr_html_() and result._repr_html_().count("<tr>") == 4
    rendered = MarkdownIt("commonmark").enable("table").render(result.table("markdown"))
    assert "<td>=a_b|&lt;i&gt;&amp;$x$ 50% {\\} é中</td>" in rendered
    rows = list(csv.DictReader(io.StringIO(result.table("CSV"))))
    assert rows[2]["agent"] == f"'{ODD}" and float(rows[2]["rating"]) == result.standings[2].rating
    escaped = r"=a\_b\textbar{}\textless{}i\textgreater{}\&\$x\$ 50\% \{\textbackslash{}\} é{[}U+4E2D] & "
    assert escaped in result.table("latex") and r"95\% interval" in result.table("latex")
    with pytest.raises(dino_envs.UserError, match="Did you mean 'latex'"):
        result.table("tex")


def test_ratings_can_be_anchored_on_any_agent(result):
    anchored, gap = result.anchored("e", 0), result.compare("g", "e")
    assert [(row.rating, row.low, row.high) for row in anchored.standings[:2]] == [
        (0, 0, 0),
        (gap.difference, gap.low, gap.high),
    ]
    assert result.standings[1].rating == 1000
    assert (
        "1000 [1000, 1000]"
        in cli("tournament", DOMINANCE, "random", "expert", "--episodes", 4, "--anchor", "random").out
    )
    assert (
        "Did you mean 'expert'" in cli("tournament", DOMINANCE, "random", "expert", "--anchor", "exprt").err
    )


def test_a_saved_result_loads_whole(result):
    result.save("result.json")
    loaded = dino_envs.load_result("result.json")
    assert loaded.table("latex") == result.table("latex") and loaded.compare("g", "e") == result.compare(
        "g", "e"
    )
    assert loaded.replay(7) == result.replay(7)


def test_a_score_weighs_each_opponent_equally_however_many_seeds_it_has():
    """Agent 0 always beats 1, and always loses to each seed of the method 2, 3, 4."""
    lineups = np.array([[0, 1], *([seed, other] for seed in (2, 3, 4) for other in (0, 1))] * 2)
    scores = estimate(
        lineups, np.tile([1.0, 0.0], (14, 1)), np.arange(14) // 7, [[0], [1], [2, 3, 4]]
    ).scores[0]
    assert scores.tolist() == pytest.approx([0.5, 0, 1])
