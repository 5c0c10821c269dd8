"""Which implementation serves a tensor."""

import importlib
import importlib.util
import os
from types import ModuleType

import torch
from torch import Tensor

_HAS_TRITON = importlib.util.find_spec("triton") is not None
_FORCE_REFERENCE = os.environ.get("WDC_KERNELS") == "reference"


def kernel_name(device: torch.device, dtype: torch.dtype = torch.float32) -> str:
    """One of "numba", "triton" and "reference"."""
    if _FORCE_REFERENCE or torch.jit.is_tracing() or torch.compiler.is_exporting():
        return "reference"
    if device.type == "cpu" and dtype in (torch.float32, torch.bfloat16):
        return "numba"
    if device.type == "cuda" and dtype in (torch.float32, torch.bfloat16, torch.float16) and _HAS_TRITON:
        return "triton"
    return "reference"


def kernels_for(tensor: Tensor) -> ModuleType:
    """The backend package, imported on first use so that a GPU run never loads Numba, nor a CPU run Triton."""
    return importlib.import_module(f"wdc_sparsercnn.ops.{tensor.device.type}")
