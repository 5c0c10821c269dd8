"""How the kernels divide their work.

Each output is a matrix of items by channels. A program takes a few whole items, so that neighbouring threads
read neighbouring channels and a sum over channels stays inside one program.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

_WARPS = 4
_TILE_ELEMENTS = _WARPS * 32 * 8  # eight channels a thread are one 16-byte load in half precision


def launch(kernel: triton.KernelInterface, items: Tensor, *arguments: Tensor | int, **constants: int) -> None:
    """Run `kernel(items, count, *arguments, **constants)` over the vectors along the last axis of `items`."""
    count, channels = items.shape[:-1].numel(), items.shape[-1]
    if count == 0:
        return
    block_channels = triton.next_power_of_2(max(channels, 1))
    block_items = max(_TILE_ELEMENTS // block_channels, 1)
    with torch.cuda.device_of(items):  # Triton launches on the current device, wherever the tensors are
        kernel[(triton.cdiv(count, block_items),)](
            items,
            count,
            *arguments,
            **constants,
            CHANNELS=channels,
            BLOCK_ITEMS=block_items,
            BLOCK_CHANNELS=block_channels,
            num_warps=_WARPS,
        )


@triton.jit
def own_tile(
    count: tl.tensor, CHANNELS: tl.constexpr, BLOCK_ITEMS: tl.constexpr, BLOCK_CHANNELS: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """This program's items as a column, its channels as a row, and which pairs of them exist."""
    # Every address derives from the item, so this makes them all 64-bit.
    item = tl.program_id(0).to(tl.int64) * BLOCK_ITEMS + tl.arange(0, BLOCK_ITEMS)[:, None]
    channel = tl.arange(0, BLOCK_CHANNELS)[None, :]
    return item, channel, (item < count) & (channel < CHANNELS)
