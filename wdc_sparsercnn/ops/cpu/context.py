"""A depthwise 3x3 convolution and a layer norm in one pass, for inference. Apart, both wait on memory."""

import math
from typing import Any

import numpy as np
from torch import Tensor

from wdc_sparsercnn.ops.cpu.launch import flat, share, threaded
from wdc_sparsercnn.ops.cpu.simd import four_sums, lanes_of, load, store, zeros

_WIDEST_BLOCK = 64
_EPSILON = 1e-5  # layer_norm's default


@threaded
def _convolve(task: int, tasks: int, x: Any, kernel: Any, bias: Any, out: Any, layout: Any, lanes: Any) -> None:
    batch, height, width, channels, block, stride = layout
    out_height, out_width = (height - 1) // stride + 1, (width - 1) // stride + 1
    pixel, sums = np.empty(channels, np.float32), np.empty(4, np.float32)
    for row in range(*share(task, tasks, batch * out_height)):
        image, top = row // out_height, row % out_height * stride - 1
        for column in range(out_width):
            left = column * stride - 1
            inside = top >= 0 and left >= 0 and top + 2 < height and left + 2 < width
            total, squares = zeros(lanes), zeros(lanes)
            for channel in range(0, channels, block):
                value = load(bias, channel, lanes)
                at = ((image * height + top) * width + left) * channels + channel
                for dy in range(3):
                    for dx in range(3):
                        if inside or (0 <= top + dy < height and 0 <= left + dx < width):
                            tap = load(kernel, (3 * dy + dx) * channels + channel, lanes)
                            value = value + load(x, at + (dy * width + dx) * channels, lanes) * tap
                store(pixel, channel, value)
                total, squares = total + value, squares + value * value
            store(sums, 0, four_sums(total, squares, total, squares))
            mean = sums[0] / channels
            scale = 1 / math.sqrt(max(sums[1] / channels - mean * mean, 0) + _EPSILON)
            for channel in range(0, channels, block):
                store(
                    out, (row * out_width + column) * channels + channel, (load(pixel, channel, lanes) - mean) * scale
                )


def normalized_depthwise(x: Tensor, kernel: Tensor, bias: Tensor, stride: int) -> Tensor:
    """`x` is (N, H, W, C). `kernel` (3, 3, C) and `bias` (C) are float32, and all three are contiguous."""
    batch, height, width, channels = x.shape
    out = x.new_empty(batch, (height - 1) // stride + 1, (width - 1) // stride + 1, channels)
    block = math.gcd(channels, _WIDEST_BLOCK)
    _convolve(flat(x), flat(kernel), flat(bias), flat(out), np.array([*x.shape, block, stride]), lanes_of(block))
    return out
