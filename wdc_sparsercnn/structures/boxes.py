"""Box geometry. Boxes are (..., 4) as x1, y1, x2, y2, and two sets broadcast against each other."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

_SCALE_CLAMP = math.log(100_000 / 16)
_TINY = 1e-7


def centre_and_size(boxes: Tensor) -> tuple[Tensor, Tensor]:
    """Boxes (..., 4) to their centres (..., 2) and their widths and heights (..., 2)."""
    first, last = boxes.chunk(2, -1)
    return (first + last) / 2, last - first


def from_centre(centre: Tensor, size: Tensor) -> Tensor:
    """The inverse of `centre_and_size`."""
    return torch.cat([centre - size / 2, centre + size / 2], -1)


def area(boxes: Tensor) -> Tensor:
    """Boxes (..., 4) to (...)."""
    x1, y1, x2, y2 = boxes.unbind(-1)
    return (x2 - x1) * (y2 - y1)


def _intersection_and_union(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    (ax1, ay1, ax2, ay2), (bx1, by1, bx2, by2) = a.unbind(-1), b.unbind(-1)
    width = (torch.minimum(ax2, bx2) - torch.maximum(ax1, bx1)).clamp(min=0)
    height = (torch.minimum(ay2, by2) - torch.maximum(ay1, by1)).clamp(min=0)
    intersection = width * height
    return intersection, (area(a) + area(b) - intersection).clamp(min=_TINY)


def iou(a: Tensor, b: Tensor) -> Tensor:
    """Intersection over union (...) of boxes (..., 4)."""
    intersection, union = _intersection_and_union(a, b)
    return intersection / union


def generalized_iou(a: Tensor, b: Tensor) -> Tensor:
    """`iou` less the empty share of the box around both: from -1 to 1."""
    intersection, union = _intersection_and_union(a, b)
    hull = (torch.maximum(a[..., 2:], b[..., 2:]) - torch.minimum(a[..., :2], b[..., :2])).unbind(-1)
    return intersection / union + union / (hull[0] * hull[1]).clamp(min=_TINY) - 1


def self_iou(boxes: Tensor) -> Tensor:
    """(N, R, 4) to (N, R, R)."""
    return iou(boxes.unsqueeze(2), boxes.unsqueeze(1))


def apply_deltas(boxes: Tensor, deltas: Tensor, weights: Sequence[float]) -> Tensor:
    """R-CNN's box update: shift by a share of the size, and scale by an exponential."""
    centre, size = centre_and_size(boxes)
    scaled = torch.stack([delta / weight for delta, weight in zip(deltas.unbind(-1), weights, strict=True)], -1)
    shift, growth = scaled.chunk(2, -1)
    return from_centre(centre + shift * size, growth.clamp(max=_SCALE_CLAMP).exp() * size)


def take_rows(x: Tensor, indices: Tensor) -> Tensor:
    """From (N, L, C), the rows `indices` (N, R). Not `take_along_dim`, which exports with L frozen."""
    return x.gather(1, indices.unsqueeze(-1).expand(-1, -1, x.shape[2]))


def corner_scale(sizes: Tensor) -> Tensor:
    """Image sizes (N, 2) as (width, height), to (N, 1, 4) that divides or multiplies boxes."""
    return sizes.repeat(1, 2).unsqueeze(1)
