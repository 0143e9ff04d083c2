"""Evaluations on tracks, their verification, and the leaderboard."""

import base64
import dataclasses
import html
import json
import re
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
import sample_agents
from markdown_it import MarkdownIt
from support import ROOT, cli, row_of

import dino_envs
from dino_envs.common.registry import TRACKS
from dino_envs.leaderboard.claims import read_evaluation
from dino_envs.leaderboard.entries import PARTS, Entry, references
from dino_envs.leaderboard.ranking import build_leaderboard
from dino_envs.leaderboard.tracks import find_track

TRACK = "gigantosaurus-2p-v0"
NASTY = "<b>x</b>|[red]"


def evaluated(agent="random", out="results/a.json", track=TRACK, **arguments):
    dino_envs.evaluate(agent, track, episodes=12, out=out, **arguments)
    return Path(out)


def edit(path, change):
    data = json.loads(path.read_text())
    records = json.loads(zlib.decompress(base64.b64decode(data["records"])))
    change(data, records)
    data["records"] = base64.b64encode(zlib.compress(json.dumps(records).encode())).decode()
    path.write_text(json.dumps(data))


def _slow_unless(quick, names):
    return [name if name in quick else pytest.param(name, marks=pytest.mark.slow) for name in names]


@pytest.mark.parametrize(
    "track", _slow_unless([TRACK, "dominance-3p-v1"], filter(TRACKS.is_built_in, TRACKS))
)
def test_a_result_verifies_on_every_track(track):
    dino_envs.evaluate(sample_agents.First(), track, episodes=1, out="a.json")
    assert dino_envs.verify("a.json")["track"] == track


def _weaken_the_opponent(data, records):
    records["actions"][1][0] = 0 if records["actions"][1][0] else 2


def _swap_two_outcomes(data, records):
    # The scores stay as they are, so only a replay can tell.
    own = [shares[lineup.index(0)] for shares, lineup in zip(records["shares"][:12], records["lineups"])]
    for episode in (own.index(0), own.index(1)):
        records["shares"][episode].reverse()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data, records: data.update(score=1.0), "scores do not follow"),
        (lambda data, records: data["standings"][0].update(rating=3000), "standings do not follow"),
        (lambda data, records: data["fixed_ratings"].update({"expert-v0": 2000}), "fixed_ratings"),
        (lambda data, records: data.update(seed=1), "seed"),
        (lambda data, records: data["agents"][2].update(identity="os:getcwd"), "opponents"),
        (lambda data, records: records["deals"].reverse(), "episodes are not the track's"),
        (lambda data, records: records["actions"][0].pop(), "episode 0, the record ends"),
        (lambda data, records: records["actions"][0].append(0), "episode 0, step .* after the end"),
        (lambda data, records: records["actions"][2].insert(0, 9), "episode 2, step 1 is illegal"),
        (_weaken_the_opponent, "episode 1, step 1 is (not the move that greedy-v0 makes|illegal)"),
        (_swap_two_outcomes, "recorded outcome"),
        (lambda data, records: data.update(format=99), "Upgrade"),
    ],
)
def test_verification_catches_an_edited_file(change, message):
    path = evaluated("expert")
    edit(path, change)
    with pytest.raises(ValueError, match=message):
        dino_envs.verify(path)


def test_a_track_corrects_for_luck_as_a_tournament_does_and_verification_measures_it_again():
    track = find_track("core-memory-v0")
    result = dino_envs.evaluate("greedy", track.id, episodes=100, out="a.json")
    same = dino_envs.tournament(
        track.env, ["greedy", "expert"], 100, track.seed, correct_luck=True, **track.options
    )
    # The scripts break their ties otherwise there, so only some episodes are the same.
    luck = {episode.trace: episode.luck for episode in same.records}
    in_both = [episode for episode in result.records if episode.trace in luck]
    assert in_both and all(episode.luck == luck[episode.trace] for episode in in_both)
    row = row_of(result, "greedy")
    assert result.score == pytest.approx(row.score, abs=1e-6) and row.score != row.plain_score

    def forge(data, records):  # in both seatings of one deal, so that no figure changes
        for luck in records["luck"][:2]:
            luck[0], luck[1] = luck[0] + 0.01, luck[1] - 0.01

    assert dino_envs.verify("a.json")["episodes"] == 100
    edit(Path("a.json"), forge)
    with pytest.raises(dino_envs.UserError, match="the recorded luck is not"):
        dino_envs.verify("a.json")


def test_nothing_that_a_result_names_is_imported():
    Path("trap.py").write_text("raise SystemExit('imported')")
    path = evaluated()
    edit(path, lambda data, records: data["agents"][0].update(identity="trap:make"))
    assert cli("evaluate", "--verify", path).code == cli("leaderboard").code == 0
    assert "--episodes has no effect" in cli("evaluate", "--verify", path, "--episodes", 2).err
    assert "trap" not in sys.modules


def test_a_forfeit_makes_a_result_invalid():
    done = cli("evaluate", "sample_agents:Raises", "--track", TRACK, "--episodes", 4)
    assert done.code == 2 and "invalid" in done.err and "out of ideas" in done.out
    evaluated()
    assert "Left out" in cli("leaderboard").err
    assert "| sample" not in Path("leaderboard/leaderboard.md").read_text()


def test_a_damaged_file_is_named_and_nothing_is_written():
    evaluated()
    Path("results/cut.json").write_text(evaluated(out="results/cut.json").read_text()[:500])
    done = cli("leaderboard")
    assert done.code == 2 and "cut.json is damaged" in done.err
    assert not Path("leaderboard").exists()


def test_tracks_never_mix():
    evaluated(name="here")
    other = evaluated(name="there", track="gigantosaurus-3p-v0", out="results/b.json")
    cli("leaderboard")
    _, two, three = Path("leaderboard/leaderboard.md").read_text().split("\n## ")
    assert "| here" in two and "| there" not in two and "| there" in three
    edit(other, lambda data, records: data.update(track="gigantosaurus-3p-v1"))
    assert "unknown track" in cli("leaderboard").err


def test_seeds_of_a_method_are_one_row_and_a_repeated_name_is_refused():
    for seed in ("mcts:1", "mcts:2"):
        evaluated(seed, f"results/{seed[-1]}.json", method="shallow")
    cli("leaderboard")
    assert "| shallow (2 seeds, partial) |" in Path("leaderboard/leaderboard.md").read_text()
    evaluated(name="shallow")
    assert "repeats the name" in cli("leaderboard").err


def test_seeds_that_are_identical_or_played_unequal_episodes_are_named():
    for name, (agent, episodes) in {"a": ("expert", 12), "b": ("expert", 12), "c": ("random", 4)}.items():
        dino_envs.evaluate(
            agent, TRACK, name=name, method="mine", episodes=episodes, out=f"results/{name}.json"
        )
    assert cli("leaderboard", "--no-references").code == 0
    for page in ("leaderboard/leaderboard.md", "leaderboard/index.html"):
        text = Path(page).read_text()
        assert "count as one seed: a, b." in text and "unequal episodes a table: a 12; b 12; c 4." in text
    scores = [dino_envs.load_result(f"results/{name}.json").score for name in "ac"]
    row = (
        r"mine \(3 seeds, only 2 distinct, unequal episodes, partial\) \|[^|]+\| " + f"{np.mean(scores):.3f} "
    )
    assert re.search(row, Path("leaderboard/leaderboard.md").read_text())


@pytest.mark.parametrize("track", [TRACK, "dominance-3p-v1", "dominance-transfer-v0"])
@pytest.mark.parametrize("agent", ["expert", "greedy:epsilon=0.1"])
def test_an_entry_has_the_figures_of_its_own_result_whatever_else_is_entered(track, agent):
    dino_envs.evaluate(agent, track, name="mine", episodes=4, out="results/mine.json")
    own = row_of(dino_envs.load_result("results/mine.json"), "mine")
    dino_envs.evaluate(sample_agents.First(), track, episodes=4, out="results/weak.json")
    for with_references in (False, True):
        (board, *_) = build_leaderboard(["results"], with_references).boards
        rows = {row.name: row for row in board.rows}
        row = rows.get("mine") or rows["expert-v0"]
        figures = ("rating", "low", "high", "score", "score_low", "score_high")
        assert [row[key] for key in figures] == pytest.approx([own[key] for key in figures], abs=1e-6)
        assert {name: rows[name].rating for name in board.track.opponents} == board.track.ratings


def test_a_rating_is_the_one_at_which_the_expected_score_is_the_real_one():
    result = dino_envs.evaluate("greedy:epsilon=0.3", TRACK, name="mine", episodes=400)
    gaps = row_of(result, "mine").rating - np.array([1000, 1060])
    assert np.mean(1 / (1 + 10 ** (-gaps / 400))) == pytest.approx(result.score, abs=2e-3)
    assert (result.anchor, result.fixed_ratings) == ("greedy-v0", {"greedy-v0": 1000, "expert-v0": 1060})


def test_a_track_without_ratings_fixes_its_anchor_alone():
    own = dino_envs.Track("plain-v0", "gigantosaurus-v0", {}, ["random", "expert"], 8, 1, anchor="expert")
    dino_envs.register_track(own)
    result = dino_envs.evaluate("greedy", "plain", out="results/a.json")
    assert result.fixed_ratings == {"expert-v0": 1000} and dino_envs.verify("results/a.json")
    (board,) = build_leaderboard(["results"]).boards
    assert {row.name: row.rating for row in board.rows} == {
        "expert-v0": 1000,
        "greedy-v0": row_of(result, "greedy").rating,
    }
    dino_envs.register_track(dataclasses.replace(own, ratings={"random": 0}))
    with pytest.raises(dino_envs.UserError, match="those of its opponents, random-v0, expert-v0"):
        dino_envs.evaluate("greedy", "plain")


def test_every_entry_is_described():
    cli("evaluate", "random", "--track", TRACK, "--episodes", 2, "--name", "a", "--description", NASTY)
    evaluated(sample_agents.First(), name="b", out="results/b.json")
    (board,) = build_leaderboard(["results"], with_references=True).boards
    descriptions = {row.name: row.description for row in board.rows}
    assert descriptions["a"] == (NASTY, None) and "First" in descriptions["b"].text
    assert descriptions["ppo-raw"].config.stem == "gigantosaurus-ppo-raw"
    cli("leaderboard")
    rendered = MarkdownIt().render(Path("leaderboard/leaderboard.md").read_text())
    assert html.escape(NASTY) in rendered and html.escape(NASTY) in Path("leaderboard/index.html").read_text()

    for board in build_leaderboard([], with_references=True).boards:
        assert all(row.description.config for row in board.rows if row.budget.steps)


def test_random_moves_show_on_the_leaderboard_and_in_a_verification():
    mute = dino_envs.TextAgent(lambda prompt: "Good luck!", "gigantosaurus-v0", attempts=1)
    dino_envs.evaluate(mute, TRACK, episodes=2, out="results/mute.json")
    assert f"({mute.random_moves} random moves of" in cli("evaluate", "--verify", "results/mute.json").out
    cli("leaderboard")
    for page in ("leaderboard/leaderboard.md", "leaderboard/index.html"):
        assert f"{mute.random_moves} random moves" in Path(page).read_text()


def test_taking_the_name_of_one_of_our_entries_is_pointed_out():
    evaluated(name="ppo-quickstart")
    assert f"Left out our entry ppo-quickstart on {TRACK}" in cli("leaderboard").err


def test_a_name_stays_text_everywhere():
    done = cli("evaluate", "random", "--track", TRACK, "--episodes", 4, "--name", NASTY + "\x1b[2J")
    assert NASTY + r"\x1b[2J" in done.out and "\x1b" not in done.out
    cli("leaderboard")
    page = Path("leaderboard/index.html").read_text()
    rendered = MarkdownIt().enable("table").render(Path("leaderboard/leaderboard.md").read_text())
    for text in (page, rendered):
        assert html.escape(NASTY) in text and "<b>" not in text
    assert "http" not in page.replace("http-equiv", "") and "<script" not in page


def test_the_committed_leaderboard_follows_from_the_entries_that_ship():
    assert cli("leaderboard").code == 0
    for page in ("leaderboard/leaderboard.md", "leaderboard/index.html"):
        committed = (ROOT / page).read_text(encoding="utf-8")
        for link in re.findall(r"\]\((.*?)\)", committed):
            assert (ROOT / "leaderboard" / link).is_file()
        assert Path(page).read_text(encoding="utf-8") == re.sub(r"\[(`.*?`)\]\(.*?\)", r"\1", committed)
        assert "dominance-2p-v0" in committed and "dominance-10x10-v0" not in committed
    assert not re.search(r"&#?\w+;|\\", Path("leaderboard/leaderboard.md").read_text(encoding="utf-8"))


@pytest.mark.slow
def test_the_entries_that_ship_are_the_committed_results():
    shipped = {(entry.claims.track, entry.claims.agent): entry for entry in references()}
    for file in (ROOT / "results").glob("*/*.json"):
        entry = Entry.of(read_evaluation(file))
        twin = shipped.pop((entry.claims.track, entry.claims.agent))
        assert twin.claims == entry.claims and np.allclose(
            twin.shares, entry.shares, rtol=0, atol=0.5 / PARTS
        )
        assert (
            None not in twin.claims.budget.model_dump(exclude={"held_out", "training_simulations"}).values()
        )
    assert not shipped


@pytest.mark.slow
@pytest.mark.parametrize("track", ["dominance-2p-v0", "gigantosaurus-memory-v0", "core-unseen-dice-v0"])
def test_committed_results_still_verify(track):
    assert dino_envs.verify(ROOT / "results" / track / "greedy.json")["agent"] == "greedy"
