"""Triton kernels for CUDA devices. They take contiguous tensors that the public operators have checked.

Gradients of the maps are summed with atomic additions, so their last bits can differ from run to run.
"""

from wdc_sparsercnn.ops.cuda.aggregate import aggregate_backward, aggregate_forward
from wdc_sparsercnn.ops.cuda.roi_align import roi_align_backward, roi_align_forward

__all__ = ["aggregate_backward", "aggregate_forward", "roi_align_backward", "roi_align_forward"]
