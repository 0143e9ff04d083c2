"""A result cannot be misread, and goes into a paper as it is."""

import csv
import html
import io
import re

import numpy as np
import pytest
import sample_agents
from markdown_it import MarkdownIt
from support import DOMINANCE, ROOT, cli, row_of

import dino_envs
from dino_envs.arena.display import with_interval
from dino_envs.arena.stats.intervals import episodes_to_settle
from dino_envs.common.tabular import as_markdown, markdown_text

ODD = "=a_b|<i>&$x$ 50% {\\} é中"


@pytest.fixture(scope="module")
def result():
    return dino_envs.tournament(DOMINANCE, {ODD: "random", "g": "greedy", "e": "expert"}, 20)


def test_the_labelled_forms_say_who_beat_whom(result):
    scores, rows, columns = result.payoffs([ODD, "e", "g"])
    assert rows == columns == [ODD, "e", "g"] and result.names == ["e", "g", ODD] == result.labels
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
    command = ["tournament", DOMINANCE, "random", "expert", "--episodes", 4, "--anchor"]
    assert re.search(r"random +1000 \(anchor\)", cli(*command, "random").out)
    assert "Did you mean 'expert'" in cli(*command, "exprt").err


def test_a_saved_result_loads_whole(result):
    result.save("result.json")
    loaded = dino_envs.load_result("result.json")
    assert str(loaded) == str(result) and loaded.compare("g", "e") == result.compare("g", "e")
    assert loaded.replay(7) == result.replay(7)


def test_a_tournament_of_release_0_2_opens_with_its_own_intervals():
    stored = dino_envs.load_result(ROOT / "tests/data/format-2/tournament.json")
    row = row_of(stored, "m")
    assert f"m (2 seeds) | {with_interval(row.rating, row.low, row.high)} |" in stored.table()
    assert len(stored.records) == stored.episodes == 8


@pytest.mark.parametrize(
    "text",
    ["Depth: two players", "mcts-v0:1000", "my_agent", "run@50000", "greedy #2", "R&D!", "any of [0, 4]"],
)
def test_harmless_text_is_not_escaped_in_markdown(text):
    assert markdown_text(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "[a](b)",
        "![a](b)",
        "[a][b]",
        "_a_",
        "__a__ b",
        "*a*",
        "`a`",
        "a\\|b",
        "&amp;",
        "&#58;",
        "<i>",
        "~~a~~",
        "# a",
    ],
)
def test_markup_stays_text_in_markdown(text):
    renderer = MarkdownIt().enable(["table", "strikethrough"])
    assert f"<td>{html.escape(text)}</td>" in renderer.render(as_markdown(["name"], [[text]]))
    assert f"<li>{html.escape(text)}</li>" in renderer.render(f"- {markdown_text(text)}")


def test_a_narrow_interval_is_not_rounded_to_none():
    assert with_interval(1, 0.99975, 1, 3) == "1.0000 [0.9998, 1.0000]"


def everywhere(result):
    """Each form in which a result shows its scores."""
    tables = [result.table(format) for format in ("markdown", "latex", "csv")]
    return [
        text.lower().replace("_", " ") for text in (str(result), repr(result), result._repr_html_(), *tables)
    ]


def test_forfeits_show_wherever_a_score_does(result):
    forfeited = dino_envs.tournament(DOMINANCE, [sample_agents.Raises(), "random"], 6)
    forfeited.save("forfeited.json")
    for shown in (forfeited, forfeited.anchored("random"), dino_envs.load_result("forfeited.json")):
        assert all("forfeits" in text for text in everywhere(shown))
    assert [row["forfeits"] for row in csv.DictReader(io.StringIO(forfeited.table("csv")))] == ["0", "6"]
    assert "out of ideas" in str(forfeited)
    for bare_numbers in (forfeited.payoffs, forfeited.pairs, lambda: forfeited.compare(*forfeited.names)):
        with pytest.warns(UserWarning, match="Raises forfeited 6 episodes"):
            bare_numbers()
    assert not any("forfeit" in text for text in everywhere(result))


def test_random_moves_show_wherever_a_score_does(capsys):
    mute = dino_envs.TextAgent(lambda prompt: "Good luck!", DOMINANCE, attempts=1)
    played = dino_envs.tournament(DOMINANCE, [mute, "greedy"], 2)
    assert all("random moves" in text for text in everywhere(played))
    assert f"{mute.random_moves} of {mute.random_moves} |" in played.table()
    arrays = dino_envs.export_games(DOMINANCE, [mute, "greedy"], 1)
    assert "played at random" in capsys.readouterr().err and "random_moves" in str(arrays["metadata"])


def test_a_result_says_which_game_it_is_of(result):
    assert "size=7" in str(result) and "opening=3" in result._repr_html_()


def test_identical_seeds_are_named_and_count_as_one():
    def rated(seeds):
        return dino_envs.tournament(DOMINANCE, [dino_envs.Method("mine", seeds), "greedy"], 10)

    by_name = rated(["expert", "expert-v0", "random"])
    assert all("only 2 distinct" in text for text in everywhere(by_name))
    assert "count as one seed: expert, expert-v0." in str(by_name)
    by_play = dino_envs.tournament(
        DOMINANCE,
        [dino_envs.Method("mine", [sample_agents.First(), sample_agents.First()]), "sample_agents:First"],
        10,
    )
    assert row_of(by_play, "mine").caveats == ["only 1 distinct"]
    assert "caveats" not in row_of(rated([sample_agents.First(), "expert", "random"]), "mine")


def test_labels_are_in_the_order_of_the_names_and_lineups_follow():
    agents = ["random", dino_envs.Method("best", ["expert", "expert:epsilon=0.01"]), "greedy:epsilon=0.3"]
    result = dino_envs.tournament(DOMINANCE, agents, 20, out="result.json")
    for each in (result, dino_envs.load_result("result.json")):
        assert each.labels == ["expert", "expert:epsilon=0.01", "greedy:epsilon=0.3", "random"]
        won = [record.shares[record.lineup.index(3)] for record in each["records"] if 3 in record.lineup]
        assert sum(won) <= 2 and len(won) == 60


def test_a_record_without_a_win_or_a_loss_prints_one_end():
    result = dino_envs.tournament(DOMINANCE, ["expert", "random"], 20)
    best, worst = result.standings
    assert f"above {best.low:.0f}" in str(result) and f"below {worst.high:.0f}" in result.table("latex")


def test_no_number_of_episodes_is_advised_where_the_seeds_differ_too_much():
    assert episodes_to_settle(28, -12, 68, 100) == 420
    assert episodes_to_settle(28, -12, 68, 100, seed_margin=15) == 860
    assert episodes_to_settle(28, -12, 68, 100, seed_margin=20) is None


def test_a_forfeit_shows_in_its_record_and_its_replay():
    class Broken:
        def act(self, observation, action_mask):
            raise KeyError("lost")

    dino_envs.tournament(DOMINANCE, [Broken(), "random"], 2, out="result.json")
    result = dino_envs.load_result("result.json")
    assert "KeyError" in result.records[1].forfeit_cause and "KeyError" in result.replay(1).page()
    assert (
        "(Broken) forfeits" in cli("replay", "result.json", "--terminal", "--episode", 1, typed="\n" * 9).out
    )
