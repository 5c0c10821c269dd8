"""Any timm model with feature maps, as the network under a pyramid."""

import difflib
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any
from unittest.mock import patch

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.modeling.resnet import STRIDES


class TimmNetwork(nn.Module):
    """Gives maps at a ResNet's strides, whatever the model's own are, from images of any size.

    A stride that the model lacks is resampled from its nearest, as ViTDet does for a plain transformer. A model
    that takes only one size of image sees the image in windows of that size.

    Args:
        name: a name in `timm.list_models()`, with or without the tag of its weights. The weights start random.
        in_channels: 1 or 3.
        out_features: among res2 to res5, which stand for the strides 4 to 32.
    """

    def __init__(self, name: str, *, in_channels: int, out_features: Sequence[str]) -> None:
        super().__init__()
        import timm  # slow to import, and other models run without it

        if not timm.is_model(name):  # also refuses the names with which timm would read a hub or a folder
            nearest = difflib.get_close_matches(name, timm.list_models(), 1, 0)[0]
            raise InputError(f"MODEL.TIMM.NAME must name a timm model, such as {nearest}, not {name!r}")
        self.name = name
        self.options: dict[str, Any] = {"features_only": True, "in_chans": in_channels}
        self.out_strides = {stage: STRIDES[stage] for stage in out_features}
        try:
            offered = self._create().feature_info.info
        except (RuntimeError, AttributeError, AssertionError) as error:
            raise InputError(f"MODEL.TIMM.NAME {name} gives no feature maps: {error}") from None
        chosen = [_deepest_near(offered, stride) for stride in self.out_strides.values()]
        self.options["out_indices"] = indices = sorted(set(chosen))
        self.model = self._create()
        self.places = [indices.index(index) for index in chosen]
        self.out_channels = {
            stage: offered[index]["num_chs"] for stage, index in zip(out_features, chosen, strict=True)
        }
        self.channels_last = getattr(self.model, "output_fmt", None) == "NHWC"
        facts = self.model.pretrained_cfg
        self.window = tuple(facts["input_size"][1:]) if facts.get("fixed_input_size") else None

    def _create(self, **weights: Any) -> Any:
        import timm

        return timm.create_model(self.name, **self.options, **weights)

    def load_pretrained(self, weights: Mapping[str, Tensor] | None = None) -> None:
        """Load the state dict of the whole timm model, by default the one that timm downloads for its name."""
        overlay = None if weights is None else {"state_dict": dict(weights)}
        loaded, again = (self._create(pretrained=True, pretrained_cfg_overlay=overlay).state_dict() for _ in range(2))
        # timm leaves a layer random if the weights lack it, which shows as a difference between two tries.
        if lacking := [name for name, tensor in loaded.items() if not tensor.equal(again[name])]:
            raise InputError(f"they lack {lacking[0]} of {self.name}")
        self.model.load_state_dict(loaded)

    def forward(self, images: Tensor) -> list[Tensor]:
        """Images (N, C, H, W), whose sides are multiples of the coarsest stride: a map for each of `out_strides`."""
        if self.window is None:
            return self._maps(images)
        (count, _, height, width), (tall, wide) = images.shape, self.window
        rows, columns = (height + tall - 1) // tall, (width + wide - 1) // wide
        padded = F.pad(images, (0, columns * wide - width, 0, rows * tall - height))
        windows = padded.unflatten(3, (columns, wide)).unflatten(2, (rows, tall)).permute(0, 2, 4, 1, 3, 5)
        maps = []
        for x, stride in zip(self._maps(windows.flatten(0, 2)), self.out_strides.values(), strict=True):
            joined = x.unflatten(0, (count, rows, columns)).permute(0, 3, 1, 4, 2, 5).flatten(4, 5).flatten(2, 3)
            if tall % stride or wide % stride:
                joined = _resized(joined, rows * tall // stride, columns * wide // stride)
            for axis, extent in ((2, height), (3, width)):  # the tracer cannot tell the size of a slice here
                joined = joined.index_select(axis, torch.arange(extent // stride, device=x.device))
            maps.append(joined)
        return maps

    def _maps(self, images: Tensor) -> list[Tensor]:
        exporting = torch.compiler.is_exporting()
        with patch("timm.layers.padding.get_same_padding", _same_padding) if exporting else nullcontext():
            own = [x.permute(0, 3, 1, 2) if self.channels_last else x for x in self.model(images)]
        return [
            _resized(own[place], images.shape[2] // stride, images.shape[3] // stride)
            for place, stride in zip(self.places, self.out_strides.values(), strict=True)
        ]


def _deepest_near(offered: Sequence[dict[str, Any]], stride: int) -> int:
    """The index of the last of timm's maps whose stride is nearest to `stride`."""
    misfits = [max(x["reduction"] / stride, stride / x["reduction"]) for x in offered]
    return min(reversed(range(len(offered))), key=misfits.__getitem__)


def _same_padding(size: int, kernel_size: int, stride: int, dilation: int) -> int:
    """TensorFlow's padding for a size that the stride divides. The tracer never gets through timm's general formula."""
    return max((kernel_size - 1) * dilation + 1 - stride, 0)


def _resized(x: Tensor, height: int, width: int) -> Tensor:
    return x if x.shape[2:] == (height, width) else F.interpolate(x, (height, width), mode="bilinear")
