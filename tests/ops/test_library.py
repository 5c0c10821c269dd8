"""The operators' schemas, shapes for the compiler and autograd registration."""

import pytest
import torch

from tests.ops.cases import aggregate_inputs, boxes_and_levels, non_contiguous, normal, pyramid
from wdc_sparsercnn.ops.library import ops

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


def leaves(tensors, device="cpu"):
    return [non_contiguous(tensor).to(device).requires_grad_() for tensor in tensors]


@pytest.mark.parametrize("device", DEVICES)
def test_deform_aggregate(device):
    inputs = leaves(aggregate_inputs(stride=2, channels=3), device)
    torch.library.opcheck(ops.deform_aggregate.default, (*inputs, 2))


@pytest.mark.parametrize("device", DEVICES)
def test_roi_align(device):
    boxes, levels = (tensor.to(device) for tensor in boxes_and_levels())
    torch.library.opcheck(ops.roi_align.default, (leaves(pyramid(channels=3), device), boxes, levels, 4, 3, 2))


def test_haar_dwt():
    torch.library.opcheck(ops.haar_dwt.default, tuple(leaves([normal(2, 5, 6, 3)])))


@pytest.mark.parametrize("with_residual", [False, True])
def test_haar_idwt(with_residual):
    low, high, residual = leaves([normal(2, 3, 3, 3), normal(2, 3, 3, 9), normal(2, 5, 6, 3)])
    torch.library.opcheck(ops.haar_idwt.default, (low, high, 5, 6, residual if with_residual else None))
