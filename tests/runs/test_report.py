"""From a sweep to a paper's tables and figures, and onto the leaderboard."""

import contextlib
import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import DOMINANCE, GIGANTOSAURUS, ROOT, cli, row_of, tiny_config, train

import dino_envs
from dino_envs.runs.curves import curve_of, curves_csv
from dino_envs.runs.histories import History, history_of

GRID = {"network.width": {"thin": 4, "$wide$": 16}}
NO_CLOSING = {"evaluation.final_episodes": 0}
RACE = {"env": GIGANTOSAURUS, "options": {"max_turns": 20}, "evaluation.opponents": [], **NO_CLOSING}
EVALUATE = ["--track", "gigantosaurus-2p-v0", "--episodes", 2]

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # a report's, which these read off its result


@contextlib.contextmanager
def without_pictures():
    """Drawing them takes most of a tiny run's or report's time."""
    with pytest.MonkeyPatch.context() as patch:
        for module in ("runs.curves", "reports.ratings", "reports.cross_play"):
            patch.setattr(f"dino_envs.{module}.save_figure", lambda figure, paths: None)
        yield


def stop_seed_1_early(run, metrics):
    if run.config["seed"] == 1 and run.steps:
        run.stop()


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    often = {"evaluation.every": 500, **NO_CLOSING}
    with contextlib.chdir(folder), without_pictures():
        train("sweep", {"grid": GRID, "seeds": [0, 1], "keep_every": 250, "steps": 500, **NO_CLOSING})
        train("cut", {"seeds": [0, 1], "steps": 2000, **often}, callbacks=[stop_seed_1_early])
        train("tuned", {"start_from": "cut/seed-0", **often})
        train("staged", {"start_from": tiny_config(), **often})
        train("matches", {"options.match": True, **often})
        train("small", RACE | {"grid": {"ppo.entropy": {"low": 0.01}}, "seeds": [0, 1], "steps": 1})
    return folder


@pytest.fixture
def runs(trained):
    """Copies of them, in the working directory."""
    shutil.copytree(trained, ".", dirs_exist_ok=True)


@pytest.fixture
def quick(runs):
    with without_pictures():
        yield


def table(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def total_steps(run):
    return dino_envs.Policy.load(run).facts["total_steps"]


def test_a_sweep_becomes_a_report(runs):
    done = cli("report", "sweep", "--out", "paper", "--episodes", 8)
    assert done.code == 0, done.err
    seeds = {row["agent"]: row["seeds"] for row in table("paper/table.csv")}
    assert seeds == {"thin": "2", "$wide$": "2", "random": "1"}
    assert r"\$wide\$ (2 seeds) &" in Path("paper/table.tex").read_text()
    assert len(dino_envs.load_result("paper/standings.json").warnings) == 1  # of the few deals

    curves = [row for row in table("paper/curves.csv") if row["method"] == "thin"]
    assert curves[0]["steps"] == "0" and int(curves[-1]["steps"]) >= 500
    assert all(0 <= float(row["low"]) <= float(row["mean"]) <= float(row["high"]) <= 1 for row in curves)
    anchor, *rated = (row for row in table("paper/ratings.csv") if row["method"] != "$wide$")
    assert (anchor["method"], anchor["rating"]) == ("random", "1000.0") and len(rated) >= 3
    assert rated[-1]["steps"] == curves[-1]["steps"]
    for cost in ("steps", "cpu_minutes"):
        spent = [float(row[cost]) for row in rated]
        assert spent[0] == 0 < spent[-1] and spent == sorted(spent)
    for name in ("curves", "ratings"):
        assert Path(f"paper/{name}.pdf").read_bytes()[:4] == b"%PDF" and Path(f"paper/{name}.png").exists()


def test_a_report_has_each_methods_cross_play(quick):
    dino_envs.report(["sweep", "tuned"], "paper", episodes=8)
    rows = table("paper/cross_play.csv")
    assert {row["method"] for row in rows} == {"thin", "$wide$"}
    first, mirrored = (row for row in rows if row["method"] == "thin")
    assert (first["run"], first["opponent"]) == (mirrored["opponent"], mirrored["run"])
    assert float(first["score"]) + float(mirrored["score"]) == pytest.approx(1)
    assert float(first["score_low"]) < float(first["score"]) < float(first["score_high"])


def test_a_sweep_enters_a_tournament_by_its_points(runs):
    result = dino_envs.tournament(DOMINANCE, ["sweep"], 4, size=5)
    assert sorted((row.name, row.seeds) for row in result.standings) == [("$wide$", 2), ("thin", 2)]
    Path("sweep/sweep.json").unlink()  # as 0.1.0 left its sweeps
    assert sorted(dino_envs.tournament(DOMINANCE, ["sweep"], 4, size=5).names) == ["_wide_", "thin"]


def test_a_released_run_is_reported(quick):
    run = ROOT / "tests/data/format-1/run"
    result = dino_envs.report(run, "paper", opponents=["random"], episodes=2)
    assert run.name in result.names and "metrics.csv" not in str(result)


def test_an_unfinished_seed_is_named_and_does_not_shorten_the_curve(quick):
    with pytest.warns(UserWarning, match=r"seed-1 is unfinished: it stopped at step \d+ of 2,000"):
        result = dino_envs.report("cut", "paper", episodes=4)
    assert row_of(result, "cut").caveats == ["1 unfinished", "unequal lengths"]
    assert "cut (2 seeds, 1 unfinished, unequal lengths) &" in Path("paper/table.tex").read_text()
    first, *_, last = table("paper/curves.csv")
    assert first["seeds"] == "2" and first["low"]
    assert (last["seeds"], last["low"], int(last["steps"])) == ("1", "", total_steps("cut/seed-0"))
    alone = dino_envs.tournament(DOMINANCE, ["cut/seed-1", "cut/seed-0"], 2, size=5)
    assert "cut/seed-1 (unfinished)" in str(alone) and "cut/seed-0 (" not in str(alone)


def test_a_copied_seed_and_one_of_another_config_are_named(quick):
    shutil.copytree("tuned", "copy")
    methods = [
        dino_envs.Method("twice", ["tuned", "copy"]),
        dino_envs.Method("mixed", ["cut/seed-0", "staged"]),
    ]
    result = dino_envs.report(methods, "paper", episodes=4)
    assert row_of(result, "twice").caveats == ["only 1 distinct"]
    assert "unlike configs" in row_of(result, "mixed").caveats
    twice = [row for row in table("paper/curves.csv") if row["method"] == "twice"]
    assert {(row["seeds"], row["low"]) for row in twice} == {("1", "")}


def test_steps_include_those_that_a_run_started_from_in_every_file(quick):
    dino_envs.report(["tuned", "staged"], "paper", episodes=2)
    for run, start in {"tuned": total_steps("cut/seed-0"), "staged": 0}.items():
        curve = [int(row["steps"]) for row in table("paper/curves.csv") if row["method"] == run]
        rated = [int(row["steps"]) for row in table("paper/ratings.csv") if row["method"] == run]
        assert curve[0] == start and curve[-1] == rated[-1] == total_steps(run) >= 2000
        assert curve == sorted(set(curve))


def test_runs_of_different_games_get_panels_of_their_own(quick):
    result = dino_envs.report(["tuned", "matches"], "paper", episodes=2, options={"match": True})
    assert {(row["method"], row["metric"]) for row in table("paper/curves.csv")} == {
        ("tuned", "eval/random with match=false"),
        ("matches", "eval/random with match=true"),
    }
    assert "The curves of tuned are with match=false, and the table and the ratings with match=true" in str(
        result
    )


def test_a_curve_whose_game_changed_on_the_way_is_named(quick):
    dino_envs.train(
        "matches", resume=True, steps=2000, overrides={"evaluation.options.opening": 2}, quiet=True
    )
    (warning,) = history_of(Path("matches")).warnings
    assert "is of another game up to step" in warning


def test_variants_of_one_name_but_other_options_get_panels_of_their_own():
    rows = [{"steps": 0, "eval/x": 0.5, "eval/x on big": 0.5}]
    methods = {
        name: [History(rows, variants={"big": {"size": size}})] for name, size in (("a", 9), ("b", 12))
    }
    metrics = [row["metric"] for row in csv.DictReader(curves_csv(methods).splitlines())]
    assert metrics == ["eval/x", "eval/x", "eval/x on big with size=9", "eval/x on big with size=12"]


def test_curves_need_neither_the_checkpoint_nor_the_csv(runs):
    clean = history_of(Path("tuned"))
    Path("tuned/checkpoint.safetensors").unlink()
    Path("tuned/metrics.csv").write_text("steps;eval/random\n0;0,999\n")
    assert history_of(Path("tuned")) == clean and len(clean.rows) > 2 and not clean.warnings


def test_a_run_of_an_earlier_release_has_its_metrics_in_its_checkpoint_or_its_csv(runs):
    clean = history_of(Path("tuned"))
    for file in ("metrics.json", "checkpoint.safetensors"):
        Path("tuned", file).unlink()
        assert history_of(Path("tuned")) == clean
    Path("tuned/metrics.csv").write_text("steps;eval/random\n0;0,999\n")
    with pytest.raises(dino_envs.UserError, match="no longer as the run wrote it"):
        history_of(Path("tuned"))


def test_seeds_that_stop_a_few_steps_apart_end_in_one_point():
    ends = {1000: 0.2, 1020: 0.4, 500: 0.9}
    seeds = [[{"steps": 0, "eval/x": 0}, {"steps": end, "eval/x": score}] for end, score in ends.items()]
    curve = curve_of(seeds, "eval/x")
    assert curve.steps.tolist() == [0, 500, 1010] and curve.seeds.tolist() == [3, 3, 2]
    assert curve.mean[-1] == pytest.approx(0.3)


def test_a_band_stays_within_0_and_1_and_never_has_zero_width():
    def seeds(*scores, **known):
        return [
            History([{"steps": 0, "eval/x": score, "train/loss": seed}], **known)
            for seed, score in enumerate(scores)
        ]

    assert curve_of(seeds(0.02, 0.9), "eval/x").band.ravel().tolist() == [0, 1]
    low, high = curve_of(seeds(1, 1, 1, episodes=20, options={"players": 2}), "eval/x").band.ravel()
    assert 0.8 < low < 0.97 and high == 1
    assert np.isnan(curve_of(seeds(1, 1, 1), "eval/x").band).all()


def test_a_report_moves_an_earlier_one_aside(quick):
    assert cli("report", "tuned", "--out", "paper", "--episodes", 2).code == 0
    before = Path("paper/table.tex").read_text()
    assert "moved to" in cli("report", "staged", "--out", "paper", "--episodes", 2).err
    assert Path("paper/table.tex.old-1").read_text() == before != Path("paper/table.tex").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere", "--out", "paper"], "not a run's or a sweep's folder"),
        (["tuned", "matches", "--out", "paper"], "--option match=VALUE"),
        (["tuned", "small", "--out", "paper"], "report them apart"),
        (["tuned", "--out", "tuned"], "own folder"),
        (["tuned", "--out", "paper", "--anchor", "mcts:10"], "not among the opponents"),
    ],
)
def test_what_cannot_be_reported_is_refused_before_any_file(runs, arguments, cause):
    done = cli("report", *arguments)
    assert done.code == 2 and cause in done.err and not Path("paper").exists()


@pytest.mark.parametrize("seeds", [[0], [2]])
def test_a_second_sweep_never_mixes_with_the_first_on_a_track(quick, seeds):
    def results():
        return {file.name: file.read_bytes() for file in Path("results").glob("*/*.json")}

    train(
        "wide",
        RACE | {"grid": {"ppo.entropy": {"low": 0.01}}, "seeds": seeds, "steps": 1, "network.width": 8},
    )
    assert cli("evaluate", "small", *EVALUATE).code == cli("evaluate", "small", *EVALUATE).code == 0
    first = results()
    done = cli("evaluate", "wide", *EVALUATE)
    assert done.code == 2 and "--method NAME" in done.err and results() == first and len(first) == 2
    assert cli("evaluate", "wide", *EVALUATE, "--method", "wide").code == 0
    assert results().items() > first.items()


def test_an_unfinished_seed_is_named_on_a_track_until_it_is_finished(quick):
    train("race", RACE | {"seeds": [0, 1], "steps": 1200}, callbacks=[stop_seed_1_early])
    done = cli("evaluate", "race", *EVALUATE)
    assert "race seed-1 is unfinished" in done.err and "race seed-1 (unfinished) scores" in done.out
    assert dino_envs.verify("results/gigantosaurus-2p-v0/race-seed-1.json")["caveats"] == ["unfinished"]
    cli("leaderboard", "--no-references")
    assert "| race (2 seeds, 1 unfinished, unequal lengths" in Path("leaderboard/leaderboard.md").read_text()

    dino_envs.train("race", resume=True, quiet=True)
    assert cli("evaluate", "race", *EVALUATE).code == 0
    cli("leaderboard", "--no-references")
    assert "unfinished" not in Path("leaderboard/leaderboard.md").read_text()
