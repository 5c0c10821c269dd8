"""`Detector`: an image in, ships out."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import overload

import numpy as np
import torch

from wdc_sparsercnn.data.images import as_image, read_image
from wdc_sparsercnn.data.resample import resize_short_side, with_channels
from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.inference.fold import fold_for_inference
from wdc_sparsercnn.inference.model_file import SHIPPED_MODEL, ModelFile, check_weights
from wdc_sparsercnn.modeling import build_detector
from wdc_sparsercnn.modeling.detector import LIKELY_SCORE, MOST_OBJECTS
from wdc_sparsercnn.runtime import autocast, choose_device, choose_precision, keep_freed_memory

MAX_PIXELS = 4096 * 4096

Source = str | os.PathLike | np.ndarray


@dataclass(frozen=True, eq=False)
class Detections:
    """One image's ships, the surest first."""

    boxes: np.ndarray  # (n, 4) float32: x1, y1, x2, y2 in the input's pixels
    scores: np.ndarray  # (n,) float32, from 0 to 1
    labels: np.ndarray  # (n,) int64: indices into `Detector.class_names`

    def __len__(self) -> int:
        return len(self.scores)


class Detector:
    """A trained model, ready to use: `Detector.load()("harbour.png").boxes`."""

    def __init__(self, file: ModelFile, device: torch.device, dtype: torch.dtype, source: object = "the model") -> None:
        self.spec, self.class_names, self.score_threshold = file.spec, file.class_names, file.score_threshold
        self.device, self.dtype = device, dtype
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
    ) -> "Detector":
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

    @overload
    def __call__(self, image: Source, score_threshold: float | None = None) -> Detections: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, image: Sequence[Source], score_threshold: float | None = None) -> list[Detections]: ...

    def __call__(
        self, image: Source | Sequence[Source], score_threshold: float | None = None
    ) -> Detections | list[Detections]:
        """Find ships in a file or an array (H, W) or (H, W, C). A list gives a list."""
        if isinstance(image, list | tuple):
            return [self(one, score_threshold) for one in image]
        if isinstance(image, str | os.PathLike):
            return self.detect_pixels(read_image(Path(image).expanduser()), score_threshold, os.fspath(image))
        return self.detect_pixels(as_image(np.asanyarray(image)), score_threshold)

    def detect_pixels(
        self, pixels: np.ndarray, score_threshold: float | None = None, source: str = "the image"
    ) -> Detections:
        """Like calling the detector, for pixels that are already on the 0-255 scale of `read_image`."""
        threshold = self.score_threshold if score_threshold is None else check_threshold(score_threshold)
        height, width = pixels.shape[:2]
        magnification = 1 if self.spec.min_size else max(self.spec.scale, 1) ** 2
        if height * width * magnification > MAX_PIXELS:
            limit = f"{MAX_PIXELS / magnification:,.0f} pixels"
            raise InputError(f"{source}: {width} x {height} is over the limit of {limit}. Cut it into tiles.")
        resized = resize_short_side(
            with_channels(pixels, len(self.spec.pixel_mean)), self.spec.min_size, self.spec.max_size, self.spec.scale
        )
        # Images go singly, so that no result depends on a neighbour.
        with torch.inference_mode(), autocast(self.device, self.dtype):
            found = self._model.detect(*self._model.collate([torch.tensor(resized).permute(2, 0, 1)]))
        boxes, scores, labels = (column[0].cpu().numpy() for column in found)
        if not np.isfinite(scores).all():
            raise InputError(f"{source}: the model overflowed in {self.dtype}. Try the precision fp32.")
        if self.spec.image_proposals and np.count_nonzero(scores >= max(threshold, LIKELY_SCORE)) > MOST_OBJECTS:
            raise InputError(
                f"{source}: it holds over {MOST_OBJECTS} objects, the most for one image. Cut it into tiles."
            )
        scale = np.array([width / resized.shape[1], height / resized.shape[0]] * 2, np.float32)
        boxes = np.minimum(boxes * scale, np.array([width, height] * 2, np.float32))
        kept = (scores >= threshold) & (boxes[:, 2:] > boxes[:, :2]).all(1)
        return Detections(boxes[kept], scores[kept], labels[kept])


def check_threshold(threshold: float) -> float:
    if not 0 <= threshold <= 1:
        raise InputError(f"a score threshold lies between 0 and 1, as in 0.4, but got {threshold}")
    return threshold
