"""From a `ModelSpec` to a model: the one place that builds it, for training and inference alike."""

from functools import partial

import torch
from torch import nn

from wdc_sparsercnn.modeling.dynamic_conv import DynamicConv
from wdc_sparsercnn.modeling.fpn import FeaturePyramid
from wdc_sparsercnn.modeling.head import SelfAttention, Stage
from wdc_sparsercnn.modeling.pema import PositionEncodedAttention
from wdc_sparsercnn.modeling.pooler import Pooler
from wdc_sparsercnn.modeling.proposals import ImageProposals, LearnedProposals
from wdc_sparsercnn.modeling.resnet import ResNet
from wdc_sparsercnn.modeling.sparse_rcnn import SparseRCNN
from wdc_sparsercnn.modeling.spec import ModelSpec
from wdc_sparsercnn.modeling.wdc import DeformableConv, WaveletDeformableConv

_PROPOSAL_STRIDE = 8
_FIRST_SHRINK = -0.5  # takes a whole-image box down through every pyramid level, so that each gets a gradient


def _channels_last(module: nn.Module) -> None:
    module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def build_resnet(spec: ModelSpec) -> ResNet:
    wdc = partial(
        WaveletDeformableConv, group_channels=spec.group_channels, keep_kernel=spec.keep_kernel, wavelet=spec.wavelet
    )
    resnet = ResNet(
        depth=spec.depth,
        in_channels=len(spec.pixel_mean),
        out_features=spec.out_features,
        make_convs=dict.fromkeys(spec.wdc_stages if spec.wdc else (), wdc),
    )
    _channels_last(resnet)
    return resnet


def build_backbone(spec: ModelSpec) -> FeaturePyramid:
    def make_output() -> nn.Module:
        if spec.deformable_fpn:
            return DeformableConv(spec.fpn_channels, group_channels=spec.group_channels, bias=True)
        return nn.Conv2d(spec.fpn_channels, spec.fpn_channels, 3, padding=1)

    pyramid = FeaturePyramid(build_resnet(spec), channels=spec.fpn_channels, make_output=make_output)
    _channels_last(pyramid)
    return pyramid


def _build_proposals(spec: ModelSpec, strides: list[int]) -> nn.Module:
    if not spec.image_proposals:
        return LearnedProposals(count=spec.num_proposals, width=spec.width)
    stride = min(strides, key=lambda stride: abs(stride - _PROPOSAL_STRIDE))
    return ImageProposals(
        count=spec.num_proposals,
        train_count=spec.train_proposals or spec.num_proposals,
        width=spec.width,
        channels=spec.fpn_channels,
        level=strides.index(stride),
        stride=stride,
    )


def _build_interaction(spec: ModelSpec) -> nn.Module:
    if not spec.pema:
        return DynamicConv(
            width=spec.width, channels=spec.fpn_channels, hidden=spec.dynamic_channels, roi_size=spec.roi_size
        )
    return PositionEncodedAttention(
        width=spec.width,
        channels=spec.fpn_channels,
        num_heads=spec.num_heads,
        roi_size=spec.roi_size,
        bin_embedding=spec.bin_embedding,
        centred_position=spec.centred_position,
    )


def _build_stage(spec: ModelSpec) -> Stage:
    stage = Stage(
        attention=SelfAttention(spec.width, spec.num_heads, spec.overlap_attention),
        interaction=_build_interaction(spec),
        readout=nn.Linear(spec.roi_size**2 * spec.fpn_channels, spec.width) if spec.roi_readout else None,
        width=spec.width,
        feedforward=spec.feedforward,
        class_layers=spec.class_layers,
        box_layers=spec.box_layers,
        num_classes=spec.num_classes,
        delta_weights=spec.delta_weights,
    )
    if not spec.image_proposals:
        stage.start_shrinking(_FIRST_SHRINK)
    return stage


def build_detector(spec: ModelSpec) -> SparseRCNN:
    """A model with random weights."""
    backbone = build_backbone(spec)
    detector = SparseRCNN(
        backbone=backbone,
        proposals=_build_proposals(spec, backbone.strides),
        pooler=Pooler(
            stride=backbone.strides[0], size=spec.roi_size, samples=spec.roi_samples, context=spec.roi_context
        ),
        stages=[_build_stage(spec) for _ in range(spec.num_stages)],
        pixel_mean=spec.pixel_mean,
        pixel_std=spec.pixel_std,
    )
    _channels_last(detector)
    return detector
