"""Telling empty sea from what might be a ship, at a small share of the model's cost."""

import numpy as np
from PIL import Image

from wdc_sparsercnn.imagery.radiometry import SEA_GREY
from wdc_sparsercnn.structures.windows import Window

_CELL = 32
_CONTRAST = 2.0  # the shipped model needs over 2.5 to give a score of 0.3
_ALWAYS_BRIGHT = 200.0  # a white ship on a bright sea has little contrast left
_RIM, _GAP_SHARE, _SPECKLE_SHARE = 2, 0.9, 0.02
_DARKEST_SEA = 4
_CONTEXT = 64
_STEP = 128  # whole strides of the model at its scale, so that it sees a part as it would in the tile


def sea_grey(overview: np.ndarray) -> float:
    """A picture is not levelled, so its sea may be darker than `SEA_GREY`."""
    levels = overview[::4, ::4]
    return float(np.clip(np.percentile(levels[levels > 0], 25), _DARKEST_SEA, SEA_GREY)) if levels.any() else SEA_GREY


def bright_cells(pixels: np.ndarray, sea: float = SEA_GREY) -> np.ndarray:
    """For each cell of uint8 `pixels`, whether some 4 x 4 patch stands out from the darkest cell around."""
    image = Image.fromarray(pixels)
    # Pillow's reduce averages the part cells at the edges over the pixels that they have.
    cells = np.pad(np.asarray(image.reduce(_CELL)), 1, "edge")
    background = np.lib.stride_tricks.sliding_window_view(cells, (3, 3)).min((2, 3))
    halved, side = np.asarray(image.reduce(2)), _CELL // 2
    missing = np.multiply(background.shape, side) + 1 - halved.shape
    sums = np.pad(halved, [(0, count) for count in missing], "edge").astype(np.uint16)
    sums = sums[:-1] + sums[1:]
    sums = sums[:, :-1] + sums[:, 1:]
    peaks = sums.reshape(len(background), side, -1).max(1).reshape(*background.shape, side).max(2) / 4
    return peaks >= (_CONTRAST * background).clip(_CONTRAST * sea, _ALWAYS_BRIGHT)


def worth_searching(pixels: np.ndarray, tile: Window, sea: float = SEA_GREY) -> Window | None:
    """The part of a tile that holds all its bright cells, with room around them."""
    rows, columns = np.nonzero(bright_cells(pixels, sea))
    if not len(rows):
        return None
    first = (np.array([columns.min(), rows.min()]) * _CELL - _CONTEXT) // _STEP * _STEP
    last = -((np.array([columns.max(), rows.max()]) + 1) * _CELL + _CONTEXT) // _STEP * -_STEP
    corners = (np.array([first, last]) + tile[:2]).clip(tile[:2], tile[2:])
    return Window(*corners.ravel().tolist())


def is_gap(pixels: np.ndarray, box: np.ndarray, sea: float) -> bool:
    """Whether a box shows no data, or plain sea that stands out only against no data."""
    x1, y1, x2, y2 = (box.astype(int) + np.array([-_RIM, -_RIM, _RIM + 1, _RIM + 1])).clip(0)
    inside = pixels[y1:y2, x1:x2]
    with_data, bright = np.count_nonzero(inside), np.count_nonzero(inside >= _CONTRAST * sea)
    return bool(with_data < _GAP_SHARE * inside.size and bright <= _SPECKLE_SHARE * with_data)
