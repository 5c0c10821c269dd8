"""Position-encoded multi-head attention (Eq. 5-11)."""

import math

import torch
from torch import Tensor, nn

from wdc_sparsercnn.modeling.layers import init_linears, linear_norm_relu
from wdc_sparsercnn.modeling.registry import INTERACTIONS
from wdc_sparsercnn.modeling.spec import ModelSpec
from wdc_sparsercnn.structures.boxes import area, centre_and_size, corner_scale, from_centre

_CENTRED_FRAME = 64.0  # pixels: about a ship's length


@INTERACTIONS.register()
class PositionEncodedAttention(nn.Module):
    """Each proposal is one query over the bins of its own RoI.

    With one query, the key projection folds into the query and the value projection follows the weighted sum.
    No bin is ever projected, which is the same function for a twentieth of the arithmetic.

    Args:
        spec: with `bin_embedding`, the bins are told apart by a learned embedding and bias. With
            `centred_position`, each box is encoded in a fixed frame around itself, not in the image's frame.
    """

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        width, channels = spec.width, spec.fpn_channels
        self.num_heads, self.centred_position = spec.num_heads, spec.centred_position
        self.position = linear_norm_relu(5, channels)
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(channels, width, bias=False)  # a key bias would cancel in the softmax
        self.value = nn.Linear(channels, width)
        self.output = nn.Linear(width, width)
        self.bins = nn.Embedding(spec.roi_size**2, channels) if spec.bin_embedding else None
        self.bin_bias = nn.Parameter(_compass_bias(spec.num_heads, spec.roi_size)) if spec.bin_embedding else None
        init_linears(self)

    def encode_position(self, boxes: Tensor, sizes: Tensor) -> Tensor:
        """Eq. 5-8: boxes (N, R, 4) in images of sizes (N, 2), to (N, R, channels)."""
        if self.centred_position:
            size = centre_and_size(boxes)[1] / _CENTRED_FRAME
            corners = from_centre(torch.zeros_like(size), size)
        else:
            corners = boxes / corner_scale(sizes)
        with torch.autocast(boxes.device.type, enabled=False):
            return self.position(torch.cat([corners, area(corners).unsqueeze(-1)], -1))

    def attend(self, queries: Tensor, rois: Tensor) -> tuple[Tensor, Tensor]:
        """Each head's weights over the bins (N, R, heads, bins), and the bins that they weigh."""
        heads = (self.num_heads, -1)
        query = self.query(queries).unflatten(-1, heads)
        probe = torch.einsum("nrhd,hdc->nrhc", query * query.shape[-1] ** -0.5, self.key.weight.unflatten(0, heads))
        if self.bins is not None:
            rois = rois + self.bins.weight.to(rois.dtype)
        logits = probe @ rois.transpose(-1, -2)
        if self.bin_bias is not None:
            logits = logits + self.bin_bias
        return logits.softmax(-1), rois

    def forward(self, queries: Tensor, rois: Tensor, boxes: Tensor, sizes: Tensor) -> Tensor:
        """Queries (N, R, width), rois (N, R, bins, channels), boxes (N, R, 4), sizes (N, 2): (N, R, width)."""
        weights, rois = self.attend(queries, rois)
        # Eq. 9 adds one encoding to all bins. It cancels in the softmax, whose weights then sum to one.
        pooled = weights @ rois + self.encode_position(boxes, sizes).unsqueeze(2)
        values = torch.einsum("nrhc,hdc->nrhd", pooled, self.value.weight.unflatten(0, (self.num_heads, -1)))
        return self.output(values.flatten(2) + self.value.bias)


def _compass_bias(num_heads: int, roi_size: int) -> Tensor:
    """Each head starts out looking at its own side of the RoI, where a box's edges are decided."""
    angles = torch.arange(num_heads).view(-1, 1, 1) * (2 * math.pi / num_heads)
    steps = torch.linspace(-2, 2, roi_size)
    return (angles.cos() * steps + angles.sin() * steps.view(-1, 1)).flatten(1)
