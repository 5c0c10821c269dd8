"""RoIAlign over a feature pyramid in one launch. An item is one bin of one box."""

from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

from wdc_sparsercnn.ops.cuda.tiling import launch, own_tile

_MAX_LEVELS = 4
# Triton would otherwise compile again whenever one of these is 1 or a multiple of 16.
_SIZES = ["count", "boxes_per_image"]
_SIZES += [f"{side}{level}" for side in ("height", "width") for level in range(_MAX_LEVELS)]


@triton.jit
def _pick(level: tl.tensor, at0: tl.tensor, at1: tl.tensor, at2: tl.tensor, at3: tl.tensor) -> tl.tensor:
    return tl.where(level == 0, at0, tl.where(level == 1, at1, tl.where(level == 2, at2, at3)))


@triton.jit
def _locate_sample(
    start: tl.tensor, end: tl.tensor, step: tl.tensor, extent: tl.tensor, STEPS: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """Along one axis: the two pixels around a sample, the second one's share, and whether it counts."""
    position = start + (step + 0.5) / STEPS * (end - start)
    near = (position >= -1) & (position <= extent)  # false for NaN too
    position = tl.where(near, tl.minimum(tl.maximum(position, 0.0), extent - 1.0), 0.0)
    low = position.to(tl.int32)
    return low, tl.minimum(low + 1, extent - 1), position - low, near


@triton.jit(do_not_specialize=_SIZES)
def _roi_align_kernel(
    bins: tl.tensor,
    count: tl.tensor,
    boxes: tl.tensor,
    levels: tl.tensor,
    boxes_per_image: tl.tensor,
    map0: tl.tensor,
    height0: tl.tensor,
    width0: tl.tensor,
    map1: tl.tensor,
    height1: tl.tensor,
    width1: tl.tensor,
    map2: tl.tensor,
    height2: tl.tensor,
    width2: tl.tensor,
    map3: tl.tensor,
    height3: tl.tensor,
    width3: tl.tensor,
    LEVELS: tl.constexpr,
    STRIDE: tl.constexpr,
    SIZE: tl.constexpr,
    SAMPLES: tl.constexpr,
    BACKWARD: tl.constexpr,
    CHANNELS: tl.constexpr,
    BLOCK_ITEMS: tl.constexpr,
    BLOCK_CHANNELS: tl.constexpr,
) -> None:
    """Gather the maps into the bins or, as the transpose of that, scatter the bins into the maps."""
    item, channel, exists = own_tile(count, CHANNELS, BLOCK_ITEMS, BLOCK_CHANNELS)
    live = item < count
    box, cell = item // (SIZE * SIZE), (item % (SIZE * SIZE)).to(tl.int32)

    level = tl.minimum(tl.maximum(tl.load(levels + box, mask=live, other=0), 0), LEVELS - 1)
    height = _pick(level, height0, height1, height2, height3)
    width = _pick(level, width0, width1, width2, width3)
    image = _pick(level, map0, map1, map2, map3) + box // boxes_per_image * height * width * CHANNELS

    stride = _pick(level, STRIDE, 2 * STRIDE, 4 * STRIDE, 8 * STRIDE)
    x1 = tl.load(boxes + box * 4, mask=live, other=0.0) / stride - 0.5
    y1 = tl.load(boxes + box * 4 + 1, mask=live, other=0.0) / stride - 0.5
    x2 = tl.load(boxes + box * 4 + 2, mask=live, other=0.0) / stride - 0.5
    y2 = tl.load(boxes + box * 4 + 3, mask=live, other=0.0) / stride - 0.5

    own_bins = bins + item * CHANNELS + channel
    if BACKWARD:
        pooled = tl.load(own_bins, mask=exists, other=0.0).to(tl.float32)
    else:
        pooled = tl.zeros((BLOCK_ITEMS, BLOCK_CHANNELS), tl.float32)
    for sample in range(SAMPLES * SAMPLES):
        step_x, step_y = cell % SIZE * SAMPLES + sample % SAMPLES, cell // SIZE * SAMPLES + sample // SAMPLES
        left, right, right_share, near_x = _locate_sample(x1, x2, step_x, width, SIZE * SAMPLES)
        top, bottom, bottom_share, near_y = _locate_sample(y1, y2, step_y, height, SIZE * SAMPLES)
        counts = exists & (near_x & near_y)
        for corner in tl.static_range(4):
            column, row = right if corner % 2 else left, bottom if corner // 2 else top
            share_x = right_share if corner % 2 else 1 - right_share
            share_y = bottom_share if corner // 2 else 1 - bottom_share
            share = share_y * share_x * (1 / (SAMPLES * SAMPLES))
            pixel = image + (row.to(tl.int64) * width + column) * CHANNELS + channel
            if BACKWARD:
                tl.atomic_add(pixel, share * pooled, mask=counts, sem="relaxed")
            else:
                pooled += share * tl.load(pixel, mask=counts, other=0.0).to(tl.float32)
    if not BACKWARD:
        tl.store(own_bins, pooled, mask=exists)


def _launch_on_pyramid(bins: Tensor, maps: Sequence[Tensor], boxes: Tensor, levels: Tensor, **constants: int) -> None:
    if not 1 <= len(maps) <= _MAX_LEVELS:
        raise ValueError(f"RoIAlign on CUDA takes 1 to {_MAX_LEVELS} feature maps, not {len(maps)}")
    # The kernel has a fixed number of slots; it never reads the spare ones.
    slots = [*maps, *[maps[0]] * (_MAX_LEVELS - len(maps))]
    pyramid = [argument for slot in slots for argument in (slot, slot.shape[1], slot.shape[2])]
    launch(_roi_align_kernel, bins, boxes, levels, boxes.shape[1], *pyramid, LEVELS=len(maps), **constants)


def roi_align_forward(
    features: Sequence[Tensor], boxes: Tensor, levels: Tensor, stride: int, size: int, samples: int
) -> Tensor:
    """See `wdc_sparsercnn.ops.roi_align`. Boxes are fp32; a level outside the list becomes the nearest."""
    out = features[0].new_empty(*boxes.shape[:2], size * size, features[0].shape[3])
    _launch_on_pyramid(out, features, boxes, levels, STRIDE=stride, SIZE=size, SAMPLES=samples, BACKWARD=False)
    return out


def roi_align_backward(
    grad: Tensor,
    shapes: Sequence[tuple[int, int]],
    boxes: Tensor,
    levels: Tensor,
    stride: int,
    size: int,
    samples: int,
) -> list[Tensor]:
    """The gradients of the feature maps, whose heights and widths are `shapes`."""
    totals = [grad.new_zeros(grad.shape[0], *shape, grad.shape[3], dtype=torch.float32) for shape in shapes]
    _launch_on_pyramid(grad, totals, boxes, levels, STRIDE=stride, SIZE=size, SAMPLES=samples, BACKWARD=True)
    return [total.to(grad.dtype) for total in totals]
