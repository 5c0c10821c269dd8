"""Small layers that several parts share."""

import math

from torch import Tensor, nn

CLASS_PRIOR_LOGIT = -math.log(99)  # every class starts at probability 0.01
NEVER_LOGIT = -1000.0  # finite, also in half precision, so that no softmax or loss turns to NaN


class ConvNorm(nn.Module):
    """A convolution and its batch norm, then an optional residual and ReLU."""

    def __init__(self, conv: nn.Module, channels: int, relu: bool = True) -> None:
        super().__init__()
        self.conv = conv
        self.norm: nn.Module = nn.BatchNorm2d(channels)
        self.relu = relu

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        x = self.norm(self.conv(x))
        if residual is not None:
            x = x.add_(residual)
        return x.relu_() if self.relu else x


def conv_norm(in_channels: int, channels: int, size: int, stride: int = 1, relu: bool = True) -> ConvNorm:
    conv = nn.Conv2d(in_channels, channels, size, stride, size // 2, bias=False)
    nn.init.kaiming_normal_(conv.weight, mode="fan_out", nonlinearity="relu")
    return ConvNorm(conv, channels, relu)


def linear_norm_relu(in_features: int, features: int, bias: bool = True) -> nn.Sequential:
    return nn.Sequential(nn.Linear(in_features, features, bias), nn.LayerNorm(features), nn.ReLU(inplace=True))
