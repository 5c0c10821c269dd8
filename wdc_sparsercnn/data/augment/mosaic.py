"""Training canvases packed with crops around ships.

Nearly all of a SAR image is empty sea, so a canvas of such crops shows several times more ships for the same
arithmetic.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wdc_sparsercnn.data.augment.pool import TRIES, Pool
from wdc_sparsercnn.data.augment.stretch import restretch
from wdc_sparsercnn.data.augment.turning import Turned
from wdc_sparsercnn.data.chance import log_uniform
from wdc_sparsercnn.data.records import ImageRecord
from wdc_sparsercnn.imagery.resample import resample
from wdc_sparsercnn.structures.outlines import Outline, moved

_SMALLEST_TILE = 40
_CONTEXT = (16, 80)  # pixels around a ship, both sides together
_MAX_STRETCH = 1.15
_VISIBLE_SHARE = 0.35  # of a cut ship's box, for it to keep its label
_RIM = 4  # pixels beyond a window, which resampling reads
_CLUTTER_SIZE = 40
_ANCHORED_SHIPS, _ANCHORED_LENGTH, _OPEN_WATER_GREY = 24, (8, 20), 60
_ROOMY_SHARE = 0.15  # of crops get extra room, or the model learns that a wide stretch of sea means a large ship


class Sample(NamedTuple):
    """A training image with its `boxes` (n, 4) and `labels` (n,), and the files that it was cut from."""

    image: np.ndarray  # (H, W, C) on a 0-255 scale
    boxes: np.ndarray
    labels: np.ndarray
    sources: tuple[Path, ...]
    outlines: tuple[Outline, ...] = ()  # a mosaic has none


def transposed(sample: Sample) -> Sample:
    """`sample` with x and y exchanged."""
    outlines = moved(sample.outlines, lambda points: points[:, ::-1])
    return sample._replace(image=sample.image.swapaxes(0, 1), boxes=sample.boxes[:, [1, 0, 3, 2]], outlines=outlines)


def mirrored(sample: Sample) -> Sample:
    """`sample` with left and right exchanged."""
    width = sample.image.shape[1]
    boxes = sample.boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (width, 0, width, 0)
    outlines = moved(sample.outlines, lambda points: points * (-1, 1) + (width, 0))
    return sample._replace(image=sample.image[:, ::-1], boxes=boxes, outlines=outlines)


def flipped(sample: Sample) -> Sample:
    """`sample` upside down."""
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
        shares: how many crops come from each `source` of the records, in proportion. Empty makes all records one pool.
        turned: the share of ships' crops that are turned by any angle, where all their ships have outlines.
        restretched: the share of crops that get another stretch, such as decibels.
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
        shares: Sequence[float] = (),
        turned: float = 0.0,
        restretched: float = 0.0,
    ) -> None:
        self.read, self.scales, self.background, self.crowds, self.jitter = read, scales, background, crowds, jitter
        self.turned, self.restretched = turned, restretched
        groups = [[record for record in records if record.source == source] for source in range(len(shares))]
        self._pools = [Pool(group, read) for group in groups or [list(records)]]
        self._cumulative_share = np.cumsum(shares or [1])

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
            if not (drawn := self._pool(rng).ship(np.full(2, np.inf), rng)):
                continue
            record, index = drawn
            extent = record.boxes[index, 2:] - record.boxes[index, :2]
            size = (extent / extent.max() * length * rng.uniform(0.7, 1.3)).round().clip(3, side).astype(int)
            corners = origin + rng.integers(side - size + 1, size=(TRIES, 2))
            for (x1, y1), (x2, y2) in zip(corners, corners + size, strict=True):
                water = canvas[y1:y2, x1:x2]
                if water.mean() < _OPEN_WATER_GREY and not _visible(boxes, np.array([x1, y1]), size)[1].any():
                    ship = resample(self.read(record), int(size[0]), int(size[1]), tuple(record.boxes[index]))
                    np.maximum(water, ship[:, :: rng.choice([-1, 1])], out=water)
                    boxes, labels = np.vstack([boxes, (x1, y1, x2, y2)]), np.append(labels, record.labels[index])
                    sources += (record.path,)
                    break
        return Sample(canvas, boxes, labels, sources)

    def _pool(self, rng: np.random.Generator) -> Pool:
        return self._pools[self._cumulative_share.searchsorted(rng.random() * self._cumulative_share[-1], "right")]

    def _tile(self, space: np.ndarray, rng: np.random.Generator) -> Sample:
        """A crop that fits in `space` (width, height). If its image allows, it leaves no sliver of a side."""
        transpose, pool = rng.random() < 0.5, self._pool(rng)
        space = space[::-1] if transpose else space
        scale = log_uniform(rng, *self.scales) * _MAX_STRETCH ** rng.uniform(-0.5, 0.5, 2)
        if ship := rng.random() >= self.background and pool.ship(space / scale, rng):
            record, index = ship
            turned = rng.random() < self.turned and self._turned_crop(record, index, space, scale, rng)
            box = record.boxes[index]
            tile = turned or self._crop(record, box, _tile_size((box[2:] - box[:2]) * scale, space, rng), scale, rng)
        else:
            tile = self._crop(*pool.clutter(rng), _tile_size(_CLUTTER_SIZE, space, rng), scale, rng)
        for change, wanted in ((mirrored, rng.random() < 0.5), (flipped, rng.random() < 0.5), (transposed, transpose)):
            tile = change(tile) if wanted else tile
        return tile

    def _crop(
        self,
        record: ImageRecord,
        subject: np.ndarray | None,
        size: np.ndarray,
        scale: np.ndarray,
        rng: np.random.Generator,
    ) -> Sample:
        """A tile from inside the image, which holds the box `subject`. It has `size`, or less if the image is small."""
        image = np.array([record.width, record.height])
        size = np.minimum(size, np.maximum(image * scale, _SMALLEST_TILE).astype(int))
        extent = size / scale * min(1, (image * scale / size).min() * 0.999)  # only a tiny image is magnified
        low, high = np.zeros(2), image - extent
        if subject is not None:
            low, high = (subject[2:] - extent).clip(low, high), subject[:2].clip(low, high)
        corner = _place_window(record.boxes, low, high, extent, rng)
        (x1, y1), (x2, y2) = (corner - _RIM).clip(0).astype(int), (corner + extent + _RIM).astype(int)
        origin = np.array([x1, y1])
        boxes = record.boxes - np.tile(origin, 2)
        region = Sample(self.read(record)[y1:y2, x1:x2], boxes, record.labels, (record.path,))
        return self._resized(region, corner - origin, extent, size, rng)

    def _turned_crop(
        self, record: ImageRecord, index: int, space: np.ndarray, scale: np.ndarray, rng: np.random.Generator
    ) -> Sample | None:
        """A tile around one ship at any angle. None if it does not fit, or would show a ship whose box is inexact."""
        view = Turned(record, rng.uniform(0, 2 * np.pi))
        boxes, is_exact = view.boxes()
        first, last = boxes[index, :2], boxes[index, 2:]
        size = _tile_size((last - first) * scale, space, rng)
        if ((extent := size / scale) < last - first).any():
            return None
        corner = _place_window(boxes, last - extent, first, extent, rng)
        if _visible(boxes[~is_exact], corner, extent)[1].any():
            return None
        pixels = view.cut(self.read(record), corner - _RIM, (extent + 2 * _RIM).astype(int))
        region = Sample(pixels, boxes - np.tile(corner - _RIM, 2), record.labels, (record.path,))
        return self._resized(region, np.full(2, _RIM), extent, size, rng)

    def _resized(
        self, region: Sample, corner: np.ndarray, extent: np.ndarray, size: np.ndarray, rng: np.random.Generator
    ) -> Sample:
        """A window of `region` as a tile of `size`. The stretch comes before the resizing, as in a user's picture."""
        pixels = restretch(region.image, rng) if rng.random() < self.restretched else region.image
        pixels = self.jitter(resample(pixels, int(size[0]), int(size[1]), (*corner, *(corner + extent))), rng)
        boxes, share = _visible(region.boxes, corner, extent)
        kept = share >= _VISIBLE_SHARE
        return Sample(pixels, boxes[kept] * np.tile(size / extent, 2), region.labels[kept], region.sources)


def _tile_size(subject: np.ndarray | float, space: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The width and height of a tile with room around a subject of that size."""
    wanted = subject + rng.uniform(*_CONTEXT, 2) + space * rng.random(2) * (rng.random() < _ROOMY_SHARE)
    size = np.maximum(wanted.astype(int), _SMALLEST_TILE)
    return np.where(space - size < _SMALLEST_TILE, space, size)


def _place_window(
    boxes: np.ndarray, low: np.ndarray, high: np.ndarray, extent: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A corner between `low` and `high` for a window of `extent` that cuts few of `boxes`."""
    for _ in range(TRIES):
        corner = low + rng.random(2) * (high - low) * 0.999
        share = _visible(boxes, corner, extent)[1]
        if not ((share > 0.05) & (share < 0.95)).any():
            break
    return corner
