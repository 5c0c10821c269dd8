"""`Scene`: any window of an image of any size, in the grey levels that the model takes."""

import math
from collections import OrderedDict
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from wdc_sparsercnn.imagery.resample import grey_of
from wdc_sparsercnn.structures.windows import Window

if TYPE_CHECKING:
    from wdc_sparsercnn.geo.georeference import Georeference, RadarGeometry

OVERVIEW_SIDE = 2000
COARSEST_PIXEL_M = 55  # that shows most ships, and a canal: 50 m, on a map whose scale is not true
LARGEST_PICTURE_CHIP, LARGEST_LEVELLED_CHIP = 4096 * 4096, 2048 * 2048  # in pixels
BORDER_RUN = 32  # a pixel's grey level may depend on its run of this many in the row, and on the runs beside it

_SMALLEST_CHUNK = (32, 1024)
_CHEAP_BLOCK_PIXELS = 1 << 20


@dataclass(eq=False, kw_only=True)
class Scene:
    """An open image, as `open_scene` makes it. One thread at a time may read it.

    Attributes:
        notes: how it is read, as sentences.
        warnings: sentences that bear on trust in the result, which the user must see.
        polarisation: such as "VV", if the delivery says.
        others: the acquisition's other polarisations, on the same pixel grid. They close with this scene.
        is_levelled: whether its grey levels are ours, as opposed to a picture's own.
        time_at: when a row was acquired, in UTC.
        levels: from rows and columns to uint8 (rows, columns), or (rows, columns, 3) for a picture in colour.
        amplitudes: from rows and columns to float32 (rows, columns), with 0 for no data. A plain picture has none.
        sample_levels: gives `levels` at `sample_grid`, without reading the file again.
        block_shape: the rows and columns that the file stores together.
        focus: the part that its grey levels are fitted to, if that is not all of it.
    """

    path: Path | None
    width: int
    height: int
    notes: list[str]
    warnings: list[str] = field(default_factory=list)
    polarisation: str | None = None
    others: "list[Scene]" = field(default_factory=list, repr=False)
    is_levelled: bool
    time_at: Callable[[float], datetime | None]
    levels: Callable[[range, range], np.ndarray] = field(repr=False)
    amplitudes: Callable[[range, range], np.ndarray] | None = field(default=None, repr=False)
    sample_levels: Callable[[], np.ndarray] = field(repr=False)
    block_shape: tuple[int, int]
    focus: Window | None = None
    georeference: "Georeference | None" = None
    resources: ExitStack = field(default_factory=ExitStack, repr=False)

    def __post_init__(self) -> None:
        self._chunk_shape = chunk_shape(self.block_shape)
        self._chunks: OrderedDict[tuple[int, int], np.ndarray] = OrderedDict()
        self._capacity = 0

    @property
    def name(self) -> str:
        """What results and errors call it."""
        return str(self.path or "the array")

    @property
    def area(self) -> Window:
        """All of it."""
        return Window(0, 0, self.width, self.height)

    @property
    def is_chip(self) -> bool:
        """Whether it is an image such as models train on: not georeferenced, and small enough to be one tile."""
        largest = LARGEST_LEVELLED_CHIP if self.is_levelled else LARGEST_PICTURE_CHIP
        return self.georeference is None and self.width * self.height <= largest

    @property
    def pixel_size_m(self) -> float | None:
        """A pixel's side on the ground, if it is georeferenced."""
        return self.georeference.pixel_size_m if self.georeference else None

    @property
    def geometry(self) -> "RadarGeometry | None":
        """From x and y to the track's heading, the incidence and the ghosts' spacing there, if they are known."""
        return self.georeference.geometry if self.georeference else None

    @cached_property
    def picture(self) -> np.ndarray | None:
        """`read_all` of a chip. Any other scene has None."""
        return self.read_all() if self.is_chip else None

    @cached_property
    def overview(self) -> np.ndarray:
        """uint8 (rows, columns): all of it in grey, at `sample_grid`."""
        return grey_of(self.sample_levels())

    def read_all(self) -> np.ndarray:
        """uint8 (height, width), or (height, width, 3) for a picture in colour."""
        return self.levels(range(self.height), range(self.width))

    def read(self, x1: int, y1: int, x2: int, y2: int) -> np.ndarray:
        """A window in grey: uint8 (y2 - y1, x2 - x1), with 0 for no data and outside the scene."""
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
        rows, columns = self._around(x1, y1, x2, y2)
        is_thin_strips = self.block_shape[1] >= self.width and math.prod(self.block_shape) <= _CHEAP_BLOCK_PIXELS
        if not (is_thin_strips and rows and columns):
            return self.read(x1, y1, x2, y2)
        window = np.zeros((y2 - y1, x2 - x1), np.uint8)
        _paste(grey_of(self.levels(rows, columns)), window, rows.start - y1, columns.start - x1)
        return window

    def backscatter_db(self, x1: int, y1: int, x2: int, y2: int) -> np.ndarray | None:
        """A window's power in dB, unclipped, and calibrated where the product allows.

        Returns:
            float32 (y2 - y1, x2 - x1), with NaN for no data and outside the scene. A plain picture gives None.
        """
        if self.amplitudes is None:
            return None
        window = np.zeros((y2 - y1, x2 - x1), np.float32)
        rows, columns = self._around(x1, y1, x2, y2)
        if rows and columns:
            _paste(self.amplitudes(rows, columns), window, rows.start - y1, columns.start - x1)
        return 20 * np.log10(window, out=np.full_like(window, np.nan), where=window > 0)

    def close(self) -> None:
        """Close its files."""
        self._chunks.clear()
        for other in self.others:
            other.close()
        self.resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _around(self, x1: int, y1: int, x2: int, y2: int) -> tuple[range, range]:
        """The rows and columns of a window, with the runs beside it, within the scene."""
        left, right = max(x1 // BORDER_RUN - 1, 0) * BORDER_RUN, max(x2 // BORDER_RUN + 2, 0) * BORDER_RUN
        return range(self.height)[max(y1, 0) : max(y2, 0)], range(self.width)[left:right]

    def _chunk(self, top: int, left: int) -> np.ndarray:
        """Pixels are only ever computed on this fixed grid, so no window can change them."""
        if (top, left) not in self._chunks:
            rows, columns = self._chunk_shape
            self._chunks[top, left] = grey_of(
                self.levels(range(self.height)[top:][:rows], range(self.width)[left:][:columns])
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
    """The rows and columns to read at once: whole blocks, and enough of them to be worth a call."""
    rows, columns = (math.ceil(least / side) * side for side, least in zip(block_shape, _SMALLEST_CHUNK, strict=True))
    return rows, columns


def sample_grid(width: int, height: int) -> tuple[range, range]:
    """The rows and columns that the overview shows and the statistics come from."""
    step = math.ceil(max(width, height) / OVERVIEW_SIDE)
    return range(min(step, height) // 2, height, step), range(min(step, width) // 2, width, step)


def as_slice(indices: range) -> slice:
    """The slice that takes `indices`, as a view."""
    return slice(indices.start, indices.stop, indices.step)
