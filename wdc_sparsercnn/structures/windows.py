"""Cutting a scene into overlapping windows."""

import math
from typing import NamedTuple

import numpy as np


class Window(NamedTuple):
    """A rectangle of whole pixels, which ends before `x2` and `y2`."""

    x1: int
    y1: int
    x2: int
    y2: int

    @property
    def width(self) -> int:
        """In pixels."""
        return self.x2 - self.x1

    @property
    def height(self) -> int:
        """In pixels."""
        return self.y2 - self.y1

    def within(self, outer: "Window") -> tuple[slice, slice]:
        """Its rows and columns among the pixels of `outer`."""
        return slice(self.y1 - outer.y1, self.y2 - outer.y1), slice(self.x1 - outer.x1, self.x2 - outer.x1)


def _spans(start: int, stop: int, size: int, overlap: int) -> list[tuple[int, int]]:
    """The fewest spans of `size` that share `overlap` or more. The last one is moved back to end at `stop`."""
    size = min(size, stop - start)
    starts = range(start, stop - size, max(size - overlap, 1))
    return [(first, first + size) for first in (*starts, stop - size)]


def tile_rows(area: Window, width: int, height: int, overlap: int) -> list[list[Window]]:
    """Rows of tiles of `width` by `height` that cover `area`, and share `overlap` pixels or more."""
    columns = _spans(area.x1, area.x2, width, overlap)
    return [[Window(x1, y1, x2, y2) for x1, x2 in columns] for y1, y2 in _spans(area.y1, area.y2, height, overlap)]


def split(window: Window, overlap: int) -> list[Window]:
    """Four overlapping quarters, or two halves of a long window."""
    side = max(window.width, window.height)
    overlap = min(overlap, side // 4)
    side = math.ceil((side + overlap) / 2)
    return [part for row in tile_rows(window, side, side, overlap) for part in row]


def around(box: np.ndarray, margin: float, step: int, area: Window) -> Window:
    """A window in `area` that holds `box` (4,) and its `margin`. Sides are multiples of `step`, so few shapes arise."""
    low, high = np.array(area[:2]), np.array(area[2:])
    first, last = np.maximum(box[:2] - margin, low), np.minimum(box[2:] + margin, high)
    size = np.minimum(np.ceil((np.ceil(last) - np.floor(first)) / step) * step, high - low)
    corner = np.floor((np.floor(first) + np.ceil(last) - size) / 2).clip(low, high - size)
    return Window(*map(int, (*corner, *(corner + size))))
