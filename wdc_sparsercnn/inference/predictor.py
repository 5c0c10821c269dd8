"""A trained model on images that it can take in one pass."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
import torch

from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.imagery.resample import resize_short_side, with_channels
from wdc_sparsercnn.inference.fold import fold_for_inference
from wdc_sparsercnn.inference.model_file import SHIPPED_MODEL, ModelFile, check_weights
from wdc_sparsercnn.modeling import build_detector
from wdc_sparsercnn.modeling.sparse_rcnn import LIKELY_SCORE, MOST_OBJECTS
from wdc_sparsercnn.runtime import autocast, choose_device, choose_precision, keep_freed_memory
from wdc_sparsercnn.structures.detections import Detections

MAX_PIXELS = 4096 * 4096


class NeedsTiles(InputError):
    """The image is too large or too crowded for one pass."""


class Predictor:
    def __init__(self, file: ModelFile, device: torch.device, dtype: torch.dtype, source: object = "the model") -> None:
        self.spec, self.class_names, self.score_threshold = file.spec, file.class_names, file.score_threshold
        self.device, self.dtype, self.source = device, dtype, source
        if device.type == "cpu":
            keep_freed_memory()
        with torch.random.fork_rng(devices=[]):  # loading must not disturb the caller's random numbers
            self._model = build_detector(file.spec)
        check_weights(self._model.state_dict(), file.weights, source)
        self._model.load_state_dict(file.weights)
        fold_for_inference(self._model.to(device), dtype)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike | None = None,
        device: str | torch.device | None = None,
        *,
        precision: str = "auto",
        scale: float | None = None,
    ) -> Self:
        """Load a model file, by default the shipped one, onto a GPU if there is one.

        Args:
            precision: "fp32", "bf16", "fp16", or "auto" for the lowest that the hardware computes natively.
            scale: magnify images by this, in place of the model's own resizing.
        """
        source, chosen = SHIPPED_MODEL if path is None else Path(path).expanduser(), choose_device(device)
        file = ModelFile.load(source)
        if scale is not None:
            file = replace(file, spec=replace(file.spec, min_size=0, scale=scale))
        return cls(file, chosen, choose_precision(chosen, precision), source)

    def threshold(self, asked: float | None) -> float:
        return self.score_threshold if asked is None else check_threshold(asked)

    @property
    def most_pixels(self) -> int:
        """In one image, before it is magnified."""
        return int(MAX_PIXELS / (1 if self.spec.min_size else max(self.spec.scale, 1) ** 2))

    def detect_pixels(
        self, pixels: np.ndarray, score_threshold: float | None = None, source: str = "the image"
    ) -> Detections:
        """One pass over pixels that are on the 0-255 scale of `read_image`."""
        threshold, (height, width) = self.threshold(score_threshold), pixels.shape[:2]
        if height * width > self.most_pixels:
            raise NeedsTiles(f"{source}: {width} x {height} is over the limit of {self.most_pixels:,} pixels")
        # Images go singly, so that no result depends on a neighbour.
        (found,) = self.predict([self.resized(pixels)], width, height, source)
        if self.spec.image_proposals and np.count_nonzero(found.scores >= max(threshold, LIKELY_SCORE)) > MOST_OBJECTS:
            raise NeedsTiles(f"{source}: it holds over {MOST_OBJECTS} objects, the most for one image")
        return found.above(threshold)

    def resized(self, pixels: np.ndarray) -> np.ndarray:
        spec = self.spec
        return resize_short_side(with_channels(pixels, len(spec.pixel_mean)), spec.min_size, spec.max_size, spec.scale)

    def predict(self, batch: Sequence[np.ndarray], width: int, height: int, source: str) -> list[Detections]:
        """A row for every proposal, in each of the `resized` copies of images that are `width` by `height`."""
        with torch.inference_mode(), autocast(self.device, self.dtype):
            found = self._model.detect(*self._model.collate([torch.tensor(x).permute(2, 0, 1) for x in batch]))
        boxes, scores, labels = (column.cpu().numpy() for column in found)
        if not np.isfinite(scores).all():
            raise InputError(f"{source}: the model overflowed in {self.dtype}. Try the precision fp32.")
        scale = np.array([width / batch[0].shape[1], height / batch[0].shape[0]] * 2, np.float32)
        boxes = np.minimum(boxes * scale, np.array([width, height] * 2, np.float32))
        return [Detections(*columns) for columns in zip(boxes, scores, labels, strict=True)]


def check_threshold(threshold: float) -> float:
    if not 0 <= threshold <= 1:
        raise InputError(f"a score threshold lies between 0 and 1, as in 0.4, but got {threshold}")
    return threshold
