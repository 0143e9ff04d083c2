"""Seeds and grids: their runs, and what is ranked with what."""

import csv
import json
from pathlib import Path

import pytest
from small_runs import SMALL, config_of, small_run, write_config
from support import cli

import dino_envs
from dino_envs.common.workers import Workers
from dino_envs.runs.folder import RunFolder
from dino_envs.runs.parallel import with_resources
from dino_envs.runs.plan import resolve

RANKED = {"opponents": "random", "episodes": 2, "final_episodes": 2}


def summary_of(sweep):
    return list(csv.DictReader(Path(sweep, "summary.csv").read_text().splitlines()))


def names_in(file):
    return {row.name for row in dino_envs.load_result(file).standings}


@pytest.mark.parametrize(
    "workers", [[], pytest.param(["--ray"], marks=pytest.mark.slow)], ids=["here", "ray"]
)
def test_seeds_and_a_grid_end_in_one_table_and_one_plot(workers):
    stage = write_config("stage.yaml")
    write_config("sweep.yaml", evaluation=RANKED, start_from=stage, seeds=[0, 1], grid={"ppo.epochs": [1, 2]})
    done = cli("train", "sweep.yaml", "--out", "sweep", *workers)
    assert done.code == 0 and "ppo.epochs=2 (2 seeds" in done.out
    assert len(summary_of("sweep")) == 3 and "game_options" not in summary_of("sweep")[0]
    assert Path("sweep/curves.png").read_bytes().startswith(b"\x89PNG")
    alone = small_run(overrides={"start_from": stage}, seed=1) / "policy.safetensors"
    assert Path("sweep/0-ppo.epochs=1/seed-1/policy.safetensors").read_bytes() == alone.read_bytes()


@pytest.mark.parametrize(("option", "values"), [("players", (2, 3)), ("size", (5, 6))])
def test_points_on_different_games_are_ranked_apart_and_labelled(option, values):
    grid = {f"options.{option}": dict(zip(("easy", "hard"), values))}
    done = cli("train", write_config("sweep.yaml", evaluation=RANKED, grid=grid), "--out", "sweep")
    assert done.code == 0
    for point, value, file in zip(("easy", "hard"), values, ("tournament.json", "tournament-2.json")):
        assert f"With the options {option}={value}:" in done.out
        assert names_in(f"sweep/{file}") == {point, "random"}
        assert json.loads(Path("sweep", file).read_text())["options"][option] == value
    labels = [row["game_options"] for row in summary_of("sweep")]
    assert labels == [f"{option}={values[0]}"] * 2 + [f"{option}={values[1]}"] * 2


@pytest.mark.parametrize(
    "changes",
    [
        {"grid": {"options.players": {"one": 2, "other": 3}}, "evaluation.options": {"players": 4}},
        {"grid": {"options.reward": {"one": "outcome", "other": "points"}}},
    ],
    ids=["evaluated alike", "only the reward differs"],
)
def test_points_that_are_evaluated_on_one_game_are_ranked_together(changes):
    sweep = small_run("sweep", {"evaluation": RANKED} | changes)
    assert names_in(sweep / "tournament.json") == {"one", "other", "random"}


def test_the_closing_tournament_has_the_opponents_of_every_point():
    grid = {"evaluation.opponents": {"one": [], "other": ["random"]}}
    sweep = small_run("sweep", config=SMALL | {"evaluation": RANKED, "grid": grid})
    assert names_in(sweep / "tournament.json") == {"one", "other", "random"}


@pytest.mark.parametrize(
    ("changes", "needs"),
    [
        ({"device": "cpu"}, (1, 0)),
        ({"threads": 2}, (2, None)),
        ({"device": "cuda:1"}, (1, 1)),
        ({"device": "cpu", "games_device": "cuda"}, (1, 1)),
        ({"device": "cpu", "start_from": [SMALL | {"device": "cuda", "threads": 3}]}, (3, 1)),
    ],
)
def test_a_run_asks_a_cluster_for_what_any_of_its_stages_needs(changes, needs):
    plan = resolve(SMALL | changes, "the config", RunFolder(Path("run")), {}, here=False)
    workers = with_resources(Workers(), [plan])
    assert (workers.cpus, workers.gpus) == needs


def test_methods_with_different_keys_share_a_grid():
    methods = {"A": {"ppo.epochs": 2}, "B": {"ppo": {"clip_range": 0.1}, "num_envs": 8}}
    sweep = dino_envs.train(write_config("sweep.yaml", grid={"method": methods}), "sweep", quiet=True)
    first, second = (config_of(sweep / name / "seed-0") for name in ("0-A", "1-B"))
    assert first["ppo"]["epochs"] == 2 != second["ppo"]["epochs"]
    assert (second["ppo"]["clip_range"], second["num_envs"]) == (0.1, 8) and first["ppo"]["clip_range"] != 0.1
    with pytest.raises(dino_envs.UserError, match="sets 'num_envs' twice"):
        dino_envs.train(write_config("twice.yaml", grid={"method": methods, "num_envs": [4]}), "twice")
