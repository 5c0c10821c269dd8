"""The Haar transform and its inverse in Numba, each in one pass over memory."""

import math
from typing import Any

import numpy as np
from torch import Tensor

from wdc_sparsercnn.ops.cpu.launch import flat, inlined, share, threaded
from wdc_sparsercnn.ops.cpu.simd import lanes_of, load, store, zeros
from wdc_sparsercnn.ops.reference import haar_butterfly

_WIDEST_BLOCK = 32
_butterfly = inlined(haar_butterfly)


@threaded
def _transform(task: int, tasks: int, x: Any, low: Any, high: Any, residual: Any, layout: Any, lanes: Any) -> None:
    """Split `x` into the bands, or for the inverse fill `x` from them, adding `residual` unless it is empty."""
    batch, height, width, channels, block, inverse = layout
    half_height, half_width = (height + 1) // 2, (width + 1) // 2
    for row in range(*share(task, tasks, batch * half_height)):
        image, top = row // half_height, row % half_height * 2
        for column in range(half_width):
            has_right, has_below = 2 * column + 1 < width, top + 1 < height
            present = True, has_right, has_below, has_right and has_below
            for channel in range(0, channels, block):
                at = ((image * height + top) * width + 2 * column) * channels + channel
                places = at, at + channels, at + width * channels, at + (width + 1) * channels
                in_low = (row * half_width + column) * channels + channel
                in_high = (row * half_width + column) * 3 * channels + channel
                if inverse:
                    pixels = _butterfly(
                        load(low, in_low, lanes),
                        load(high, in_high, lanes),
                        load(high, in_high + channels, lanes),
                        load(high, in_high + 2 * channels, lanes),
                    )
                    for corner in range(4):
                        if present[corner]:
                            kept = load(residual, places[corner], lanes) if len(residual) else zeros(lanes)
                            store(x, places[corner], pixels[corner] + kept)
                else:
                    bands = _butterfly(
                        load(x, at, lanes),
                        load(x, places[1], lanes) if present[1] else zeros(lanes),
                        load(x, places[2], lanes) if present[2] else zeros(lanes),
                        load(x, places[3], lanes) if present[3] else zeros(lanes),
                    )
                    store(low, in_low, bands[0])
                    for band in range(3):
                        store(high, in_high + band * channels, bands[band + 1])


def _run(x: Tensor, low: Tensor, high: Tensor, residual: Tensor | None, inverse: bool) -> None:
    block = math.gcd(x.shape[-1], _WIDEST_BLOCK)
    kept = flat(x)[:0] if residual is None else flat(residual)
    _transform(flat(x), flat(low), flat(high), kept, np.array([*x.shape, block, inverse]), lanes_of(block))


def empty_bands(x: Tensor) -> tuple[Tensor, Tensor]:
    """Room for the result of `haar_dwt` on (N, H, W, C)."""
    batch, height, width, channels = x.shape
    size = batch, (height + 1) // 2, (width + 1) // 2
    return x.new_empty(*size, channels), x.new_empty(*size, 3 * channels)


def haar_dwt(x: Tensor) -> tuple[Tensor, Tensor]:
    """See `wdc_sparsercnn.ops.haar_dwt`."""
    low, high = empty_bands(x)
    _run(x, low, high, None, inverse=False)
    return low, high


def haar_idwt(low: Tensor, high: Tensor, height: int, width: int, residual: Tensor | None) -> Tensor:
    """See `wdc_sparsercnn.ops.haar_idwt`."""
    x = low.new_empty(len(low), height, width, low.shape[-1])
    _run(x, low, high, residual, inverse=True)
    return x
