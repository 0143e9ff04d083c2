"""Shapes land on the pixels that their coordinates name."""

import numpy as np
import pytest
from PIL import ImageColor

from dino_envs.render.canvas import PAPER, Canvas, mirrored, oval, rounded, star

RED = "#ff0000"
SQUARE = [(-1, -1), (1, -1), (1, 1), (-1, 1)]


def drawn_extent(canvas):
    """The left, top, right and bottom of all that is not paper."""
    rows, columns = np.nonzero((canvas.pixels() != ImageColor.getrgb(PAPER)).any(axis=2))
    return columns.min(), rows.min(), columns.max(), rows.max()


def test_a_new_canvas_is_paper_of_the_given_size():
    pixels = Canvas(30, 20).pixels()
    assert (pixels.shape, pixels.dtype) == ((20, 30, 3), np.uint8)
    assert (pixels == ImageColor.getrgb(PAPER)).all()


@pytest.mark.parametrize(
    ("draw", "extent"),
    [
        (lambda canvas: canvas.box((30, 10, 50, 30), RED), (30, 10, 50, 30)),
        (lambda canvas: canvas.disc((40, 20), 10, RED), (30, 10, 50, 30)),
        (lambda canvas: canvas.figure([(SQUARE, RED)], (40, 20), 10), (30, 10, 50, 30)),
        (lambda canvas: canvas.line((30, 20), (50, 20), RED, 6), (27, 17, 53, 23)),
    ],
)
def test_a_shape_covers_its_place_and_nothing_else(draw, extent):
    canvas = Canvas(80, 40)
    draw(canvas)
    assert drawn_extent(canvas) == pytest.approx(extent, abs=1)
    assert canvas.pixels()[20, 40].tolist() == [255, 0, 0]


def test_edges_are_smooth():
    canvas = Canvas(40, 40)
    canvas.disc((20, 20), 15, RED)
    assert len(np.unique(canvas.pixels()[:, :, 1])) > 2


@pytest.mark.parametrize(("anchor", "side"), [("lm", 0), ("rm", 2)])
def test_text_stands_at_its_anchor(anchor, side):
    canvas = Canvas(200, 40)
    canvas.text((100, 20), "Egg", anchor=anchor)
    assert drawn_extent(canvas)[side] == pytest.approx(100, abs=3)


def test_a_pasted_picture_keeps_every_pixel():
    picture = np.random.default_rng(0).integers(256, size=(10, 20, 3), dtype=np.uint8)
    canvas = Canvas(20, 15)
    canvas.paste(picture)
    assert np.array_equal(canvas.pixels()[:10], picture)


def test_outlines():
    assert mirrored([(0, -1), (1, 2)]) == [(0, -1), (1, 2), (-1, 2), (0, -1)]
    assert np.hypot(*np.transpose(star(3, 0.4))) == pytest.approx([1, 0.4] * 3)
    assert np.ptp(oval(5, 5, 2, 1), axis=0) == pytest.approx([4, 2], abs=0.02)
    assert (1, 1) not in rounded(SQUARE)
    assert (1, 1) in rounded([(-1, -1), (1, -1), (1, 1), (1, 1), (-1, 1)])
