"""Reading each box from the pyramid level that suits its size."""

from collections.abc import Sequence

from torch import Tensor, nn

from wdc_sparsercnn import ops
from wdc_sparsercnn.structures.boxes import area, centre_and_size, from_centre

_CANONICAL_SIZE, _CANONICAL_STRIDE = 224, 16  # FPN's rule: a 224-pixel box is read from P4


class Pooler(nn.Module):
    """RoIAlign over a pyramid.

    Args:
        stride: of the finest level.
        size, samples: bins along a RoI's side, and samples along a bin's.
        context: the RoI's size over the box's. Above 1, the box's edges lie inside it.
    """

    def __init__(self, *, stride: int, size: int, samples: int, context: float = 1.0) -> None:
        super().__init__()
        self.stride, self.size, self.samples, self.context = stride, size, samples, context

    def forward(self, features: Sequence[Tensor], boxes: Tensor) -> Tensor:
        """Maps (N, C, H, W), finest first, and boxes (N, R, 4): (N, R, size * size, C)."""
        boxes = boxes.detach()
        if self.context != 1:
            centre, size = centre_and_size(boxes)
            boxes = from_centre(centre, size * self.context)
        scale = area(boxes).sqrt() / _CANONICAL_SIZE * (_CANONICAL_STRIDE / self.stride)
        levels = scale.nan_to_num().clamp(1, 2 ** (len(features) - 1)).log2().long()
        maps = [feature.permute(0, 2, 3, 1) for feature in features]
        return ops.roi_align(maps, boxes, levels, self.stride, self.size, self.samples)
