"""Atomic writes and paths, with the traps of Windows acted out."""

from pathlib import Path

import pytest

from dino_envs import UserError
from dino_envs.common import files


def hold_open(monkeypatch, name, tries):
    """As on Windows, the file cannot be replaced while another program has it open."""
    replace, refusals = Path.replace, iter(range(tries))

    def replace_unless_open(draft, target):
        if Path(target).name == name and next(refusals, None) is not None:
            raise PermissionError(13, "Access is denied")
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", replace_unless_open)
    monkeypatch.setattr(files.time, "sleep", lambda seconds: None)


def contents():
    return {path.name: path.read_text() for path in Path().iterdir()}


def test_a_file_that_is_open_for_a_moment_is_replaced_once_it_is_free(monkeypatch):
    Path("a.csv").write_text("old")
    hold_open(monkeypatch, "a.csv", tries=5)
    files.write_file("a.csv", "new")
    assert contents() == {"a.csv": "new"}


def test_a_file_that_stays_open_loses_neither_its_old_content_nor_the_new(monkeypatch):
    Path("a.csv").write_text("old")
    hold_open(monkeypatch, "a.csv", tries=1000)
    with pytest.raises(UserError, match="another program has it open.*a.csv.new"):
        files.write_file("a.csv", "new")
    assert contents() == {"a.csv": "old", "a.csv.new": "new"}


def test_an_interrupted_write_leaves_the_old_file_and_no_draft():
    Path("a.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt), files.atomic_file("a.csv") as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert contents() == {"a.csv": "old"}


@pytest.fixture
def home(monkeypatch):
    folder = Path("Ann [lab]").absolute()
    folder.mkdir()
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(folder))
    for name in ("a1.json", "a2.json", "a[1].json"):
        (folder / name).write_text(name)
    return folder


def test_a_name_with_brackets_means_that_file(home):
    assert files.read_text("~/a[1].json", 100) == "a[1].json"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_reads_the_same_however_windows_saved_it(encoding):
    Path("a.txt").write_text("Zoë", encoding)
    assert files.read_text("a.txt", 100) == "Zoë"


def test_another_encoding_and_a_file_that_is_too_large_are_named():
    Path("a.txt").write_text("Zoë!", "cp1252")
    with pytest.raises(UserError, match="not UTF-8 text.*byte 2"):
        files.read_text("a.txt", 100)
    with pytest.raises(UserError, match="too large"):
        files.read_text("a.txt", 3)
