"""Configs as people type them."""

from pathlib import Path

import pytest
from small_runs import slow
from support import TINY_CONFIG, cli, planned

import dino_envs
from dino_envs import UserError
from dino_envs.common.shipped import shipped_configs
from dino_envs.common.yaml_input import dump_yaml, parse_assignments, parse_yaml
from dino_envs.runs.config import parse_config
from dino_envs.runs.config_files import read_config
from dino_envs.runs.folder import RunFolder
from dino_envs.runs.stages import flatten


def load(text, encoding="utf-8"):
    Path("c.yaml").write_bytes(text.encode(encoding))
    return planned(read_config(Path("c.yaml"))).config


@pytest.mark.parametrize("steps", ["1e6", "1_000_000", "1000000", "1.0E+6", "01000000", "'1e6'", '"1000000"'])
def test_numbers_are_read_as_meant(steps):
    config = load(f"env: dominance-v0\nsteps: {steps}\nlearning_rate: 3e-4")
    assert (config["steps"], config["learning_rate"]) == (1_000_000, [0.0003])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_from_windows_are_read(encoding):
    assert load(TINY_CONFIG.replace("\n", "\r\n"), encoding) == load(TINY_CONFIG)


def test_names_take_any_case_and_flags_take_yes_and_no():
    config = load(
        "env: Dominance-V0\nalgorithm: PPO\nsymmetries: Yes\nppo: {opponents: [GREEDY, Self, mcts:10]}"
    )
    assert (config["env"], config["symmetries"], len(config["ppo"]["opponents"])) == ("dominance-v0", True, 3)


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stpes: 5", "unknown key 'stpes'. Did you mean 'steps'?"),
        ("ppo: {epoch: 3}", "unknown key 'ppo.epoch'. Did you mean 'epochs'?"),
        ("options: {plyers: 3}", "unknown key 'options.plyers'. Did you mean 'players'?"),
        ("variants: [{options: {players: 9}}]", "'variants.0.options.players'"),
        ("steps: 1\nsteps: 2", "duplicate key 'steps', on lines 2 and 3"),
        ("ppo:\n  gamma: 1\n  gamma: 1", "duplicate key 'ppo.gamma'"),
        ("steps: many", "'steps' should be a valid integer, not 'many'"),
        ("steps: 1,000", "'steps' should be a valid integer"),
        ("learning_rate: [0,001, 0]", "line 2: 0,001 would be read as two values"),
        ("ppo: {gamma: 0,99}", "0,99 would be read as two values"),
        ("evaluation: {episodes: 1,000}", "1,000 would be read as two values"),
        ("```", "Leave out the ``` lines"),
        ("steps: true", "'steps' should be a valid integer"),
        ("steps: 0", "'steps' should be greater than or equal to 1"),
        ("learning_rate: 1e999", "'learning_rate"),
        ("ppo: {gamma: 1.5}", "'ppo.gamma'"),
        ("ppo: {opponents: gredy}", "'ppo.opponents': unknown agent 'gredy'. Did you mean 'greedy'?"),
        ("ppo: {opponents: 'os:getcwd'}", "--allow-imports"),
        ("alphazero: {simulations: 4}", "no effect"),
        ("device: tpu", "'device'"),
        ("evaluation: {opponents: [c.yaml]}", "'evaluation.opponents'"),
        ("network: mlp\nvariants: [{options: {size: 5}}]", "one shape"),
        ("grid: {ppo.epoch: [1, 2]}", "unknown key 'ppo.epoch'"),
        ("steps: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("ppo:\n\tepochs: 1", "line 3: not valid YAML"),
        pytest.param(BOMB, "aliases", id="alias bomb"),
        ("loop: &a [*a]", "aliases"),
        pytest.param("deep: " + "[" * 5000, "nested", id="deep"),
        pytest.param("#" * 10**6, "too large", id="large"),
    ],
)
def test_a_bad_config_is_refused_before_any_work(text, message):
    Path("c.yaml").write_text(f"env: dominance-v0\n{text}\n")
    done = cli("train", "c.yaml")
    assert done.code == 2 and message in done.err and "c.yaml" in done.err
    assert not Path("runs").exists()


def test_an_unknown_config_suggests_a_shipped_one():
    assert "Did you mean 'quickstart'" in cli("train", "quikstart").err


FOR_ONE_GAME = [name for name, file in shipped_configs().items() if file.parent.name != "baselines"]


@pytest.mark.parametrize("name", [name if name == "quickstart" else slow(name) for name in FOR_ONE_GAME])
def test_shipped_configs_are_valid_and_survive_being_written_out(name):
    config = planned(read_config(shipped_configs()[name]), here=False).config
    assert planned(parse_yaml(dump_yaml(config), name), here=False).config == config


@pytest.mark.parametrize("name", FOR_ONE_GAME)
def test_every_stage_of_a_shipped_config_parses(name):
    drafts = flatten(read_config(shipped_configs()[name]), name, {}, RunFolder(Path("run")))
    assert len({parse_config(draft.data, draft.source).config.env for draft in drafts}) == 1


def test_games_are_stepped_on_the_cpu_unless_the_config_says_otherwise(monkeypatch):
    config = parse_yaml(TINY_CONFIG, "tiny")
    assert planned(config).setup.games_device == "cpu"
    assert planned(config | {"games_device": "CUDA"}, here=False).setup.games_device == "cuda"
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(UserError, match="'games_device': there is no CUDA device"):
        planned(config | {"games_device": "cuda"})


def test_assignments_are_read_as_yaml():
    typed = ["a=3e-4", "b = no", "c=[1, 2]", "die=1,1,2,2,0,0", "e=mcts:10"]
    assert parse_assignments(typed, "--set") == {
        "a": 3e-4,
        "b": "no",
        "c": [1, 2],
        "die": [1, 1, 2, 2, 0, 0],
        "e": "mcts:10",
    }


def test_a_decimal_comma_is_never_taken_for_a_list():
    assert parse_assignments(["seeds=0,1", "a=[0,1]", "b=[10,20]"], "--set")["b"] == [10, 20]
    with pytest.raises(UserError, match=r"0,1 is ambiguous. Write 0.1, or \[0,1\]"):
        parse_assignments(["ppo.entropy=0,1"], "--set")


def test_a_config_has_its_games_defaults_unless_it_is_of_an_earlier_format():
    new, old = (planned({"env": "dominance-v0"} | stated).config for stated in ({}, {"format": 2}))
    assert (new["options"], new["network"]["kind"], new["ppo"]["optimizer"]) == (
        {"opening": 3},
        "lines",
        "muon",
    )
    assert (old["options"], old["network"]["kind"], old["ppo"]["opponents"]) == ({}, "mlp", {"greedy": 1})
    assert planned(old).config == old and planned(new).config == new


@pytest.mark.slow
@pytest.mark.parametrize(("env_id", "score"), [("dominance-v0", 0.9), ("gigantosaurus-v0", 0.8)])
def test_a_config_with_only_a_game_learns(env_id, score):
    evaluation = {"opponents": [], "final_episodes": 0}
    run = dino_envs.train({"env": env_id, "evaluation": evaluation}, "run", steps=200_000, quiet=True)
    assert (
        dino_envs.tournament(env_id, {"run": run, "random": "random"}, 200)
        .payoffs(["run", "random"])
        .scores[0, 1]
        > score
    )


class Renamed(dino_envs.PPO):
    section = "renamed"

    class Settings(dino_envs.PPO.Settings):
        epochs: int = 7


def test_a_subclass_gets_the_games_defaults_where_it_has_none_of_its_own():
    config = {"env": "dominance-v0", "algorithm": f"{__name__}:Renamed"}
    settings = planned(config, allow_imports=True).settings
    assert (settings.epochs, settings.opponents) == (7, {"self": 4, "greedy": 1})
