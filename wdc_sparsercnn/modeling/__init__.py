"""The detector in plain PyTorch."""

from wdc_sparsercnn.modeling.build import build_backbone, build_detector, build_resnet
from wdc_sparsercnn.modeling.sparse_rcnn import SparseRCNN
from wdc_sparsercnn.modeling.spec import LossSpec, ModelSpec

__all__ = ["LossSpec", "ModelSpec", "SparseRCNN", "build_backbone", "build_detector", "build_resnet"]
