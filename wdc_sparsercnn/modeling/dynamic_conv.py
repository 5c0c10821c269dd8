"""Sparse R-CNN's own instance interaction, which PEMA replaces."""

from torch import Tensor, nn

from wdc_sparsercnn.modeling.layers import init_linears, linear_norm_relu
from wdc_sparsercnn.modeling.registry import INTERACTIONS
from wdc_sparsercnn.modeling.spec import ModelSpec


@INTERACTIONS.register()
class DynamicConv(nn.Module):
    """Two 1x1 convolutions over a RoI, whose kernels the RoI's proposal writes.

    Args:
        spec: `dynamic_channels` is the width between the two.
    """

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        width, channels, hidden = spec.width, spec.fpn_channels, spec.dynamic_channels
        self.kernels = nn.Linear(width, 2 * channels * hidden)
        self.hidden_norm = nn.LayerNorm(hidden)
        self.norm = nn.LayerNorm(channels)
        self.output = linear_norm_relu(spec.roi_size**2 * channels, width)
        init_linears(self)

    def forward(self, queries: Tensor, rois: Tensor, boxes: Tensor, sizes: Tensor) -> Tensor:
        """Queries (N, R, width) and rois (N, R, bins, channels): (N, R, width). `boxes` and `sizes` go unused."""
        channels = rois.shape[-1]
        narrow, widen = self.kernels(queries).chunk(2, -1)
        x = self.hidden_norm(rois @ narrow.unflatten(-1, (channels, -1))).relu_()
        x = self.norm(x @ widen.unflatten(-1, (-1, channels))).relu_()
        return self.output(x.flatten(2))
