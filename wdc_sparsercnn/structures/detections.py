"""`Detections`: the boxes that a model found in one image."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Detections:
    """One image's ships, the surest first.

    Attributes:
        boxes: (n, 4) float32: x1, y1, x2, y2 in the input's pixels.
        scores: (n,) float32, from 0 to 1.
        labels: (n,) int64: indices into `Detector.class_names`.
    """

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray

    @classmethod
    def empty(cls) -> "Detections":
        """No ships."""
        return cls(np.zeros((0, 4), np.float32), np.zeros(0, np.float32), np.zeros(0, np.int64))

    @classmethod
    def concatenate(cls, parts: Iterable["Detections"]) -> "Detections":
        """The rows of all `parts`, in the order given."""
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in (cls.empty(), *parts)), strict=True)))

    def __len__(self) -> int:
        return len(self.scores)

    def take(self, rows: np.ndarray) -> "Detections":
        """The chosen `rows`: indices, or a mask (n,)."""
        return Detections(self.boxes[rows], self.scores[rows], self.labels[rows])

    def above(self, threshold: float) -> "Detections":
        """Those whose score reaches `threshold`, and that have an area."""
        return self.take((self.scores >= threshold) & (self.boxes[:, 2:] > self.boxes[:, :2]).all(1))
