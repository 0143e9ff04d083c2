"""Many similar pictures as one small sheet of their distinct tiles."""

import base64
import io
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from PIL import Image

TILE = 16  # pixels a side
SHEET_COLUMNS = 128


def _tiles_of(picture: np.ndarray) -> np.ndarray:
    """Row after row, (tiles, TILE, TILE, 3). The picture's edges are repeated to fill the last ones."""
    height, width, _ = picture.shape
    padded = np.pad(picture, [(0, -height % TILE), (0, -width % TILE), (0, 0)], mode="edge")
    grid = padded.reshape(len(padded) // TILE, TILE, -1, TILE, 3)
    return grid.swapaxes(1, 2).reshape(-1, TILE, TILE, 3)


def _as_data_url(tiles: list[bytes]) -> str:
    rows = math.ceil(len(tiles) / SHEET_COLUMNS)
    filled = b"".join([*tiles, *tiles[:1] * (rows * SHEET_COLUMNS - len(tiles))])
    grid = np.frombuffer(filled, np.uint8).reshape(rows, SHEET_COLUMNS, TILE, TILE, 3)
    sheet = Image.fromarray(grid.swapaxes(1, 2).reshape(rows * TILE, SHEET_COLUMNS * TILE, 3))
    file = io.BytesIO()
    sheet.quantize(255, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(file, "PNG", optimize=True)
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def packed(pictures: Iterable[np.ndarray]) -> dict[str, Any]:
    """The sheet, and for each picture its size and its changes: pairs of a place and its new tile."""
    numbers: dict[bytes, int] = {}
    frames = []
    shown, size = np.zeros(0, int), (0, 0)
    for picture in pictures:
        tiles = np.array([numbers.setdefault(tile.tobytes(), len(numbers)) for tile in _tiles_of(picture)])
        places = np.flatnonzero(tiles != shown) if picture.shape[:2] == size else np.arange(len(tiles))
        shown, size = tiles, picture.shape[:2]
        frames.append({"size": size, "changes": np.stack([places, tiles[places]], axis=1).ravel().tolist()})
    return {"sheet": _as_data_url(list(numbers)), "tile": TILE, "columns": SHEET_COLUMNS, "frames": frames}
