"""The boxes and features that the first stage starts from."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from wdc_sparsercnn.modeling.layers import CLASS_PRIOR_LOGIT, conv_norm
from wdc_sparsercnn.structures.boxes import corner_scale, from_centre, self_iou, take_rows

_CANDIDATES_PER_PROPOSAL, _SPARE_CANDIDATES = 2, 200  # one large ship alone lights up a hundred cells
_DUPLICATE_IOU = 0.6
_TYPICAL_SIZE = 24.0  # pixels
_MAX_LOG_SIZE = 5.0


class DenseGuesses(NamedTuple):
    """One guess for each of a map's L cells."""

    logits: Tensor  # (N, L)
    boxes: Tensor  # (N, L, 4)
    centres: Tensor  # (L, 2)
    stride: int


class Proposals(NamedTuple):
    """What the first stage starts from: R proposals for each of N images."""

    queries: Tensor  # (N, R, width)
    boxes: Tensor  # (N, R, 4)
    dense: DenseGuesses | None = None
    is_filler: Tensor | None = None  # (N, R): only there to make up the count, since a small image has too few


class LearnedProposals(nn.Module):
    """The paper's: the same learned boxes and features for every image. The boxes start as the whole image.

    Args:
        count, width: the number of proposals, and of features in each.
    """

    def __init__(self, *, count: int, width: int) -> None:
        super().__init__()
        self.queries = nn.Parameter(torch.randn(count, width))
        self.boxes = nn.Parameter(torch.tensor([0.5, 0.5, 1.0, 1.0]).repeat(count, 1))  # centre and size

    def forward(self, features: Sequence[Tensor], sizes: Tensor, count: int | None) -> Proposals:
        """Scale the boxes to `sizes` (N, 2), each image's width and height. `features` and `count` go unused."""
        boxes = from_centre(*self.boxes.chunk(2, -1)) * corner_scale(sizes)
        return Proposals(self.queries.expand(sizes.shape[0], -1, -1), boxes)


class ImageProposals(nn.Module):
    """The best distinct guesses of a small dense head on one pyramid level.

    Args:
        count, train_count: the number of proposals at inference, and in training.
        width: of a proposal's features.
        channels, level, stride: of the map that it reads. `level` is an index into the pyramid.
    """

    def __init__(self, *, count: int, train_count: int, width: int, channels: int, level: int, stride: int) -> None:
        super().__init__()
        self.count, self.train_count, self.level, self.stride = count, train_count, level, stride
        self.tower = conv_norm(channels, channels, 3)
        self.guess = nn.Linear(channels, 5)  # score, shift of the centre, log of the size
        self.query = nn.Sequential(nn.Linear(channels, width), nn.LayerNorm(width))
        nn.init.normal_(self.guess.weight, std=0.01)
        nn.init.zeros_(self.guess.bias)
        nn.init.constant_(self.guess.bias[:1], CLASS_PRIOR_LOGIT)

    def forward(self, features: Sequence[Tensor], sizes: Tensor, count: int | None) -> Proposals:
        """The pyramid's maps (N, C, H, W), the images' widths and heights (N, 2), and a count in place of its own."""
        cells = self.tower(features[self.level]).permute(0, 2, 3, 1)
        rows, columns = (torch.arange(extent, device=cells.device).float() for extent in cells.shape[1:3])
        centres = (torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1).flatten(0, 1) + 0.5) * self.stride
        cells = cells.flatten(1, 2)
        with torch.autocast(cells.device.type, enabled=False):
            logits, shift, log_size = self.guess(cells.float()).split([1, 2, 2], -1)
        size = log_size.clamp(max=_MAX_LOG_SIZE).exp() * _TYPICAL_SIZE
        dense = DenseGuesses(logits.squeeze(-1), from_centre(centres + shift * self.stride, size), centres, self.stride)
        chosen, is_filler = self._choose(dense, sizes, count or (self.train_count if self.training else self.count))
        return Proposals(
            self.query(take_rows(cells, chosen)), take_rows(dense.boxes.detach(), chosen), dense, is_filler
        )

    @torch.no_grad()
    def _choose(self, dense: DenseGuesses, sizes: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Indices (N, R) of the best cells, and which are fillers: in the padding, or repeats of a better guess."""
        count = torch.sym_min(count, dense.logits.shape[1])
        in_image = (dense.centres - self.stride / 2 < sizes.unsqueeze(1)).all(-1)
        candidates = torch.sym_min(count * _CANDIDATES_PER_PROPOSAL + _SPARE_CANDIDATES, dense.logits.shape[1])
        scores = torch.where(in_image, dense.logits.sigmoid(), -1.0)
        best = scores.topk(candidates).indices
        overlap = self_iou(take_rows(dense.boxes, best)).triu(1).amax(1)
        scores, chosen = scores.scatter_add(1, best, -2 * (overlap > _DUPLICATE_IOU).to(scores.dtype)).topk(count)
        return chosen, scores < 0
