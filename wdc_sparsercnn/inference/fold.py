"""Rewriting a trained model into a faster one with the same results, for inference only."""

import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from wdc_sparsercnn.modeling.layers import ConvNorm
from wdc_sparsercnn.ops import kernel_name


def fold_for_inference(model: nn.Module, dtype: torch.dtype) -> None:
    """Fold each norm into the convolution before it, in place. The model then stays on its device."""
    model.eval().requires_grad_(False)
    for layer in model.modules():
        if isinstance(layer, ConvNorm) and isinstance(layer.conv, nn.Conv2d) and isinstance(layer.norm, nn.BatchNorm2d):
            layer.conv, layer.norm = fuse_conv_bn_eval(layer.conv, layer.norm), nn.Identity()
    if kernel_name(next(model.parameters()).device, dtype) == "numba":
        from wdc_sparsercnn.inference.cpu_layers import pack_layers  # imports Numba, which a GPU does not need

        pack_layers(model, dtype)
