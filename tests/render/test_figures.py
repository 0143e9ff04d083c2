"""Figures are written whole, the same each time, and with users' text as text."""

from pathlib import Path

import pytest

from dino_envs import UserError
from dino_envs.render.figures import check_figure_path, new_figure, plain, save_figure


def titled(text):
    figure = new_figure(2, 1)
    figure.suptitle(text)
    return figure


def test_the_suffix_chooses_the_format():
    starts = {"a.png": b"\x89PNG", "a.PDF": b"%PDF", "a.svg": b"<?xml", "a": b"\x89PNG"}
    save_figure(titled("Eggs"), starts)
    for name, start in starts.items():
        assert Path(name).read_bytes().startswith(start), name


def test_a_pdf_has_no_date_and_no_type_3_fonts():
    save_figure(titled("Eggs"), ["a.pdf"])
    content = Path("a.pdf").read_bytes()
    assert b"/FontFile2" in content
    assert b"/Type3" not in content and b"/CreationDate" not in content


def test_a_name_that_is_bad_mathematics_is_drawn_as_text():
    name = r"$\nosuchsymbol$"
    with pytest.raises(ValueError, match="nosuchsymbol"):
        save_figure(titled(name), ["raw.png"])
    save_figure(titled(plain(name)), ["plain.png"])
    assert [path.name for path in Path().glob("*.png*")] == ["plain.png"]


@pytest.mark.parametrize(
    ("path", "cause"), [("a.txt", ".png, .pdf or .svg"), ("file/a.png", "not a writable")]
)
def test_a_bad_path_is_refused_before_anything_is_drawn(path, cause):
    Path("file").touch()
    with pytest.raises(UserError, match=cause):
        check_figure_path(path)
