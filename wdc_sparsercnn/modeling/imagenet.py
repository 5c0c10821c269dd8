"""Starting a ResNet from ImageNet weights in torchvision's naming."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.modeling.wdc import WaveletDeformableConv


class LoadReport(NamedTuple):
    """What `load_imagenet` did."""

    copied: int  # convolutions that hold their pretrained kernel
    fitted: int  # WDC layers started from theirs, whose offsets and wavelet branch are new


def _layers(stem: nn.Module, stages: Sequence[nn.Module]) -> Iterator[tuple[Any, str, str]]:
    """Each layer that has a norm, with torchvision's names for its convolution and its norm."""
    yield stem, "conv1", "bn1"
    for number, stage in enumerate(stages, 1):
        for name, layer in stage.named_modules():
            if getattr(layer, "norm", None) is not None:
                block, role = name.split(".")
                conv, norm = ("downsample.0", "downsample.1") if role == "shortcut" else (role, f"bn{role[-1]}")
                yield layer, f"layer{number}.{block}.{conv}", f"layer{number}.{block}.{norm}"


@torch.no_grad()
def load_imagenet(resnet: Any, weights: Mapping[str, Tensor], source: str) -> LoadReport:
    """Fill every layer of a ResNet, or raise InputError.

    Args:
        resnet: ours, or Detectron2's.
        weights: the state dict of a torchvision or timm ResNet.
        source: what errors call it.
    """
    stem = getattr(resnet.stem, "conv1", resnet.stem)
    stages = list(resnet.stages.values() if isinstance(resnet.stages, nn.ModuleDict) else resnet.stages)
    taken: set[str] = set()

    def take(name: str, shape: tuple[int, ...]) -> Tensor:
        if name not in weights or weights[name].shape != shape:
            found = f"has the shape {tuple(weights[name].shape)}" if name in weights else "is missing"
            raise InputError(
                f"{source} is not a torchvision or timm ResNet of this depth: {name} should be {shape} but {found}"
            )
        taken.add(name)
        return weights[name].float()

    for number, stage in enumerate(stages, 1):
        if (extra := f"layer{number}.{len(list(stage.children()))}.conv1.weight") in weights:
            raise InputError(f"{source} is a deeper ResNet than the model: it has {extra}")

    copied = fitted = 0
    for layer, conv_name, norm_name in _layers(stem, stages):
        conv, channels = getattr(layer, "conv", layer), len(layer.norm.weight)
        for name, tensor in layer.norm.state_dict().items():
            if name != "num_batches_tracked":
                tensor.copy_(take(f"{norm_name}.{name}", (channels,)))
        if isinstance(conv, WaveletDeformableConv):
            conv.entry.fit_to_kernel(take(f"{conv_name}.weight", (channels, channels, 3, 3)))
            fitted += 1
        else:
            shape = (channels, 3, 7, 7) if layer is stem else tuple(conv.weight.shape)
            kernel = take(f"{conv_name}.weight", shape)
            # A grey model sees what the colour one would see in three equal channels.
            conv.weight.copy_(kernel.sum(1, keepdim=True) if conv.in_channels == 1 else kernel)
            copied += 1
    built = tuple(f"layer{number}." for number in range(1, len(stages) + 1))
    for name in weights:
        if name.startswith(built) and name not in taken and not name.endswith("num_batches_tracked"):
            raise InputError(f"{source} is not a plain ResNet: it has {name}. Name such a network in MODEL.TIMM.NAME")
    return LoadReport(copied, fitted)
