"""Our backbones under Detectron2's heads, and Detectron2's backbones under ours."""

from typing import Any

import torch.nn.functional as F
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, Backbone
from detectron2.modeling.backbone.fpn import FPN, LastLevelP6P7
from torch import Tensor, channels_last, nn

from wdc_sparsercnn.engine.config import backbone_config, model_spec
from wdc_sparsercnn.engine.watching import watched_config
from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.modeling import BACKBONES, FeaturePyramid, ModelSpec, build_backbone, build_resnet
from wdc_sparsercnn.modeling.layers import ConvNorm
from wdc_sparsercnn.modeling.registry import not_registered
from wdc_sparsercnn.modeling.resnet import ResNet
from wdc_sparsercnn.modeling.sparse_rcnn import PAD_MULTIPLE
from wdc_sparsercnn.modeling.wdc import WaveletDeformableConv

_HEADS = {"GeneralizedRCNN": ("RPN", "ROI_HEADS"), "RetinaNet": ("RETINANET",), "BaselineFCOS": ("RETINANET",)}
_NORMS = ("BN", "SyncBN", "FrozenBN")


class _FrozenNorm(nn.BatchNorm2d):
    """Unlike Detectron2's, it keeps batch norm's state dict, so its weights load into any copy of the model."""

    def train(self, mode: bool = True) -> "_FrozenNorm":
        return super().train(False)


def freeze(model: nn.Module, cfg: CfgNode) -> None:
    """Apply `MODEL.BACKBONE.FREEZE_AT` and FrozenBN to our ResNet, if `model` has one. No new WDC may be frozen."""
    if (resnet := next((module for module in model.modules() if isinstance(module, ResNet)), None)) is None:
        return
    if cfg.MODEL.RESNETS.NORM not in _NORMS:
        raise InputError(f"MODEL.RESNETS.NORM must be one of {', '.join(_NORMS)}, not {cfg.MODEL.RESNETS.NORM!r}")
    frozen = nn.ModuleList([resnet.stem, *resnet.stages.values()][: cfg.MODEL.BACKBONE.FREEZE_AT])
    if any(isinstance(layer, WaveletDeformableConv) for layer in frozen.modules()):
        raise InputError("MODEL.BACKBONE.FREEZE_AT would freeze a WDC layer. Lower it, or change MODEL.WDC.STAGES.")
    frozen.requires_grad_(False)
    for layer in (resnet if cfg.MODEL.RESNETS.NORM == "FrozenBN" else frozen).modules():
        if isinstance(layer, ConvNorm):
            layer.norm = _FrozenNorm(len(layer.norm.get_parameter("weight"))).requires_grad_(False).eval()


class _ResNetBackbone(Backbone):
    def __init__(self, resnet: ResNet) -> None:
        super().__init__()
        self.resnet = resnet
        self._out_features = list(resnet.out_channels)
        self._out_feature_channels, self._out_feature_strides = resnet.out_channels, resnet.out_strides

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return dict(zip(self._out_features, self.resnet(images.contiguous(memory_format=channels_last)), strict=True))


class _PyramidBackbone(Backbone):
    """Adds a coarser level by subsampling, as Detectron2's FPN does for its RPN."""

    def __init__(self, pyramid: Any, channels: int) -> None:
        super().__init__()
        self.pyramid = pyramid
        strides = [*pyramid.strides, 2 * pyramid.strides[-1]]
        self._out_feature_strides = {f"p{stride.bit_length() - 1}": stride for stride in strides}
        self._out_features = list(self._out_feature_strides)
        self._out_feature_channels = dict.fromkeys(self._out_features, channels)

    @property
    def size_divisibility(self) -> int:
        return self.pyramid.strides[-1]

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        maps = self.pyramid(images.contiguous(memory_format=channels_last))
        return dict(zip(self._out_features, [*maps, F.max_pool2d(maps[-1], 1, 2)], strict=True))


def _checked(cfg: CfgNode, backbone: Backbone) -> Backbone:
    """Detectron2's heads answer a level that the backbone lacks with a bare KeyError."""
    levels = list(backbone.output_shape())
    for head in _HEADS.get(cfg.MODEL.META_ARCHITECTURE, ()):
        if not set(wanted := cfg.MODEL[head].IN_FEATURES) <= set(levels):
            raise InputError(
                f"MODEL.{head}.IN_FEATURES is {wanted}, but with these MODEL.RESNETS.OUT_FEATURES the backbone "
                f"gives only {levels}"
            )
    return backbone


def _resnet_backbone(cfg: CfgNode) -> _ResNetBackbone:
    resnet = build_resnet(model_spec(cfg))
    freeze(resnet, cfg)
    return _ResNetBackbone(resnet)


def _one_stage_pyramid(cfg: CfgNode, *, extend_pyramid: bool) -> Backbone:
    """Detectron2's FPN, with two coarser levels made from the last level, or else from the last stage."""
    bottom_up, width = _resnet_backbone(cfg), cfg.MODEL.FPN.OUT_CHANNELS
    *_, (stage, channels) = (stages := bottom_up.resnet.out_channels).items()
    top = LastLevelP6P7(width, width, f"p{stage[-1]}") if extend_pyramid else LastLevelP6P7(channels, width, stage)
    return _checked(cfg, FPN(bottom_up, list(stages), width, top_block=top))


@BACKBONE_REGISTRY.register()
def build_wdc_resnet_backbone(cfg: CfgNode, input_shape: ShapeSpec) -> Backbone:
    """Our ResNet with no pyramid: the maps res2 to res5."""
    return _checked(cfg, _resnet_backbone(cfg))


@BACKBONE_REGISTRY.register()
def build_wdc_retinanet_fpn_backbone(cfg: CfgNode, input_shape: ShapeSpec) -> Backbone:
    """Our ResNet under RetinaNet's pyramid."""
    return _one_stage_pyramid(cfg, extend_pyramid=False)


@BACKBONE_REGISTRY.register()
def build_wdc_fcos_fpn_backbone(cfg: CfgNode, input_shape: ShapeSpec) -> Backbone:
    """Our ResNet under FCOS's pyramid."""
    return _one_stage_pyramid(cfg, extend_pyramid=True)


def _expose(name: str) -> None:
    """Put a backbone of `BACKBONES` into Detectron2's registry."""

    def build(cfg: CfgNode, input_shape: ShapeSpec) -> Backbone:
        spec = model_spec(cfg, backbone=name)  # `cfg` may name a user's backbone that wraps this one
        pyramid = build_backbone(spec)
        freeze(pyramid, cfg)
        return _checked(cfg, _PyramidBackbone(pyramid, spec.fpn_channels))

    build.__name__ = name
    BACKBONE_REGISTRY.register(build)


BACKBONES.follow(_expose)


class _ListedMaps(nn.Module):
    """A backbone of Detectron2's that gives a list of the maps named in `shapes`."""

    def __init__(self, backbone: Backbone, shapes: dict[str, ShapeSpec]) -> None:
        super().__init__()
        self.backbone = backbone
        self.out_channels = {name: shape.channels for name, shape in shapes.items()}
        self.out_strides = {name: shape.stride for name, shape in shapes.items()}
        self.strides = list(self.out_strides.values())

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = self.backbone(images)
        return [maps[name] for name in self.out_strides]


def adapt_backbone(spec: ModelSpec) -> nn.Module:
    """A backbone from Detectron2's registry, in the form that our head takes.

    If all its maps have `spec.fpn_channels` channels, they are the pyramid. Otherwise ours goes on top of them.
    """
    if spec.backbone not in BACKBONE_REGISTRY:
        raise not_registered("backbone", spec.backbone, BACKBONE_REGISTRY)
    cfg = backbone_config(spec)
    resnets = cfg.MODEL.RESNETS
    resnets.NORM = resnets.NORM.replace("SyncBN", "BN")  # the trainer shares the statistics where it can
    if resnets.DEPTH < 50 and "MODEL.RESNETS.RES2_OUT_CHANNELS" not in spec.detectron2_keys:
        resnets.RES2_OUT_CHANNELS = 64  # the only value that such a ResNet takes
    cfg.MODEL.FPN.IN_FEATURES = cfg.MODEL.FPN.IN_FEATURES or list(resnets.OUT_FEATURES)
    backbone = BACKBONE_REGISTRY.get(spec.backbone)(watched_config(cfg), ShapeSpec(channels=len(spec.pixel_mean)))
    if isinstance(backbone, FPN):  # its extra levels are for anchors, and need a res5
        backbone.top_block, backbone._out_features = None, backbone._out_features[: len(backbone.in_features)]
    shapes = {name: shape for name, shape in backbone.output_shape().items() if shape.stride <= PAD_MULTIPLE}
    listed = _ListedMaps(backbone, dict(sorted(shapes.items(), key=lambda item: item[1].stride)))
    return listed if set(listed.out_channels.values()) == {spec.fpn_channels} else FeaturePyramid(listed, spec)


def find_bottom_up(model: nn.Module) -> nn.Module | None:
    """The network under a detector's pyramid, or else its whole backbone: the part that is usually pretrained."""
    for name in ("bottom_up", "backbone"):
        for module in model.modules():
            if isinstance(found := getattr(module, name, None), nn.Module):
                return found
    return None
