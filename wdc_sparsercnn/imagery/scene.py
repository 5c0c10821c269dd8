"""`Scene`: any window of a large image, in the grey levels that the model takes."""

import math
from collections import OrderedDict
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Self

import numpy as np

from wdc_sparsercnn.geo.georeference import Georeference

OVERVIEW_SIDE = 2000
BORDER_RUN = 32  # a pixel's grey level may depend on its run of this many in the row, and on the runs beside it

_SMALLEST_CHUNK = (32, 1024)
_CHEAP_BLOCK_PIXELS = 1 << 20


@dataclass(eq=False, kw_only=True)
class Scene:
    """Made by the functions of `opening`. One thread at a time may read it."""

    path: Path | None
    width: int
    height: int
    notes: list[str]  # how it is read, as sentences
    georeference: Georeference | None = None
    time_at: Callable[[float], datetime | None] = lambda row: None  # when a row was acquired, in UTC
    grey_levels: Callable[[range, range], np.ndarray] = field(repr=False)  # of rows and columns, uncached
    overview: np.ndarray = field(repr=False)  # all of it in grey levels, at `sample_grid`
    picture: np.ndarray | None = field(default=None, repr=False)  # of a chip, all of it as `read_image` gives it
    block_shape: tuple[int, int] = (1, 1)  # the rows and columns that the file stores together
    resources: ExitStack = field(default_factory=ExitStack, repr=False)

    def __post_init__(self) -> None:
        self._chunk_shape = chunk_shape(self.block_shape)
        self._chunks: OrderedDict[tuple[int, int], np.ndarray] = OrderedDict()
        self._capacity = 0

    @property
    def name(self) -> str:
        return self.path.name if self.path else "the array"

    def read(self, x1: int, y1: int, x2: int, y2: int) -> np.ndarray:
        """uint8 (y2 - y1, x2 - x1), with 0 for no data and outside the scene."""
        window = np.zeros((y2 - y1, x2 - x1), np.uint8)
        rows, columns = self._chunk_shape
        # Room for one row of such windows, so that a sweep decodes each block once however the windows overlap.
        self._capacity = max(self._capacity, ((y2 - y1) // rows + 3) * math.ceil(self.width / columns))
        for top in range(max(y1, 0) // rows * rows, min(y2, self.height), rows):
            for left in range(max(x1, 0) // columns * columns, min(x2, self.width), columns):
                _paste(self._chunk(top, left), window, top - y1, left - x1)
        return window

    def read_patch(self, x1: int, y1: int, x2: int, y2: int) -> np.ndarray:
        """`read` for a lone small window. In a file of thin strips, it converts only the columns near the window."""
        rows = range(self.height)[max(y1, 0) : max(y2, 0)]
        left, right = max(x1 // BORDER_RUN - 1, 0) * BORDER_RUN, max(x2 // BORDER_RUN + 2, 0) * BORDER_RUN
        columns = range(self.width)[left:right]
        is_thin_strips = self.block_shape[1] >= self.width and math.prod(self.block_shape) <= _CHEAP_BLOCK_PIXELS
        if not (is_thin_strips and rows and columns):
            return self.read(x1, y1, x2, y2)
        window = np.zeros((y2 - y1, x2 - x1), np.uint8)
        _paste(self.grey_levels(rows, columns), window, rows.start - y1, left - x1)
        return window

    def close(self) -> None:
        self._chunks.clear()
        self.resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _chunk(self, top: int, left: int) -> np.ndarray:
        """Pixels are only ever computed on this fixed grid, so no window can change them."""
        if (top, left) not in self._chunks:
            rows, columns = self._chunk_shape
            self._chunks[top, left] = self.grey_levels(
                range(self.height)[top:][:rows], range(self.width)[left:][:columns]
            )
            if len(self._chunks) > self._capacity:
                self._chunks.popitem(last=False)
        self._chunks.move_to_end((top, left))
        return self._chunks[top, left]


def _paste(pixels: np.ndarray, window: np.ndarray, top: int, left: int) -> None:
    """Copy what fits of `pixels`, with their corner at this place of the window."""
    source, target = pixels[max(-top, 0) :, max(-left, 0) :], window[max(top, 0) :, max(left, 0) :]
    rows, columns = map(min, source.shape, target.shape)
    target[:rows, :columns] = source[:rows, :columns]


def chunk_shape(block_shape: tuple[int, int]) -> tuple[int, int]:
    """Whole blocks, and enough of them to be worth a call."""
    rows, columns = (math.ceil(least / side) * side for side, least in zip(block_shape, _SMALLEST_CHUNK, strict=True))
    return rows, columns


def sample_grid(width: int, height: int) -> tuple[range, range]:
    """The rows and columns that the overview shows and the statistics come from."""
    step = math.ceil(max(width, height) / OVERVIEW_SIDE)
    return range(min(step, height) // 2, height, step), range(min(step, width) // 2, width, step)


def as_slice(indices: range) -> slice:
    return slice(indices.start, indices.stop, indices.step)
