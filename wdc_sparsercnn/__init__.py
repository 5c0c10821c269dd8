"""Ship detection in SAR images."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wdc_sparsercnn.inference.detector import Detector
    from wdc_sparsercnn.structures.detections import Detections

__version__ = "0.4.1"
__all__ = ["Detections", "Detector"]


def __getattr__(name: str) -> Any:
    """Import PyTorch only for those who need it: the data and evaluation commands start without."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.inference.detector"), name)
