"""Training canvases packed with crops around ships.

Nearly all of a SAR image is empty sea, so a canvas of such crops shows several times more ships for the same
arithmetic.
"""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wdc_sparsercnn.data.augment.clutter import Clutter
from wdc_sparsercnn.data.records import ImageRecord
from wdc_sparsercnn.imagery.resample import resample
from wdc_sparsercnn.structures.outlines import Outline, moved

_SMALLEST_TILE = 40
_CONTEXT = (16, 80)  # pixels around a ship, both sides together
_MAX_STRETCH = 1.15
_VISIBLE_SHARE = 0.35  # of a cut ship's box, for it to keep its label
_TRIES = 6
_CLUTTER_SIZE = 40
_ANCHORED_SHIPS, _ANCHORED_LENGTH, _OPEN_WATER_GREY = 24, (8, 20), 60
_ROOMY_SHARE = 0.15  # of crops get extra room, or the model learns that a wide stretch of sea means a large ship
_PLAIN_SEA_WEIGHT = 25.0  # against the root of an image's clutter, which is about 150 for a harbour


class Sample(NamedTuple):
    image: np.ndarray  # (H, W, C) on a 0-255 scale
    boxes: np.ndarray
    labels: np.ndarray
    sources: tuple[Path, ...]
    outlines: tuple[Outline, ...] = ()  # a mosaic has none


def transposed(sample: Sample) -> Sample:
    outlines = moved(sample.outlines, lambda points: points[:, ::-1])
    return sample._replace(image=sample.image.swapaxes(0, 1), boxes=sample.boxes[:, [1, 0, 3, 2]], outlines=outlines)


def mirrored(sample: Sample) -> Sample:
    width = sample.image.shape[1]
    boxes = sample.boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (width, 0, width, 0)
    outlines = moved(sample.outlines, lambda points: points * (-1, 1) + (width, 0))
    return sample._replace(image=sample.image[:, ::-1], boxes=boxes, outlines=outlines)


def flipped(sample: Sample) -> Sample:
    return transposed(mirrored(transposed(sample)))


def _visible(boxes: np.ndarray, corner: np.ndarray, extent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Boxes relative to a window and clipped to it, and the share of each that is left."""
    clipped = (boxes - np.tile(corner, 2)).clip(0, np.tile(extent, 2))
    return clipped, (clipped[:, 2:] - clipped[:, :2]).prod(1) / (boxes[:, 2:] - boxes[:, :2]).prod(1)


class Mosaic:
    """Draws square canvases from `records`, whose boxes must lie inside their images and have an area.

    Args:
        read: gives a record's pixels, as (H, W, C).
        scales: the range that each crop's magnification is drawn from.
        background: the share of crops taken from clutter, such as land, with no regard to ships.
        crowds: the share of canvases that get an anchorage: small ships pasted close together on open water.
        jitter: changes a crop's grey levels.
    """

    def __init__(
        self,
        records: Sequence[ImageRecord],
        read: Callable[[ImageRecord], np.ndarray],
        *,
        scales: Sequence[float],
        background: float,
        crowds: float,
        jitter: Callable[[np.ndarray, np.random.Generator], np.ndarray],
    ) -> None:
        self.records, self.read, self.scales, self.background, self.jitter = (
            records,
            read,
            scales,
            background,
            jitter,
        )
        self.crowds = crowds
        # The root keeps a crowded harbour from filling every canvas. Long ships count more: they often do not fit.
        lengths = [(record.boxes[:, 2:] - record.boxes[:, :2]).max(1).clip(min=32).sum() for record in records]
        self.cumulative_weight = np.cumsum(np.sqrt(lengths))
        self._clutter_of: dict[int, Clutter] = {}

    def __call__(self, size: int, rng: np.random.Generator) -> Sample:
        free = [(np.zeros(2, int), np.array([size, size]))]
        placed = []
        while free:
            corner, space = free.pop()
            tile = self._tile(space, rng)
            placed.append((corner, tile))
            height, width = tile.image.shape[:2]
            # The longer leftover takes the full side, which keeps the pieces large.
            wide = space[0] - width > space[1] - height
            right = corner + np.array([width, 0]), np.array([space[0] - width, space[1] if wide else height])
            below = corner + np.array([0, height]), np.array([width if wide else space[0], space[1] - height])
            free += [piece for piece in (right, below) if piece[1].all()]
        canvas = np.empty((size, size, tile.image.shape[2]), np.float32)
        for (x, y), tile in placed:
            canvas[y : y + tile.image.shape[0], x : x + tile.image.shape[1]] = tile.image
        boxes = np.concatenate([tile.boxes + np.tile(corner, 2) for corner, tile in placed])
        labels = np.concatenate([tile.labels for _, tile in placed])
        sample = Sample(canvas, boxes, labels, tuple(tile.sources[0] for _, tile in placed))
        return self._add_anchorage(sample, rng) if self.crowds and rng.random() < self.crowds else sample

    def _add_anchorage(self, sample: Sample, rng: np.random.Generator) -> Sample:
        """SSDD has few crowds of small ships, and a model that has seen none takes one for a town."""
        canvas, boxes, labels, sources, _ = sample
        length = rng.uniform(*_ANCHORED_LENGTH)
        side = min(int(length * rng.uniform(3.5, 6)), len(canvas))
        origin = rng.integers(len(canvas) - side + 1, size=2)
        for _ in range(_ANCHORED_SHIPS):
            record = self.records[self.cumulative_weight.searchsorted(rng.random() * self.cumulative_weight[-1])]
            index = rng.integers(len(record.boxes))
            extent = record.boxes[index, 2:] - record.boxes[index, :2]
            size = (extent / extent.max() * length * rng.uniform(0.7, 1.3)).round().clip(3, side).astype(int)
            corners = origin + rng.integers(side - size + 1, size=(_TRIES, 2))
            for (x1, y1), (x2, y2) in zip(corners, corners + size, strict=True):
                water = canvas[y1:y2, x1:x2]
                if water.mean() < _OPEN_WATER_GREY and not _visible(boxes, np.array([x1, y1]), size)[1].any():
                    ship = resample(self.read(record), int(size[0]), int(size[1]), tuple(record.boxes[index]))
                    np.maximum(water, ship[:, :: rng.choice([-1, 1])], out=water)
                    boxes, labels = np.vstack([boxes, (x1, y1, x2, y2)]), np.append(labels, record.labels[index])
                    sources += (record.path,)
                    break
        return Sample(canvas, boxes, labels, sources)

    def _tile(self, space: np.ndarray, rng: np.random.Generator) -> Sample:
        """A crop that fits in `space` (width, height), and leaves of each side nothing or room for another."""
        transpose = rng.random() < 0.5
        space = space[::-1] if transpose else space
        scale = math.exp(rng.uniform(*np.log(self.scales))) * _MAX_STRETCH ** rng.uniform(-0.5, 0.5, 2)
        ship = None if rng.random() < self.background else self._draw_ship(space / scale, rng)
        record, subject = ship or self._draw_clutter(rng)
        wanted = rng.uniform(*_CONTEXT, 2) + ((ship[1][2:] - ship[1][:2]) * scale if ship else _CLUTTER_SIZE)
        wanted += space * rng.random(2) * (rng.random() < _ROOMY_SHARE)
        size = np.maximum(wanted.astype(int), _SMALLEST_TILE)
        size = np.where(space - size < _SMALLEST_TILE, space, size)
        corner, extent = self._window(record, size / scale, subject, rng)

        boxes, share = _visible(record.boxes, corner, extent)
        kept = share >= _VISIBLE_SHARE
        pixels = self.jitter(
            resample(self.read(record), int(size[0]), int(size[1]), (*corner, *(corner + extent))), rng
        )
        tile = Sample(pixels, boxes[kept] * np.tile(size / extent, 2), record.labels[kept], (record.path,))
        for change, wanted_change in (
            (mirrored, rng.random() < 0.5),
            (flipped, rng.random() < 0.5),
            (transposed, transpose),
        ):
            tile = change(tile) if wanted_change else tile
        return tile

    def _clutter(self, index: int) -> Clutter:
        if index not in self._clutter_of:
            self._clutter_of[index] = Clutter.of(self.read(self.records[index]), self.records[index].boxes)
        return self._clutter_of[index]

    def _prefer_cluttered(self, candidates: np.ndarray, floor: float, rng: np.random.Generator) -> int:
        cumulative = np.cumsum([math.sqrt(self._clutter(index).amount) + floor for index in candidates.tolist()])
        return int(candidates[cumulative.searchsorted(rng.random() * cumulative[-1])])

    def _draw_ship(self, room: np.ndarray, rng: np.random.Generator) -> tuple[ImageRecord, np.ndarray] | None:
        """A ship that fits in `room`. Those near clutter are the hard ones, and are drawn more often."""
        for _ in range(_TRIES):
            candidates = self.cumulative_weight.searchsorted(rng.random(3) * self.cumulative_weight[-1])
            record = self.records[self._prefer_cluttered(candidates, _PLAIN_SEA_WEIGHT, rng)]
            if len(record.boxes):
                ship = record.boxes[rng.integers(len(record.boxes))]
                if (ship[2:] - ship[:2] <= room).all():
                    return record, ship
        return None

    def _draw_clutter(self, rng: np.random.Generator) -> tuple[ImageRecord, np.ndarray | None]:
        index = self._prefer_cluttered(rng.integers(len(self.records), size=_TRIES), 1.0, rng)
        point = self._clutter(index).draw(rng)
        return self.records[index], None if point is None else np.tile(point, 2) + np.array([-8, -8, 8, 8])

    @staticmethod
    def _window(
        record: ImageRecord, extent: np.ndarray, subject: np.ndarray | None, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The corner and extent of a window in the image that holds the box `subject`, and cuts few ships."""
        image = np.array([record.width, record.height])
        extent = extent * min(1, (image / extent).min() * 0.999)  # a small image is magnified to fill the tile
        low, high = np.zeros(2), image - extent
        if subject is not None:
            low, high = (subject[2:] - extent).clip(low, high), subject[:2].clip(low, high)
        for _ in range(_TRIES):
            corner = low + rng.random(2) * (high - low) * 0.999
            share = _visible(record.boxes, corner, extent)[1]
            if not ((share > 0.05) & (share < 0.95)).any():
                break
        return corner, extent
