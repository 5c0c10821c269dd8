"""One level of a 2-D wavelet transform, on maps (N, H, W, C) that are zero outside.

The high bands lie side by side in the channels: horizontal, vertical, diagonal.
"""

import importlib
import warnings

import torch
from torch import Tensor, nn

from wdc_sparsercnn import ops

HAAR, NO_WAVELET = "haar", "none"


class Haar(nn.Module):
    """The paper's wavelet, on our own kernels."""

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """(N, H, W, C) to the low band (N, H/2, W/2, C) and the high ones (N, H/2, W/2, 3C)."""
        return ops.haar_dwt(x)

    def add_inverse(self, low: Tensor, high: Tensor, residual: Tensor) -> Tensor:
        """`residual` (N, H, W, C), plus the map that has these bands."""
        return ops.haar_idwt(low, high, residual.shape[1], residual.shape[2], residual=residual)


class FilterBank(nn.Module):
    """Any orthogonal wavelet of PyWavelets. With filters of length L, a side of n gives (n + L - 1) // 2.

    Its methods are those of `Haar`.
    """

    def __init__(self, name: str) -> None:
        super().__init__()
        from pytorch_wavelets import DWTForward, DWTInverse

        # Its backward pass is the true gradient only with zero padding.
        self.analysis, self.synthesis = DWTForward(wave=name, mode="zero"), DWTInverse(wave=name, mode="zero")

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """(N, H, W, C) to the low band (N, h, w, C) and the high ones (N, h, w, 3C)."""
        with torch.autocast(x.device.type, enabled=False):  # its backward pass cannot mix precisions
            low, (high,) = self.analysis(x.permute(0, 3, 1, 2).float())
        return low.permute(0, 2, 3, 1).contiguous().to(x.dtype), high.permute(0, 3, 4, 2, 1).flatten(3).to(x.dtype)

    def add_inverse(self, low: Tensor, high: Tensor, residual: Tensor) -> Tensor:
        """`residual` (N, H, W, C), plus the map that has these bands."""
        bands = high.unflatten(3, (3, -1)).permute(0, 4, 3, 1, 2)
        with torch.autocast(low.device.type, enabled=False):
            restored = self.synthesis((low.permute(0, 3, 1, 2).float(), [bands.float()])).permute(0, 2, 3, 1)
        return residual + restored[:, : residual.shape[1], : residual.shape[2]].to(residual.dtype)


def check_wavelet(name: str) -> None:
    """Raise a ValueError, worded to follow the setting's name, unless `name` can be used here."""
    if name in (HAAR, NO_WAVELET):
        return
    try:
        import pywt

        with warnings.catch_warnings(action="ignore"):  # of its use of pkg_resources
            importlib.import_module("pytorch_wavelets")
    except ImportError as error:
        raise ValueError(
            f"is {name!r}, and all but {HAAR} and {NO_WAVELET} need a package that is missing ({error}). "
            'Run: pip install pytorch-wavelets PyWavelets "setuptools<82"'
        ) from None
    if name not in pywt.wavelist(kind="discrete") or not pywt.Wavelet(name).orthogonal:
        raise ValueError(
            f"must be {HAAR}, {NO_WAVELET} or an orthogonal wavelet of PyWavelets, such as db2, sym4 or coif1, "
            f"not {name!r}"
        )
