"""Ship detection in SAR images."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wdc_sparsercnn.inference.detector import Detector
    from wdc_sparsercnn.structures.detections import Detections

__version__ = "0.2.0"
__all__ = ["Detections", "Detector"]


def __getattr__(name: str) -> Any:
    """Import PyTorch only for those who need it: the data and evaluation commands start without."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from wdc_sparsercnn.inference import detector

    return getattr(detector, name)
