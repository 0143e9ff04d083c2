"""What all the commands share, and `list`."""

import re

import pytest
from support import DOMINANCE, cli

import dino_envs
from dino_envs.cli import app, listing
from dino_envs.common.registry import AGENTS

COMMANDS = [command.name for command in app.registered_commands]


def test_the_version_and_the_list_of_commands():
    assert cli("--version").out == f"dino-envs {dino_envs.__version__}\n"
    listed = re.findall(r"^  ([a-z-]+) ", cli("--help").out.partition("Commands:")[2], re.MULTILINE)
    assert listed == COMMANDS and {"train", "play", "list"} <= set(listed)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_and_the_flags_for_imports(command):
    done = cli(command, "-h")
    assert done.code == 0 and "--import" in done.out and "--allow-imports" in done.out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("play dominanse-v0", "Did you mean 'dominance-v0'"),
        (f"play {DOMINANCE} --option size=4", "'size'"),
        (f"play {DOMINANCE} --seat 2", "--seat must be at most 1"),
        (f"play {DOMINANCE} --against random --against random --option players=4", "each of the 3 other"),
        (f"play {DOMINANCE} --position ...", "lacks turn="),
        ("replay missing.json", "cannot read missing.json"),
        ("list --import no_such_module", "no_such_module"),
    ],
)
def test_a_users_error_is_one_line_on_stderr_with_status_2(arguments, cause):
    done = cli(*arguments.split())
    assert (done.code, done.out) == (2, "")
    assert done.err.startswith("Error: ") and done.err.count("\n") == 1 and cause in done.err


def test_terminal_codes_in_an_argument_are_shown_and_not_sent():
    done = cli("replay", "\x1b[2J[bold]x.json")
    assert "\x1b" not in done.err and r"\x1b[2J[bold]x.json" in done.err


def test_ctrl_c_exits_with_status_130(monkeypatch):
    def interrupt(*arguments, **keywords):
        raise KeyboardInterrupt

    monkeypatch.setattr(listing, "print_table", interrupt)
    done = cli("list")
    assert (done.code, done.err) == (130, "Interrupted.\n")


def row(text, name):
    return next(line for line in text.splitlines() if line.split()[:1] == [name])


def test_the_listed_options_can_be_typed_back():
    from dino_envs.cli.arguments import game_options

    out = cli("list").out
    for env_id in ("dominance-v0", "gigantosaurus-v0"):
        assignments = row(out, env_id).split()[1:]
        assert game_options(assignments) == dino_envs.game(env_id).options
    for name in ("expert", "mlp", "ppo", "quickstart", "core-memory-v0"):
        assert len(row(out, name).split()) > 2, name


def test_a_part_that_fails_to_load_hides_no_other(monkeypatch):
    def load():
        raise dino_envs.UserError("its package is broken")

    monkeypatch.setattr(AGENTS, "_loaders", {"broken-v0": load, **AGENTS._loaders})
    done = cli("list")
    assert done.code == 0 and "Not usable: its package is broken" in row(done.out, "broken")
    assert "Not usable" not in row(done.out, "greedy")


def test_without_torch_the_list_names_the_extra(monkeypatch):
    monkeypatch.setattr(listing, "is_installed", lambda module: False)
    assert "Needs the train extra." in row(cli("list").out, "ppo")
