"""The last stage's own network: a small U-Net over one ship's crop."""

import torch.nn.functional as F
from torch import Tensor, nn

from wdc_sparsercnn.modeling.layers import conv_norm
from wdc_sparsercnn.modeling.registry import LAST_STAGES
from wdc_sparsercnn.modeling.spec import ModelSpec

IN_CHANNELS, OUT_CHANNELS = 6, 7


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv = conv_norm(channels, channels, 3)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(x, x.clone())  # a packed layer may write over its residual


class _Up(nn.Module):
    def __init__(self, coarse_channels: int, channels: int) -> None:
        super().__init__()
        self.narrow = conv_norm(coarse_channels, channels, 1, relu=False)
        self.conv = conv_norm(channels, channels, 3)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return self.conv(fine + F.interpolate(self.narrow(coarse), scale_factor=2.0))


@LAST_STAGES.register()
class CropNet(nn.Module):
    """From crops (N, 6, 48, 48) to maps (N, 7, 48, 48). `LastStage` says what the channels are.

    Args:
        spec: as every registered part takes it. None of it is read.
    """

    widths = (32, 64, 96, 128)  # at 24, 12, 6 and 3 cells a side

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            nn.Sequential(conv_norm(before, width, 5 if before == IN_CHANNELS else 3, stride=2), _Residual(width))
            for before, width in zip((IN_CHANNELS, *self.widths), self.widths, strict=False)
        )
        self.up = nn.ModuleList(map(_Up, self.widths[:0:-1], self.widths[-2::-1]))
        self.maps = nn.Conv2d(self.widths[0], 4 * OUT_CHANNELS, 1)

    def forward(self, x: Tensor) -> Tensor:
        """See the class."""
        finer = []
        for level in self.down:
            finer.append(x := level(x))
        for level, fine in zip(self.up, finer[-2::-1], strict=True):
            x = level(x, fine)
        return F.pixel_shuffle(self.maps(x), 2)


@LAST_STAGES.register()
class NarrowCropNet(CropNet):
    """`CropNet` at half the width, for a detector that is itself small."""

    widths = (16, 32, 48, 64)
