"""The set loss, and the loss of the dense head that proposes boxes from the image."""

import torch
import torch.nn.functional as F
from torch import Tensor

from wdc_sparsercnn.modeling.matcher import Targets, hungarian_match
from wdc_sparsercnn.modeling.proposals import DenseGuesses
from wdc_sparsercnn.modeling.registry import LOSSES
from wdc_sparsercnn.modeling.sparse_rcnn import Predictions
from wdc_sparsercnn.modeling.spec import LossSpec
from wdc_sparsercnn.structures.boxes import centre_and_size, corner_scale, generalized_iou, iou

# A cell learns an object if it is this near its centre: a share of the object's size, or of the stride.
_CORE_OF_OBJECT, _CORE_OF_STRIDE = 0.2, 1.0


@LOSSES.register()
def detection_loss(
    predictions: Predictions, targets: Targets, sizes: Tensor, object_count: Tensor | float, spec: LossSpec
) -> dict[str, Tensor]:
    """Weighted losses by name, each a scalar that is summed over the stages.

    Args:
        sizes: (N, 2), each image's width and height.
        object_count: what the losses are divided by, so that the split of a batch does not change its gradient.
    """
    losses = _set_loss(predictions, targets, corner_scale(sizes), spec)
    if predictions.dense is not None:
        losses |= _dense_loss(predictions.dense, targets, spec)
    return {name: loss / object_count for name, loss in losses.items()}


def _focal(logits: Tensor, spec: LossSpec) -> tuple[Tensor, Tensor]:
    """The focal loss of each logit if it were an object, and if it were background."""
    score = logits.sigmoid()
    as_object = spec.focal_alpha * (1 - score) ** spec.focal_gamma * F.softplus(-logits)
    return as_object, (1 - spec.focal_alpha) * score**spec.focal_gamma * F.softplus(logits)


def _widened(boxes: Tensor, truth: Tensor, spec: LossSpec) -> tuple[Tensor, Tensor]:
    """Both with the margin that brings `truth` to `spec.small_box`. One pixel halves the IoU of a boat of three."""
    if not spec.small_box:
        return boxes, truth
    margin = (spec.small_box - centre_and_size(truth)[1].amax(-1, keepdim=True)).clamp(min=0) / 2
    margin = torch.cat([-margin, -margin, margin, margin], -1)
    return boxes + margin, truth + margin


def _box_losses(boxes: Tensor, truth: Tensor, scale: Tensor, spec: LossSpec) -> tuple[Tensor, Tensor]:
    l1 = ((boxes - truth) / scale).abs().sum(-1)
    return spec.l1_weight * l1, spec.giou_weight * (1 - generalized_iou(*_widened(boxes, truth, spec)))


def _set_loss(predictions: Predictions, targets: Targets, scale: Tensor, spec: LossSpec) -> dict[str, Tensor]:
    logits, boxes = predictions.logits, predictions.boxes
    as_object, as_background = _focal(logits, spec)
    with torch.no_grad():
        class_cost = (as_object - as_background).take_along_dim(targets.labels[None, :, None], -1)
        l1, giou = _box_losses(boxes.unsqueeze(3), targets.boxes.unsqueeze(1), scale.unsqueeze(1), spec)
        stage, image, proposal, index = hungarian_match(spec.class_weight * class_cost + l1 + giou, targets.counts)

    found, truth = boxes[stage, image, proposal], targets.boxes[image, index]
    matched = stage, image, proposal, targets.labels[image, index]
    if spec.iou_scores:
        quality = iou(*_widened(found.detach(), truth, spec))
        hits = F.binary_cross_entropy_with_logits(logits[matched], quality, reduction="none") / 2
    else:
        hits = as_object[matched]
    l1, giou = _box_losses(found, truth, scale[image, 0], spec)
    classes = spec.class_weight * as_background.index_put(matched, hits).sum()
    return {"loss_class": classes, "loss_l1": l1.sum(), "loss_giou": giou.sum()}


def _dense_loss(dense: DenseGuesses, targets: Targets, spec: LossSpec) -> dict[str, Tensor]:
    """The cells near an object's centre learn its box, and a score that is their IoU with it."""
    centre, size = centre_and_size(targets.boxes.unsqueeze(1))
    core = (size * _CORE_OF_OBJECT).clamp(min=dense.stride * _CORE_OF_STRIDE)
    dx, dy = ((dense.centres[:, None, axis] - centre[..., axis]) / core[..., axis] for axis in (0, 1))
    distance, nearest = (dx * dx + dy * dy).masked_fill(~targets.present.unsqueeze(1), torch.inf).min(-1)
    positive = distance < 1
    # Each object counts once, however many cells it has.
    cells = torch.zeros_like(targets.boxes[..., 0]).scatter_add_(1, nearest, positive.float())
    weight = positive / cells.gather(1, nearest).clamp(min=1)

    boxes, truth = _widened(dense.boxes, targets.boxes.take_along_dim(nearest.unsqueeze(-1), 1), spec)
    quality = iou(boxes.detach(), truth) * positive
    entropy = F.binary_cross_entropy_with_logits(dense.logits, quality, reduction="none")
    focus = torch.where(positive, weight, dense.logits.sigmoid().square() / 2)
    box_loss = spec.giou_weight * (weight * (1 - generalized_iou(boxes, truth))).sum()
    return {"loss_proposal_score": (focus * entropy).sum(), "loss_proposal_box": box_loss}
