"""Deformable aggregation in Numba. One vector holds a group's channels, and another its nine taps."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from wdc_sparsercnn.ops.cpu.launch import flat, inlined, share, threaded
from wdc_sparsercnn.ops.cpu.simd import (
    every,
    floor,
    four_sums,
    interleave,
    lanes_of,
    load,
    store,
    store_pixel_index,
    where_less,
    zeros,
)

_TAP_X = np.tile(np.array([-1, 0, 1], np.float32), 3)
_TAP_Y = np.repeat(np.array([-1, 0, 1], np.float32), 3)
_SLOT = 16  # scratch floats for one vector of nine taps


@inlined
def _tent(distance: Any) -> tuple[Any, Any]:
    """A pixel's share of a sample at that distance, and the share's slope from the right."""
    slope = where_less(distance, 0, where_less(distance, -1, 0, 1), where_less(distance, 1, -1, 0))
    return slope * (slope + distance), slope


@inlined
def _axis(position: Any, extent: int) -> tuple[Any, Any, Any, Any, Any]:
    """The first of two neighbouring pixels, then the share and slope of each.

    The pair is moved inside the map and pixels that are then too far get no share, so no read needs a check.
    """
    position = where_less(-2, position, where_less(position, extent, position, -2), -2)  # NaN lands outside
    first, last = floor(position), max(extent - 2, 0)
    first = where_less(first, 0, 0, where_less(first, last, first, last))
    share0, slope0 = _tent(position - first)
    share1, slope1 = _tent(position - first - (1 if extent > 1 else 4))  # 4: there is no second pixel
    return first, share0, slope0, share1, slope1


@inlined
def _locate(offset: Any, weight: Any, item: int, x: int, y: int, size: Any, pixels: Any, shares: Any) -> Any:
    """Write each tap's top-left pixel and four corner weights to the scratch arrays."""
    height, width = size
    pairs, scale = load(offset, item * 18, 18), load(weight, item * 9, 9)
    left, x0, dx0, x1, dx1 = _axis(load(_TAP_X, 0, 9) + x + every(pairs, 0, 2), width)
    top, y0, dy0, y1, dy1 = _axis(load(_TAP_Y, 0, 9) + y + every(pairs, 1, 2), height)
    store_pixel_index(pixels, 0, top, left, width)
    store(shares, 0, scale * y0 * x0)
    store(shares, _SLOT, scale * y0 * x1)
    store(shares, 2 * _SLOT, scale * y1 * x0)
    store(shares, 3 * _SLOT, scale * y1 * x1)
    return scale, x0, dx0, x1, dx1, y0, dy0, y1, dy1


@inlined
def _steps(height: int, width: int, pixel: int) -> tuple[int, int, int]:
    """Elements in a pixel, then to the neighbour on the right and below (0 where the map has none)."""
    return pixel, pixel if width > 1 else 0, pixel * width if height > 1 else 0


@threaded
def _forward(
    task: int, tasks: int, value: Any, offset: Any, weight: Any, out: Any, shape: Any, stride: int, lanes: Any
) -> None:
    batch, height, width, groups, channels = shape
    out_height, out_width = (height - 1) // stride + 1, (width - 1) // stride + 1
    pixel, right, down = _steps(height, width, groups * channels)
    pixels, shares = np.empty(_SLOT, np.int32), np.empty(4 * _SLOT, np.float32)
    for row in range(*share(task, tasks, batch * out_height)):
        image, y = row // out_height * height * width * pixel, row % out_height * stride
        for column in range(out_width):
            first = (row * out_width + column) * groups
            for group in range(groups):
                _locate(offset, weight, first + group, column * stride, y, (height, width), pixels, shares)
                upper, lower = zeros(lanes), zeros(lanes)  # two chains hide the latency of each
                for tap in range(9):
                    at = image + pixels[tap] * pixel + group * channels
                    upper = upper + load(value, at, lanes) * shares[tap]
                    upper = upper + load(value, at + right, lanes) * shares[_SLOT + tap]
                    lower = lower + load(value, at + down, lanes) * shares[2 * _SLOT + tap]
                    lower = lower + load(value, at + down + right, lanes) * shares[3 * _SLOT + tap]
                store(out, (first + group) * channels, upper + lower)


@threaded
def _backward(
    task: int,
    tasks: int,
    grad: Any,
    value: Any,
    offset: Any,
    weight: Any,
    grad_value: Any,
    grad_offset: Any,
    grad_weight: Any,
    shape: Any,
    stride: int,
    lanes: Any,
) -> None:
    batch, height, width, groups, channels = shape
    out_height, out_width = (height - 1) // stride + 1, (width - 1) // stride + 1
    pixel, right, down = _steps(height, width, groups * channels)
    pixels, shares, dots = (
        np.empty(_SLOT, np.int32),
        np.empty(4 * _SLOT, np.float32),
        np.empty(36, np.float32),
    )
    # A task owns whole (image, group) planes: no write is shared, and any thread count gives the same sums.
    begin, end = share(task, tasks, batch * groups)
    for row in range(batch * out_height):
        image, y = row // out_height, row % out_height * stride
        for column in range(out_width):
            for group in range(max(begin - image * groups, 0), min(end - image * groups, groups)):
                item = (row * out_width + column) * groups + group
                located = _locate(offset, weight, item, column * stride, y, (height, width), pixels, shares)
                g = load(grad, item * channels, lanes)
                for tap in range(9):
                    at = (image * height * width + pixels[tap]) * pixel + group * channels
                    corners = at, at + right, at + down, at + down + right
                    upper = g * load(value, corners[0], lanes), g * load(value, corners[1], lanes)
                    lower = g * load(value, corners[2], lanes), g * load(value, corners[3], lanes)
                    store(dots, 4 * tap, four_sums(upper[0], upper[1], lower[0], lower[1]))
                    for corner in range(4):
                        total = load(grad_value, corners[corner], lanes) + g * shares[corner * _SLOT + tap]
                        store(grad_value, corners[corner], total)
                scale, x0, dx0, x1, dx1, y0, dy0, y1, dy1 = located
                sums = load(dots, 0, 36)
                d00, d01, d10, d11 = (
                    every(sums, 0, 4),
                    every(sums, 1, 4),
                    every(sums, 2, 4),
                    every(sums, 3, 4),
                )
                top, bottom = x0 * d00 + x1 * d01, x0 * d10 + x1 * d11
                along_x = y0 * (dx0 * d00 + dx1 * d01) + y1 * (dx0 * d10 + dx1 * d11)
                store(grad_offset, item * 18, interleave(scale * along_x, scale * (dy0 * top + dy1 * bottom)))
                store(grad_weight, item * 9, y0 * top + y1 * bottom)


def aggregate_forward(value: Tensor, offset: Tensor, weight: Tensor, stride: int) -> Tensor:
    """See `wdc_sparsercnn.ops.deform_aggregate`."""
    out = value.new_empty(*weight.shape[:4], value.shape[4])
    arrays = map(flat, (value, offset, weight, out))
    _forward(*arrays, np.array(value.shape), stride, lanes_of(value.shape[4]))
    return out


def aggregate_backward(
    grad: Tensor, value: Tensor, offset: Tensor, weight: Tensor, stride: int
) -> tuple[Tensor, Tensor, Tensor]:
    """From the output's gradient, those of `value`, `offset` and `weight`."""
    grad_value = torch.zeros_like(value, dtype=torch.float32)
    grad_offset, grad_weight = torch.empty_like(offset), torch.empty_like(weight)
    arrays = map(flat, (grad, value, offset, weight, grad_value, grad_offset, grad_weight))
    _backward(*arrays, np.array(value.shape), stride, lanes_of(value.shape[4]))
    return grad_value.to(value.dtype), grad_offset, grad_weight
