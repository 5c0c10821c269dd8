"""Starting a ResNet from ImageNet weights in torchvision's naming."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.modeling.layers import ConvNorm
from wdc_sparsercnn.modeling.resnet import ResNet
from wdc_sparsercnn.modeling.wdc import WaveletDeformableConv


class LoadReport(NamedTuple):
    copied: int  # convolutions that hold their pretrained kernel
    fitted: int  # WDC layers fitted to theirs, whose offsets and wavelet branch are new


def _layers(resnet: ResNet) -> Iterator[tuple[ConvNorm, str, str]]:
    """Each layer, with torchvision's names for its convolution and its norm."""
    yield resnet.stem, "conv1", "bn1"
    for number, stage in enumerate(resnet.stages.values(), 1):
        for name, layer in stage.named_modules():
            if isinstance(layer, ConvNorm):
                block, role = name.split(".")
                conv, norm = ("downsample.0", "downsample.1") if role == "shortcut" else (role, f"bn{role[-1]}")
                yield layer, f"layer{number}.{block}.{conv}", f"layer{number}.{block}.{norm}"


@torch.no_grad()
def load_imagenet(resnet: ResNet, weights: Mapping[str, Tensor], source: str) -> LoadReport:
    """Fill every layer of `resnet`, or raise InputError naming `source`."""

    def take(name: str, shape: tuple[int, ...]) -> Tensor:
        if name not in weights or weights[name].shape != shape:
            found = f"has the shape {tuple(weights[name].shape)}" if name in weights else "is missing"
            raise InputError(
                f"{source} is not a torchvision or timm ResNet of this depth: {name} should be {shape} but {found}"
            )
        return weights[name].float()

    for number, stage in enumerate(resnet.stages.values(), 1):
        if (extra := f"layer{number}.{len(list(stage.children()))}.conv1.weight") in weights:
            raise InputError(f"{source} is a deeper ResNet than the model: it has {extra}")

    copied = fitted = 0
    for layer, conv_name, norm_name in _layers(resnet):
        channels = layer.norm.get_parameter("weight").shape[0]
        for name, tensor in layer.norm.state_dict().items():
            if name != "num_batches_tracked":
                tensor.copy_(take(f"{norm_name}.{name}", (channels,)))
        if isinstance(layer.conv, WaveletDeformableConv):
            layer.conv.entry.fit_to_kernel(take(f"{conv_name}.weight", (channels, channels, 3, 3)))
            fitted += 1
        elif isinstance(layer.conv, nn.Conv2d):
            shape = (64, 3, 7, 7) if layer is resnet.stem else tuple(layer.conv.weight.shape)
            kernel = take(f"{conv_name}.weight", shape)
            # A grey model sees what the colour one would see in three equal channels.
            layer.conv.weight.copy_(kernel.sum(1, keepdim=True) if layer.conv.in_channels == 1 else kernel)
            copied += 1
    return LoadReport(copied, fitted)
