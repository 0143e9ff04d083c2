"""From a sweep to a paper's tables and figures, and onto the leaderboard."""

import csv
from pathlib import Path

import pytest
from support import DOMINANCE, ROOT, cli, train

import dino_envs
from dino_envs.runs.curves import curve_of

GRID = {"network.width": {"thin": 4, "$wide$": 16}}


def table(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def test_a_sweep_becomes_a_report_and_enters_a_tournament_by_its_points():
    train(
        "sweep",
        {"grid": GRID, "seeds": [0, 1], "keep_every": 250, "steps": 500, "evaluation.final_episodes": 0},
    )
    done = cli("report", "sweep", "--out", "paper", "--episodes", 8)
    assert done.code == 0, done.err
    assert {(row["agent"], row["seeds"]) for row in table("paper/table.csv")} == {
        ("thin", "2"),
        ("$wide$", "2"),
        ("random", "1"),
    }
    assert r"\$wide\$ (2 seeds) &" in Path("paper/table.tex").read_text()
    curves = [row for row in table("paper/curves.csv") if row["method"] == "thin"]
    assert curves[0]["steps"] == "0" and int(curves[-1]["steps"]) >= 500
    assert all(0 <= float(row["low"]) <= float(row["mean"]) <= float(row["high"]) <= 1 for row in curves)
    anchor, *rated = (row for row in table("paper/ratings.csv") if row["method"] != "$wide$")
    assert (anchor["method"], anchor["rating"]) == ("random", "1000.0") and len(rated) >= 3
    for cost in ("steps", "cpu_minutes"):
        spent = [float(row[cost]) for row in rated]
        assert spent[0] == 0 < spent[-1] and spent == sorted(spent)
    for name in ("curves", "ratings"):
        assert Path(f"paper/{name}.pdf").read_bytes()[:4] == b"%PDF" and Path(f"paper/{name}.png").exists()

    result = dino_envs.tournament(DOMINANCE, ["sweep"], 4, size=5)
    assert sorted((row.name, row.seeds) for row in result.standings) == [("$wide$", 2), ("thin", 2)]
    Path("sweep/sweep.json").unlink()  # as 0.1.0 left its sweeps
    assert sorted(dino_envs.tournament(DOMINANCE, ["sweep"], 4, size=5).names) == ["_wide_", "thin"]


def test_a_band_over_few_seeds_stays_within_0_and_1():
    runs = [[{"steps": 0, "eval/x": score}] for score in (0.02, 0.9)]
    assert curve_of(runs, "eval/x").band.ravel().tolist() == [0, 1]


def test_a_released_run_is_reported():
    run = next((ROOT / "tests/data/format-1").glob("*/policy.safetensors")).parent
    assert run.name in dino_envs.report(run, "paper", opponents=["random"], episodes=2).names


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere", "--out", "paper"], "not a run's or a sweep's folder"),
        (["a", "b", "--out", "paper"], "--option match=VALUE"),
        (["a", "--out", "a"], "own folder"),
        (["a", "--out", "paper", "--anchor", "mcts:10"], "not among the opponents"),
    ],
)
def test_what_cannot_be_reported_is_refused_before_any_file(arguments, cause):
    for name, match in (("a", False), ("b", True)):
        if name in arguments:
            train(name, {"options.match": match, "evaluation.opponents": []}, steps=1)
    done = cli("report", *arguments)
    assert done.code == 2 and cause in done.err and not Path("paper").exists()
