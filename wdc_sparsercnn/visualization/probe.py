"""What happens inside a model on one image, in that image's pixels.

Every strided layer pads evenly, so cell i of a map with stride s is centred on the input's pixel i * s.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from wdc_sparsercnn.inference.model_file import ModelFile
from wdc_sparsercnn.inference.predictor import resize_for
from wdc_sparsercnn.modeling.resnet import STRIDES, ResNet
from wdc_sparsercnn.modeling.wdc import WaveletDeformableConv
from wdc_sparsercnn.structures.boxes import centre_and_size, from_centre
from wdc_sparsercnn.visualization.subjects import Point

_TAPS = np.array([(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1)])


class Heat(NamedTuple):
    """A map to paint over an image."""

    values: np.ndarray  # (rows, columns)
    box: np.ndarray  # (4,) the part of the image that they cover


class Sampling(NamedTuple):
    """Where a Dconv reads for one output cell, as x and y."""

    regular: np.ndarray  # (9, 2) where a plain 3x3 kernel reads
    learned: np.ndarray  # (groups, 9, 2)
    weights: np.ndarray  # (groups, 9)


class Tracks(NamedTuple):
    """Each of R proposals through S stages."""

    boxes: np.ndarray  # (S + 1, R, 4): the proposals, then each stage's boxes, none of them clipped
    scores: np.ndarray  # (S, R) of the best class


class _Call(NamedTuple):
    inputs: tuple[Any, ...]
    output: Any


class Probe:
    """The model of `file`, with all its layers still apart. Folding for inference would hide them from hooks.

    Each method runs it once on `pixels`: uint8 (H, W) or (H, W, 3). Layers are named as the keys of `wdc_layers`.
    """

    def __init__(self, file: ModelFile) -> None:
        self.spec = file.spec
        self.model = cast(Any, file.build())
        self.network = getattr(self.model.backbone, "bottom_up", self.model.backbone)
        own: dict[str, Any] = dict(self.network.stages.items()) if isinstance(self.network, ResNet) else {}
        # Any other network shows only the maps that it returns, named for their strides.
        self.backbone_stages = own or {f"res{x.bit_length() - 1}": None for x in self.model.backbone.strides}
        self.wdc_layers: dict[str, Any] = {
            f"{name}.{index}": block.conv2.conv
            for name, stage in own.items()
            for index, block in enumerate(stage)
            if isinstance(block.conv2.conv, WaveletDeformableConv)
        }

    def feature_maps(self, pixels: np.ndarray, stages: Sequence[str]) -> list[Heat]:
        """The mean magnitude over the channels of each stage's output."""
        if not isinstance(self.network, ResNet):
            run = _Run(self, pixels, [self.network])
            maps = dict(zip(self.backbone_stages, run.calls[0].output, strict=True))
            return [run.heat(maps[name][0], run.stride_of(maps[name])) for name in stages]
        run = _Run(self, pixels, [self.backbone_stages[name] for name in stages])
        return [run.heat(c.output[0], STRIDES[name]) for name, c in zip(stages, run.calls, strict=True)]

    def wavelet_bands(self, pixels: np.ndarray, layer: str) -> list[Heat]:
        """The low, horizontal, vertical and diagonal bands, as the layer's Dconvs receive them."""
        wdc = self.wdc_layers[layer]
        run = _Run(self, pixels, [wdc.entry, wdc.low, wdc.high])
        whole, low, high = run.calls
        stride = run.stride_of(whole.output)
        bands = [low.inputs[0][0], *high.inputs[0][0].chunk(3)]
        # A Haar cell lies between two of the map's. A longer filter overhangs the map, and so starts earlier.
        overhang = bands[0].shape[-1] - (whole.output.shape[-1] + 1) // 2
        return [run.heat(band, 2 * stride, (0.5 - overhang) * stride) for band in bands]

    def sampling_points(self, pixels: np.ndarray, layers: Sequence[str], point: Point) -> list[Sampling]:
        """Where each layer's first Dconv reads, for its output cell nearest to `point`."""
        run = _Run(self, pixels, [self.wdc_layers[name].entry.taps for name in layers])
        samplings = []
        for name, call in zip(layers, run.calls, strict=True):
            offsets, weights = (x[0].numpy() for x in call.output)
            stride, step = run.stride_of(call.inputs[0]), self.wdc_layers[name].entry.stride
            nearest = np.rint((np.array(point) * run.scale - 0.5) / (stride * step)).astype(int)
            column, row = cell = nearest.clip(0, (offsets.shape[1] - 1, offsets.shape[0] - 1))
            regular = cell * step + _TAPS
            grid, learned = (run.to_image(taps * stride + 0.5) for taps in (regular, regular + offsets[row, column]))
            samplings.append(Sampling(grid, learned, weights[row, column]))
        return samplings

    def tracks(self, pixels: np.ndarray) -> Tracks:
        """Each proposal's box and score, stage by stage."""
        return _Run(self, pixels, self.model.stages).tracks()

    def attention(self, pixels: np.ndarray, stage: int) -> tuple[np.ndarray, np.ndarray, Tracks]:
        """PEMA's weights (R, heads, rows, columns) in a stage counted from 0, the RoIs (R, 4), and the tracks."""
        pema = self.model.stages[stage].interaction
        run = _Run(self, pixels, [*self.model.stages, pema])
        queries, rois, boxes, _ = run.calls.pop().inputs
        weights = pema.attend(queries, rois)[0][0].unflatten(-1, (self.spec.roi_size, -1))
        centre, size = centre_and_size(boxes[0])
        return weights.numpy(), run.to_image(from_centre(centre, size * self.spec.roi_context).numpy()), run.tracks()


class _Run:
    """One pass over an image, which keeps the last call of each watched layer: a crowd repeats the head."""

    def __init__(self, probe: Probe, pixels: np.ndarray, watched: Sequence[nn.Module]) -> None:
        image = resize_for(probe.spec, pixels)
        self._size = np.array(image.shape[1::-1])
        self.scale = self._size / pixels.shape[1::-1]
        batch, sizes = probe.model.collate([torch.tensor(image).permute(2, 0, 1)])
        self._width = batch.shape[-1]
        seen: dict[nn.Module, _Call] = {}

        def keep(layer: nn.Module, inputs: tuple[Any, ...], output: Any) -> None:
            seen[layer] = _Call(inputs, output)

        hooks = [layer.register_forward_hook(keep) for layer in watched]
        try:
            probe.model.detect(batch, sizes)
        finally:
            for hook in hooks:
                hook.remove()
        self.calls = [seen[layer] for layer in watched]

    def stride_of(self, features: Tensor) -> int:
        return self._width // features.shape[-1]

    def to_image(self, places: np.ndarray) -> np.ndarray:
        """Points (..., 2) or boxes (..., 4), from the resized image to the user's."""
        return places / np.resize(self.scale, places.shape[-1])

    def heat(self, features: Tensor, stride: int, shift: float = 0) -> Heat:
        """The cells that cover the image. The last is repeated where the map stops short of the edge."""
        origin = 0.5 + shift - stride / 2
        first, ends = int(-origin // stride), np.ceil((self._size - origin) / stride).astype(int)
        magnitude = features.abs().mean(0).numpy()
        values = magnitude.take(range(first, ends[1]), 0, mode="clip").take(range(first, ends[0]), 1, mode="clip")
        return Heat(values, self.to_image(origin + stride * np.array([first, first, *ends])))

    def tracks(self) -> Tracks:
        """For a run that watched the head's stages."""
        boxes = torch.cat([self.calls[0].inputs[2], *(call.output[2] for call in self.calls)])
        logits = torch.cat([call.output[1] for call in self.calls])
        return Tracks(self.to_image(boxes.numpy()), logits.amax(-1).sigmoid().numpy())
