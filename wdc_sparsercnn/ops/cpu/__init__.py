"""The CPU backend: Numba kernels for contiguous float32 and bfloat16 tensors."""

from wdc_sparsercnn.ops.cpu.aggregate import aggregate_backward, aggregate_forward
from wdc_sparsercnn.ops.cpu.haar import empty_bands, haar_dwt, haar_idwt
from wdc_sparsercnn.ops.cpu.roi_align import roi_align_backward, roi_align_forward

__all__ = [
    "aggregate_backward",
    "aggregate_forward",
    "empty_bands",
    "haar_dwt",
    "haar_idwt",
    "roi_align_backward",
    "roi_align_forward",
]
