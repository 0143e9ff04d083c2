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
_OVERSAMPLING = 2


@functools.cache
def _font(size: float) -> Any:
    return ImageFont.load_default(size * _OVERSAMPLING)


def rounded(points: Sequence[Point]) -> list[Point]:
    """A closed outline with its corners cut smooth. A point given twice stays sharp."""
    outline = np.array(points, float)
    for _ in range(3):
        following = np.roll(outline, -1, axis=0)
        outline = np.stack([0.75 * outline + 0.25 * following, 0.25 * outline + 0.75 * following], 1).reshape(
            -1, 2
        )
    return [(x, y) for x, y in outline]


def mirrored(half: Sequence[Point]) -> list[Point]:
    return [*half, *((-x, y) for x, y in reversed(half))]


def star(points: int, inner: float) -> list[Point]:
    radii = [(1.0, inner)[corner % 2] for corner in range(2 * points)]
    return [
        (r * math.sin(math.pi * i / points), -r * math.cos(math.pi * i / points)) for i, r in enumerate(radii)
    ]


def oval(x: float, y: float, across: float, down: float) -> list[Point]:
    return [(x + across * math.cos(turn), y + down * math.sin(turn)) for turn in np.linspace(0, math.tau, 32)]


class Canvas:
    """A picture of `width` by `height` pixels. Places are (x, y) from the top left, and colours "#rrggbb"."""

    def __init__(self, width: int, height: int) -> None:
        self._image = Image.new("RGB", (width * _OVERSAMPLING, height * _OVERSAMPLING), PAPER)
        self._pen = ImageDraw.Draw(self._image)
        self.targets: dict[int, Box] = {}  # where a click plays an action

    @staticmethod
    def _fine(*numbers: float) -> list[float]:
        return [number * _OVERSAMPLING for number in numbers]

    def box(
        self, box: Box, fill: str | None, outline: str | None = None, width: float = 2, radius: float = 8
    ) -> None:
        self._pen.rounded_rectangle(
            self._fine(*box), radius * _OVERSAMPLING, fill, outline, round(width * _OVERSAMPLING)
        )

    def disc(
        self, centre: Point, radius: float, fill: str | None, outline: str | None = None, width: float = 2
    ) -> None:
        x, y = centre
        self._pen.ellipse(
            self._fine(x - radius, y - radius, x + radius, y + radius),
            fill,
            outline,
            round(width * _OVERSAMPLING),
        )

    def line(self, start: Point, end: Point, colour: str, width: float) -> None:
        self._pen.line(self._fine(*start, *end), colour, round(width * _OVERSAMPLING))
        for point in (start, end):
            self.disc(point, width / 2, colour)

    def figure(self, parts: Sequence[tuple[Sequence[Point], str]], centre: Point, size: float) -> None:
        """Filled outlines whose coordinates run from -1 to 1."""
        for outline, colour in parts:
            corners = [number for x, y in outline for number in (centre[0] + x * size, centre[1] + y * size)]
            self._pen.polygon(self._fine(*corners), colour)

    def text(self, at: Point, words: str, size: float = 16, colour: str = INK, anchor: str = "lm") -> None:
        x, y = self._fine(*at)
        self._pen.text((x, y), words, colour, _font(size), anchor)

    def paste(self, pixels: np.ndarray) -> None:
        picture = Image.fromarray(pixels)
        self._image.paste(
            picture.resize(
                (picture.width * _OVERSAMPLING, picture.height * _OVERSAMPLING), Image.Resampling.NEAREST
            )
        )

    def pixels(self) -> np.ndarray:
        """The picture, uint8 (height, width, 3)."""
        return np.array(self._image.reduce(_OVERSAMPLING))
