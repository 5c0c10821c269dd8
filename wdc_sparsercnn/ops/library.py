"""The kernels as `torch.library` operators, with shapes for the compiler and gradients for autograd.

`Library.define` is used in place of `custom_op`, whose first call imports the compiler and takes seconds.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from wdc_sparsercnn.ops.backends import kernels_for

_library = torch.library.Library("wdc", "DEF")
ops = torch.ops.wdc


def _operator(fake: Callable) -> Callable[[Callable], Callable]:
    """Register the decorated function under its own name; `fake` gives its outputs' shapes."""

    def register(function: Callable) -> Callable:
        _library.define(function.__name__ + torch.library.infer_schema(function, mutates_args=()))
        _library.impl(function.__name__, function, "CompositeExplicitAutograd")
        torch.library.register_fake(f"wdc::{function.__name__}", fake, lib=_library)
        return function

    return register


def _dense(*tensors: Tensor) -> list[Tensor]:
    return [tensor.contiguous() for tensor in tensors]


@_operator(lambda value, offset, weight, stride: value.new_empty(*weight.shape[:4], value.shape[4]))
def deform_aggregate(value: Tensor, offset: Tensor, weight: Tensor, stride: int) -> Tensor:
    """See `wdc_sparsercnn.ops.deform_aggregate`."""
    return kernels_for(value).aggregate_forward(*_dense(value, offset, weight), stride)


@_operator(lambda grad, *inputs: tuple(tensor.new_empty(tensor.shape) for tensor in inputs[:3]))
def deform_aggregate_backward(
    grad: Tensor, value: Tensor, offset: Tensor, weight: Tensor, stride: int
) -> tuple[Tensor, Tensor, Tensor]:
    """From the output's gradient, those of `value`, `offset` and `weight`."""
    return kernels_for(value).aggregate_backward(*_dense(grad, value, offset, weight), stride)


@_operator(
    lambda features, boxes, levels, stride, size, samples: features[0].new_empty(
        *levels.shape, size * size, features[0].shape[-1]
    )
)
def roi_align(features: list[Tensor], boxes: Tensor, levels: Tensor, stride: int, size: int, samples: int) -> Tensor:
    """See `wdc_sparsercnn.ops.roi_align`."""
    return kernels_for(boxes).roi_align_forward(_dense(*features), *_dense(boxes, levels), stride, size, samples)


@_operator(
    lambda grad, heights, widths, *_: [
        grad.new_empty(grad.shape[0], *shape, grad.shape[-1]) for shape in zip(heights, widths, strict=True)
    ]
)
def roi_align_backward(
    grad: Tensor,
    heights: list[int],
    widths: list[int],
    boxes: Tensor,
    levels: Tensor,
    stride: int,
    size: int,
    samples: int,
) -> list[Tensor]:
    """From the output's gradient (N, R, bins, C), that of each map (N, H, W, C)."""
    shapes = list(zip(heights, widths, strict=True))
    return kernels_for(grad).roi_align_backward(
        grad.contiguous(), shapes, *_dense(boxes, levels), stride, size, samples
    )


@_operator(lambda x: kernels_for(x).empty_bands(x))
def haar_dwt(x: Tensor) -> tuple[Tensor, Tensor]:
    """See `wdc_sparsercnn.ops.haar_dwt`."""
    return kernels_for(x).haar_dwt(x.contiguous())


@_operator(lambda low, high, height, width, residual: low.new_empty(low.shape[0], height, width, low.shape[-1]))
def haar_idwt(low: Tensor, high: Tensor, height: int, width: int, residual: Tensor | None) -> Tensor:
    """See `wdc_sparsercnn.ops.haar_idwt`."""
    residual = None if residual is None else residual.contiguous()
    return kernels_for(low).haar_idwt(*_dense(low, high), height, width, residual)


def _keep_aggregate(ctx: Any, inputs: tuple, output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:3])
    ctx.stride = inputs[3]


def _aggregate_gradients(ctx: Any, grad: Tensor) -> tuple:
    return *ops.deform_aggregate_backward(grad, *ctx.saved_tensors, ctx.stride), None


def _keep_roi_align(ctx: Any, inputs: tuple, output: Tensor) -> None:
    features, boxes, levels, *ctx.settings = inputs
    ctx.save_for_backward(boxes, levels)
    ctx.sizes = [[feature.shape[axis] for feature in features] for axis in (1, 2)]


def _roi_align_gradients(ctx: Any, grad: Tensor) -> tuple:
    return ops.roi_align_backward(grad, *ctx.sizes, *ctx.saved_tensors, *ctx.settings), *[None] * 5


def _keep_dwt(ctx: Any, inputs: tuple, output: tuple) -> None:
    ctx.size = inputs[0].shape[1:3]


# Haar is orthonormal, so each direction is the other's gradient.
def _dwt_gradients(ctx: Any, low: Tensor, high: Tensor) -> Tensor:
    return ops.haar_idwt(low, high, *ctx.size, None)


def _idwt_gradients(ctx: Any, grad: Tensor) -> tuple:
    return *ops.haar_dwt(grad), None, None, grad if ctx.needs_input_grad[4] else None


for _name, _gradients, _keep in (
    ("deform_aggregate", _aggregate_gradients, _keep_aggregate),
    ("roi_align", _roi_align_gradients, _keep_roi_align),
    ("haar_dwt", _dwt_gradients, _keep_dwt),
    ("haar_idwt", _idwt_gradients, None),
):
    torch.library.register_autograd(f"wdc::{_name}", _gradients, setup_context=_keep, lib=_library)
