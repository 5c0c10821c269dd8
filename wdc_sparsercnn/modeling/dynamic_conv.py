"""Sparse R-CNN's own instance interaction, which PEMA replaces."""

from torch import Tensor, nn

from wdc_sparsercnn.modeling.layers import linear_norm_relu


class DynamicConv(nn.Module):
    """Two 1x1 convolutions over a RoI, whose kernels the RoI's proposal writes."""

    def __init__(self, *, width: int, channels: int, hidden: int, roi_size: int) -> None:
        super().__init__()
        self.kernels = nn.Linear(width, 2 * channels * hidden)
        self.hidden_norm = nn.LayerNorm(hidden)
        self.norm = nn.LayerNorm(channels)
        self.output = linear_norm_relu(roi_size**2 * channels, width)

    def forward(self, queries: Tensor, rois: Tensor, boxes: Tensor, sizes: Tensor) -> Tensor:
        """The arguments are PEMA's; `boxes` and `sizes` go unused."""
        channels = rois.shape[-1]
        narrow, widen = self.kernels(queries).chunk(2, -1)
        x = self.hidden_norm(rois @ narrow.unflatten(-1, (channels, -1))).relu_()
        x = self.norm(x @ widen.unflatten(-1, (-1, channels))).relu_()
        return self.output(x.flatten(2))
