"""Sparse R-CNN from Detectron2's stock parts, as the official code assembles it: the benchmark's opponent."""

from collections.abc import Sequence

from detectron2.config import CfgNode
from detectron2.modeling.poolers import ROIPooler
from detectron2.structures import Boxes
from torch import Tensor, contiguous_format, nn

from wdc_sparsercnn.engine.config import model_spec
from wdc_sparsercnn.engine.meta_arch import WDCSparseRCNN
from wdc_sparsercnn.modeling import ModelSpec

_LEVELS = (2, 3, 4, 5)


class StockPooler(nn.Module):
    """Detectron2's pooler, with the arguments and the result of our `Pooler`."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.pooler = ROIPooler(spec.roi_size, [0.5**level for level in _LEVELS], spec.roi_samples, "ROIAlignV2")

    def forward(self, features: Sequence[Tensor], boxes: Tensor) -> Tensor:
        """Maps (N, C, h, w) and boxes (N, R, 4) to RoIs (N, R, bins, C)."""
        pooled = self.pooler(list(features), [Boxes(own) for own in boxes.detach()])
        return pooled.flatten(2).mT.unflatten(0, boxes.shape[:2])


def build_stock_model(cfg: CfgNode, *, frozen: bool) -> WDCSparseRCNN:
    """`cfg` is `sparse_rcnn.yaml`. Its head and loss are ours, which use only stock operators.

    With `frozen`, the norms, the stem and res2 do not train, which is the official setting.
    """
    cfg = cfg.clone()
    cfg.MODEL.BACKBONE.NAME = "build_resnet_fpn_backbone"
    cfg.MODEL.RESNETS.NORM, cfg.MODEL.BACKBONE.FREEZE_AT = ("FrozenBN", 2) if frozen else ("BN", 0)
    model = WDCSparseRCNN(cfg)
    model.detector.pooler = StockPooler(model_spec(cfg))
    # The official code keeps the channels first.
    model.detector.backbone.to(memory_format=contiguous_format)
    model.detector.backbone.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())
    return model.to(cfg.MODEL.DEVICE)
