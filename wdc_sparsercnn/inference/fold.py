"""Rewriting a trained model into a faster one with the same results, for inference only."""

import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from wdc_sparsercnn.modeling.layers import ConvNorm


def fold_for_inference(model: nn.Module, dtype: torch.dtype) -> None:
    """Fold each norm into the convolution before it, in place."""
    model.eval().requires_grad_(False)
    for layer in model.modules():
        if (
            isinstance(layer, ConvNorm)
            and isinstance(layer.conv, nn.Conv2d)
            and isinstance(layer.norm, nn.BatchNorm2d)
        ):
            layer.conv, layer.norm = fuse_conv_bn_eval(layer.conv, layer.norm), nn.Identity()
