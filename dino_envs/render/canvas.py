"""Smooth shapes and text on a picture, for the games' drawing routines. It needs no display."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

Point = tuple[float, float]
Box = tuple[float, float, float, float]  # left, top, right, bottom

PAPER, CARD, LINE, INK, FAINT, GOLD = "#fbf9f3", "#f0ebdd", "#d8d0ba", "#26322d", "#6b766f", "#e9b21c"
_OVERSAMPLING = 2  # everything is drawn this much larger and then shrunk, which smooths its edges


@functools.cache
def _font(size: float) -> Any:
    return ImageFont.load_default(size * _OVERSAMPLING)


def rounded(points: Sequence[Point]) -> list[Point]:
    """A closed outline with its corners cut smooth. A point given twice stays sharp."""
    outline = np.array(points, float)
    for _ in range(3):  # Chaikin's method: keep only the middle half of each side
        following = np.roll(outline, -1, axis=0)
        near_start = 0.75 * outline + 0.25 * following
        near_end = 0.25 * outline + 0.75 * following
        outline = np.stack([near_start, near_end], axis=1).reshape(-1, 2)
    return [(x, y) for x, y in outline]


def mirrored(half: Sequence[Point]) -> list[Point]:
    """A whole outline from its right half."""
    return [*half, *((-x, y) for x, y in reversed(half))]


def star(points: int, inner: float) -> list[Point]:
    """A star with its `points` at radius 1, and the corners between them at radius `inner`."""
    outline = []
    for corner in range(2 * points):
        radius = inner if corner % 2 else 1.0
        angle = math.pi * corner / points
        outline.append((radius * math.sin(angle), -radius * math.cos(angle)))
    return outline


def oval(x: float, y: float, across: float, down: float) -> list[Point]:
    """An ellipse around (x, y), with the radii `across` and `down`."""
    return [(x + across * math.cos(turn), y + down * math.sin(turn)) for turn in np.linspace(0, math.tau, 32)]


class Canvas:
    """A picture on which a game draws smooth shapes and text. It needs the `render` extra, but no display.

    A point is `(x, y)` in pixels from the top left corner. A box is `(left, top, right, bottom)`. A colour is
    a string such as `"#rrggbb"`.

    Args:
        width: The picture's width in pixels.
        height: The picture's height in pixels.

    Attributes:
        targets: A dict from an action to the box in which a click plays that action. The game fills it in.
        panel: The x at which a side panel begins, if the game sets it. On a narrow screen, a replay moves the
            panel below the board.
    """

    def __init__(self, width: int, height: int) -> None:
        self._image = Image.new("RGB", (width * _OVERSAMPLING, height * _OVERSAMPLING), PAPER)
        self._pen = ImageDraw.Draw(self._image)
        self.targets: dict[int, Box] = {}  # where a click plays an action
        self.panel: int | None = None

    @staticmethod
    def _oversampled(*numbers: float) -> list[float]:
        return [number * _OVERSAMPLING for number in numbers]

    def box(
        self, box: Box, fill: str | None, outline: str | None = None, width: float = 2, radius: float = 8
    ) -> None:
        """Draw a rectangle with rounded corners.

        Args:
            box: The rectangle, as `(left, top, right, bottom)`.
            fill: The colour of the inside, or `None` to leave it unfilled.
            outline: The colour of the border, if any.
            width: The border's width in pixels.
            radius: The corners' radius in pixels.
        """
        self._pen.rounded_rectangle(
            self._oversampled(*box), radius * _OVERSAMPLING, fill, outline, round(width * _OVERSAMPLING)
        )

    def disc(
        self, centre: Point, radius: float, fill: str | None, outline: str | None = None, width: float = 2
    ) -> None:
        """Draw a circle.

        Args:
            centre: The circle's centre.
            radius: The circle's radius in pixels.
            fill: The colour of the inside, or `None` to leave it unfilled.
            outline: The colour of the border, if any.
            width: The border's width in pixels.
        """
        x, y = centre
        self._pen.ellipse(
            self._oversampled(x - radius, y - radius, x + radius, y + radius),
            fill,
            outline,
            round(width * _OVERSAMPLING),
        )

    def line(self, start: Point, end: Point, colour: str, width: float) -> None:
        """Draw a straight line with rounded ends.

        Args:
            start: The point where the line starts.
            end: The point where the line ends.
            colour: The line's colour.
            width: The line's width in pixels.
        """
        self._pen.line(self._oversampled(*start, *end), colour, round(width * _OVERSAMPLING))
        for point in (start, end):
            self.disc(point, width / 2, colour)

    def figure(self, parts: Sequence[tuple[Sequence[Point], str]], centre: Point, size: float) -> None:
        """Draw a figure that is made of filled polygons.

        Args:
            parts: Pairs of an outline and its colour. An outline is a list of points, with coordinates from
                -1 to 1.
            centre: The point of the picture at which the outlines' `(0, 0)` is placed.
            size: The number of pixels that a coordinate of 1 stands for.
        """
        for outline, colour in parts:
            coordinates = []
            for x, y in outline:
                coordinates += [centre[0] + x * size, centre[1] + y * size]
            self._pen.polygon(self._oversampled(*coordinates), colour)

    def text(self, at: Point, words: str, size: float = 16, colour: str = INK, anchor: str = "lm") -> None:
        """Write text.

        Args:
            at: The point at which the text is anchored.
            words: The text.
            size: The font size in pixels.
            colour: The text's colour.
            anchor: A Pillow text anchor. The default, `"lm"`, puts the middle of the text's left edge at
                `at`.
        """
        x, y = self._oversampled(*at)
        self._pen.text((x, y), words, colour, _font(size), anchor)

    def paste(self, pixels: np.ndarray) -> None:
        """Copy a finished picture into the top left corner.

        Args:
            pixels: The picture to copy, uint8 `(height, width, 3)`.
        """
        picture = Image.fromarray(pixels)
        size = picture.width * _OVERSAMPLING, picture.height * _OVERSAMPLING
        self._image.paste(picture.resize(size, Image.Resampling.NEAREST))

    def pixels(self) -> np.ndarray:
        """Return the picture as a uint8 array of shape `(height, width, 3)`."""
        return np.array(self._image.reduce(_OVERSAMPLING))
