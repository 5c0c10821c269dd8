"""Detectron2's FCOS, which it does not build from a YAML config. This one reads the `MODEL.RETINANET` keys."""

from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.layers import get_norm
from detectron2.modeling import META_ARCH_REGISTRY, build_backbone
from detectron2.modeling.meta_arch import fcos
from detectron2.structures import Boxes, ImageList, Instances
from torch import Tensor


@META_ARCH_REGISTRY.register()
class BaselineFCOS(fcos.FCOS):
    """FCOS on the backbone that `cfg` names."""

    def __init__(self, cfg: CfgNode) -> None:
        backbone, settings = build_backbone(cfg), cfg.MODEL.RETINANET
        shapes = [backbone.output_shape()[level] for level in settings.IN_FEATURES]
        head = fcos.FCOSHead(
            input_shape=shapes,
            conv_dims=[shapes[0].channels] * settings.NUM_CONVS,
            num_classes=settings.NUM_CLASSES,
            # Detectron2 0.6 tries the norm on one channel, which a group norm refuses.
            norm=lambda channels: get_norm(settings.NORM, shapes[0].channels if channels == 1 else channels),
            prior_prob=settings.PRIOR_PROB,
        )
        super().__init__(
            backbone=backbone,
            head=head,
            head_in_features=settings.IN_FEATURES,
            num_classes=settings.NUM_CLASSES,
            focal_loss_alpha=settings.FOCAL_LOSS_ALPHA,
            focal_loss_gamma=settings.FOCAL_LOSS_GAMMA,
            test_score_thresh=settings.SCORE_THRESH_TEST,
            test_topk_candidates=settings.TOPK_CANDIDATES_TEST,
            test_nms_thresh=settings.NMS_THRESH_TEST,
            max_detections_per_image=cfg.TEST.DETECTIONS_PER_IMAGE,
            pixel_mean=cfg.MODEL.PIXEL_MEAN,
            pixel_std=cfg.MODEL.PIXEL_STD,
        )

    def forward_training(
        self, images: ImageList, features: list[Tensor], predictions: Any, gt_instances: list[Instances]
    ) -> dict[str, Tensor]:
        """Detectron2's, which here also takes images with no object, and reports divergence."""
        if not torch.stack([deltas.isfinite().all() for deltas in predictions[1]]).all():
            raise FloatingPointError  # as the RPN does; the GIoU loss would fail an assertion
        return super().forward_training(images, features, predictions, [_never_empty(x) for x in gt_instances])


def _never_empty(truth: Instances) -> Instances:
    """Detectron2 0.6 fails on an image with no box. No point lies inside this one, so all are background."""
    if len(truth):
        return truth
    point = Boxes(truth.gt_boxes.tensor.new_zeros(1, 4))
    return Instances(truth.image_size, gt_boxes=point, gt_classes=truth.gt_classes.new_zeros(1))
