"""Choosing what a crop shows: a ship, or clutter that could pass for one."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from wdc_sparsercnn.data.augment.clutter import Clutter
from wdc_sparsercnn.data.records import ImageRecord

TRIES = 6
_PLAIN_SEA_WEIGHT = 25.0  # against the root of an image's clutter, which is about 150 for a harbour
_CLUTTER_BOX = np.array([-8, -8, 8, 8])


class Pool:
    """Images to draw from, the hard ones more often. `read` gives a record's pixels, as (H, W, C)."""

    def __init__(self, records: Sequence[ImageRecord], read: Callable[[ImageRecord], np.ndarray]) -> None:
        self.records, self.read = records, read
        # The root keeps a crowded harbour from filling every canvas. Long ships count more: they often do not fit.
        lengths = [(record.boxes[:, 2:] - record.boxes[:, :2]).max(1).clip(min=32).sum() for record in records]
        self._cumulative_weight = np.cumsum(np.sqrt(lengths))
        self._clutter_of: dict[int, Clutter] = {}

    def ship(self, room: np.ndarray, rng: np.random.Generator) -> tuple[ImageRecord, int] | None:
        """An image and the index of a ship in it that fits in `room` (width, height), if one is found."""
        for _ in range(TRIES):
            candidates = self._cumulative_weight.searchsorted(rng.random(3) * self._cumulative_weight[-1])
            record = self.records[self._prefer_cluttered(candidates, _PLAIN_SEA_WEIGHT, rng)]
            if len(record.boxes):
                index = int(rng.integers(len(record.boxes)))
                if (record.boxes[index, 2:] - record.boxes[index, :2] <= room).all():
                    return record, index
        return None

    def clutter(self, rng: np.random.Generator) -> tuple[ImageRecord, np.ndarray | None]:
        """An image, and a box (4,) around some of its clutter if it has any."""
        index = self._prefer_cluttered(rng.integers(len(self.records), size=TRIES), 1.0, rng)
        point = self._clutter(index).draw(rng)
        return self.records[index], None if point is None else np.tile(point, 2) + _CLUTTER_BOX

    def _clutter(self, index: int) -> Clutter:
        if index not in self._clutter_of:
            self._clutter_of[index] = Clutter.of(self.read(self.records[index]), self.records[index].boxes)
        return self._clutter_of[index]

    def _prefer_cluttered(self, candidates: np.ndarray, floor: float, rng: np.random.Generator) -> int:
        cumulative = np.cumsum([math.sqrt(self._clutter(index).amount) + floor for index in candidates.tolist()])
        return int(candidates[cumulative.searchsorted(rng.random() * cumulative[-1])])
