"""One stage of the iterative head."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wdc_sparsercnn.modeling.layers import CLASS_PRIOR_LOGIT, NEVER_LOGIT, init_linears, linear_norm_relu
from wdc_sparsercnn.structures.boxes import apply_deltas, self_iou


class SelfAttention(nn.Module):
    """Attention among an image's proposals.

    Args:
        width: of a proposal's features, which `num_heads` divides.
        overlap: boxes that overlap attend to each other more.
    """

    def __init__(self, width: int, num_heads: int, overlap: bool) -> None:
        super().__init__()
        self.num_heads = num_heads
        self.qkv = nn.Linear(width, 3 * width)
        self.output = nn.Linear(width, width)
        self.overlap_gain = nn.Parameter(torch.linspace(0, 12, num_heads)) if overlap else None

    def forward(self, x: Tensor, boxes: Tensor, is_filler: Tensor | None = None) -> Tensor:
        """Features (N, R, width) and their boxes (N, R, 4). Nothing attends to those of `is_filler` (N, R)."""
        query, key, value = self.qkv(x).unflatten(-1, (3, self.num_heads, -1)).permute(2, 0, 3, 1, 4)
        bias = None
        if self.overlap_gain is not None:
            bias = (self_iou(boxes).unsqueeze(1) * self.overlap_gain.view(-1, 1, 1)).to(query.dtype)
        if is_filler is not None:
            unseen = (is_filler[:, None, None] * NEVER_LOGIT).to(query.dtype)
            bias = unseen if bias is None else bias + unseen
        return self.output(F.scaled_dot_product_attention(query, key, value, bias).transpose(1, 2).flatten(2))


class Stage(nn.Module):
    """Self-attention, interaction with the RoI and a feed-forward block, then class and box towers.

    Args:
        interaction: one of `INTERACTIONS`. It keeps the weights that it was built with.
        readout: if given, it maps the flattened RoI straight into the proposal feature, beside `interaction`.
        width, feedforward: of a proposal's features, and inside the feed-forward block.
        class_layers, box_layers: the depths of the towers.
        delta_weights: the divisors of the four box deltas.
    """

    def __init__(
        self,
        *,
        attention: SelfAttention,
        interaction: nn.Module,
        readout: nn.Module | None,
        width: int,
        feedforward: int,
        class_layers: int,
        box_layers: int,
        num_classes: int,
        delta_weights: Sequence[float],
    ) -> None:
        super().__init__()
        self.attention, self.interaction, self.readout = attention, interaction, readout
        self.delta_weights = delta_weights
        self.feedforward = nn.Sequential(
            nn.Linear(width, feedforward), nn.ReLU(inplace=True), nn.Linear(feedforward, width)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.class_tower = nn.Sequential(*(linear_norm_relu(width, width, False) for _ in range(class_layers)))
        self.box_tower = nn.Sequential(*(linear_norm_relu(width, width, False) for _ in range(box_layers)))
        self.classifier = nn.Linear(width, num_classes)
        self.deltas = nn.Linear(width, 4)
        for child in self.children():
            if child is not interaction:
                init_linears(child)
        nn.init.constant_(self.classifier.bias, CLASS_PRIOR_LOGIT)

    @torch.no_grad()
    def start_shrinking(self, log_factor: float) -> None:
        """Have the untrained stage scale boxes by about `exp(log_factor)`, and not by a random common factor."""
        self.deltas.weight -= self.deltas.weight.mean(1, keepdim=True)  # the tower's outputs are all positive
        self.deltas.bias.copy_(torch.tensor([0, 0, *self.delta_weights[2:]]) * log_factor)

    def forward(
        self, queries: Tensor, rois: Tensor, boxes: Tensor, sizes: Tensor, is_filler: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Refine R proposals in each of N images.

        Args:
            queries: (N, R, width).
            rois: (N, R, bins, channels), pooled from `boxes` (N, R, 4).
            sizes: (N, 2), each image's width and height.
            is_filler: (N, R), the proposals that no other attends to and that score nothing.

        Returns:
            The new queries (N, R, width), class logits (N, R, classes) and boxes (N, R, 4).
        """
        queries = self.norms[0](queries + self.attention(queries, boxes, is_filler))
        queries = queries + self.interaction(queries, rois, boxes, sizes)
        if self.readout is not None:
            queries = queries + self.readout(rois.flatten(2))
        queries = self.norms[1](queries)
        queries = self.norms[2](queries + self.feedforward(queries))
        class_features, box_features = self.class_tower(queries), self.box_tower(queries)
        with torch.autocast(queries.device.type, enabled=False):  # half precision would quantise boxes and tie scores
            logits, deltas = self.classifier(class_features.float()), self.deltas(box_features.float())
        if is_filler is not None:
            logits = logits.masked_fill(is_filler.unsqueeze(-1), NEVER_LOGIT)
        return queries, logits, apply_deltas(boxes, deltas, self.delta_weights)
