"""Comparing the kernels with the reference on the device at hand."""

from collections.abc import Callable
from types import ModuleType

import torch
from torch import Tensor

from wdc_sparsercnn import ops
from wdc_sparsercnn.ops import reference

TOLERANCES = {torch.float32: 1e-4, torch.float16: 5e-3, torch.bfloat16: 3e-2}


def _error(call: Callable[..., Tensor], *inputs: Tensor) -> float:
    def values_and_gradients(implementation: ModuleType) -> list[Tensor]:
        output = call(implementation, *inputs)
        return [output, *torch.autograd.grad(output.float().square().sum(), inputs)]

    pairs = zip(values_and_gradients(ops), values_and_gradients(reference), strict=True)
    return torch.stack([((ours - true).abs().max() / true.abs().max()).float() for ours, true in pairs]).max().item()


def kernel_errors(device: torch.device, dtype: torch.dtype) -> dict[str, float]:
    """Each operator's worst error in a value or a gradient, as a share of the reference's largest."""
    generator = torch.Generator().manual_seed(0)

    def draw(*shape: int, dtype: torch.dtype = dtype) -> Tensor:
        return torch.randn(shape, generator=generator).to(device, dtype).requires_grad_()

    corners = draw(2, 12, 2, 2, dtype=torch.float32).detach() * 20 + 24
    boxes, levels = corners.sort(2).values.flatten(2), torch.arange(24, device=device).view(2, 12) % 4
    taps = draw(2, 7, 5, 2, 9, 2, dtype=torch.float32), draw(2, 7, 5, 2, 9, dtype=torch.float32)
    maps = [draw(2, 16 >> level, 16 >> level, 64) for level in range(4)]
    return {
        "deform_aggregate": _error(lambda m, *x: m.deform_aggregate(*x, 2), draw(2, 13, 10, 2, 32), *taps),
        "roi_align": _error(lambda m, *x: m.roi_align(x, boxes, levels, 4, 7, 2), *maps),
        "haar": _error(lambda m, x: m.haar_idwt(*map(torch.tanh, m.haar_dwt(x)), 7, 6, x), draw(2, 7, 6, 32)),
    }
