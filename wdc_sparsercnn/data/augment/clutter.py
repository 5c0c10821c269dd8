"""Where an image holds things that are not ships but could pass for them: coast, islets, wakes."""

from typing import NamedTuple

import numpy as np

_CELL = 8
_SPECKLE_MARGIN = 3.0  # in typical steps between the sea's cells


class Clutter(NamedTuple):
    """Cells that stand out from their neighbours, outside every labelled box."""

    centres: np.ndarray  # (n, 2): x, y in pixels
    cumulative: np.ndarray  # (n,): the running sum of their contrasts

    @classmethod
    def of(cls, image: np.ndarray, boxes: np.ndarray) -> "Clutter":
        """That of an `image` (H, W, C) whose ships are in `boxes` (n, 4)."""
        rows, columns = image.shape[0] // _CELL, image.shape[1] // _CELL
        if min(rows, columns) < 3:
            return cls(np.zeros((0, 2)), np.zeros(0))
        cells = image[: rows * _CELL, : columns * _CELL].reshape(rows, _CELL, -1).mean(1, np.float32)
        cells = cells.reshape(rows, columns, -1).mean(2)
        padded = np.pad(cells, 2, "edge")
        contrast = cells - np.minimum.reduce([padded[:-4, 2:-2], padded[4:, 2:-2], padded[2:-2, :-4], padded[2:-2, 4:]])
        contrast -= _SPECKLE_MARGIN * np.median(np.abs(np.diff(cells))) + 5
        for x1, y1, x2, y2 in (boxes / _CELL).astype(int):
            contrast[max(y1 - 1, 0) : y2 + 2, max(x1 - 1, 0) : x2 + 2] = 0
        y, x = np.nonzero(contrast > 0)
        centres = (np.stack([x, y], 1) + 0.5) * _CELL
        return cls(centres.astype(np.float32), np.cumsum(contrast[y, x]))

    @property
    def amount(self) -> float:
        """The sum of the contrasts: 0 on plain sea."""
        return float(self.cumulative[-1]) if len(self.cumulative) else 0.0

    def draw(self, rng: np.random.Generator) -> np.ndarray | None:
        """A point, by contrast."""
        return self.centres[self.cumulative.searchsorted(rng.random() * self.amount)] if self.amount else None
