"""Sparse R-CNN from Detectron2's stock parts, as the official code assembles it: the benchmark's opponent."""

from collections.abc import Sequence

from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import build_backbone
from detectron2.modeling.poolers import ROIPooler
from detectron2.structures import Boxes
from torch import Tensor, nn

from wdc_sparsercnn.engine.config import model_spec
from wdc_sparsercnn.engine.meta_arch import WDCSparseRCNN
from wdc_sparsercnn.modeling import ModelSpec

_LEVELS = (2, 3, 4, 5)


class StockPooler(nn.Module):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.pooler = ROIPooler(spec.roi_size, [0.5**level for level in _LEVELS], spec.roi_samples, "ROIAlignV2")

    def forward(self, features: Sequence[Tensor], boxes: Tensor) -> Tensor:
        pooled = self.pooler(list(features), [Boxes(own) for own in boxes.detach()])
        return pooled.flatten(2).mT.unflatten(0, boxes.shape[:2])


class _StockBackbone(nn.Module):
    def __init__(self, cfg: CfgNode) -> None:
        super().__init__()
        self.fpn = build_backbone(cfg, ShapeSpec(channels=3))

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = self.fpn(images.contiguous())
        return [maps[f"p{level}"] for level in _LEVELS]


def build_stock_model(cfg: CfgNode, *, frozen: bool) -> WDCSparseRCNN:
    """`cfg` is `sparse_rcnn.yaml`. Its head and loss are ours, which use only stock operators.

    With `frozen`, the norms, the stem and res2 do not train, which is the official setting.
    """
    model = WDCSparseRCNN(cfg)
    cfg = cfg.clone()
    cfg.MODEL.BACKBONE.NAME = "build_resnet_fpn_backbone"
    cfg.MODEL.FPN.IN_FEATURES = list(cfg.MODEL.RESNETS.OUT_FEATURES)
    cfg.MODEL.RESNETS.NORM, cfg.MODEL.BACKBONE.FREEZE_AT = ("FrozenBN", 2) if frozen else ("BN", 0)
    model.detector.backbone, model.detector.pooler = _StockBackbone(cfg), StockPooler(model_spec(cfg))
    return model.to(cfg.MODEL.DEVICE)
