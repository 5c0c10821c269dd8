"""The feature pyramid."""

from collections.abc import Callable

import torch.nn.functional as F
from torch import Tensor, nn

from wdc_sparsercnn.modeling.resnet import ResNet


class FeaturePyramid(nn.Module):
    """1x1 laterals, a top-down sum, and one layer from `make_output` on each level. Finest level first."""

    def __init__(self, resnet: ResNet, *, channels: int, make_output: Callable[[], nn.Module]) -> None:
        super().__init__()
        self.resnet = resnet
        self.channels = channels
        self.strides = list(resnet.out_strides.values())
        self.laterals = nn.ModuleList(nn.Conv2d(width, channels, 1) for width in resnet.out_channels.values())
        self.outputs = nn.ModuleList(make_output() for _ in self.strides)
        for layer in (*self.laterals.modules(), *self.outputs.modules()):
            if isinstance(layer, nn.Conv2d) and layer.groups == 1 and layer.bias is not None:
                nn.init.kaiming_uniform_(layer.weight, a=1)
                nn.init.zeros_(layer.bias)

    def forward(self, images: Tensor) -> list[Tensor]:
        """The images' sides must be multiples of the coarsest stride."""
        maps = [lateral(x) for lateral, x in zip(self.laterals, self.resnet(images), strict=True)]
        for level in reversed(range(len(maps) - 1)):
            maps[level] = maps[level].add_(F.interpolate(maps[level + 1], scale_factor=2.0))
        return [output(x) for output, x in zip(self.outputs, maps, strict=True)]
