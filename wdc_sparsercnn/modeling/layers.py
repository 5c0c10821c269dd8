"""Small layers that several parts share."""

import math
from typing import TypeGuard, TypeVar

from torch import Tensor, nn

CLASS_PRIOR_LOGIT = -math.log(99)  # every class starts at probability 0.01
NEVER_LOGIT = -1000.0  # finite, also in half precision, so that no softmax or loss turns to NaN
_Layer = TypeVar("_Layer", bound=nn.Module)


class ConvNorm(nn.Module):
    """A convolution and its batch norm, then an optional residual and ReLU.

    Args:
        conv: any layer that gives a map of `channels` channels.
    """

    def __init__(self, conv: nn.Module, channels: int, relu: bool = True) -> None:
        super().__init__()
        self.conv = conv
        self.norm: nn.Module = nn.BatchNorm2d(channels)
        self.relu = relu

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        """A map (N, C, H, W), and a residual in the shape of the result."""
        x = self.norm(self.conv(x))
        if residual is not None:
            x = x.add_(residual)
        return x.relu_() if self.relu else x


def conv_norm(in_channels: int, channels: int, size: int, stride: int = 1, relu: bool = True) -> ConvNorm:
    """A `ConvNorm` whose kernel is `size` by `size`, padded to keep the map's size."""
    conv = nn.Conv2d(in_channels, channels, size, stride, size // 2, bias=False)
    nn.init.kaiming_normal_(conv.weight, mode="fan_out", nonlinearity="relu")
    return ConvNorm(conv, channels, relu)


def linear_norm_relu(in_features: int, features: int, bias: bool = True) -> nn.Sequential:
    """From (..., in_features) to (..., features)."""
    return nn.Sequential(nn.Linear(in_features, features, bias), nn.LayerNorm(features), nn.ReLU(inplace=True))


def is_exactly(layer: nn.Module, kind: type[_Layer]) -> TypeGuard[_Layer]:
    """Whether `layer` is a `kind` and no more, so that a faster one may replace it: no subclass, and no hook."""
    return type(layer) is kind and not (layer._forward_hooks or layer._forward_pre_hooks)


def init_linears(module: nn.Module) -> None:
    """Start the weight of each linear layer in `module` as Sparse R-CNN does."""
    for layer in module.modules():
        if isinstance(layer, nn.Linear):
            nn.init.xavier_uniform_(layer.weight)
