"""Cutting a training chip around each ship that a reviewer has decided on.

A chip is the view that the report showed, and no more: nobody has vouched for the sea beyond it.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from scipy import ndimage

from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.imagery.opening import open_scene
from wdc_sparsercnn.imagery.scene import Scene, sample_grid
from wdc_sparsercnn.imagery.zoom_levels import zoomed_patch
from wdc_sparsercnn.outputs.illustration import in_polarisation, view_windows
from wdc_sparsercnn.outputs.review.review_file import ReviewedInput, ReviewedShip
from wdc_sparsercnn.structures.windows import Window

_GLARE = 3  # pixels around a box that are blanked with it
_LEAST_CONTRAST = 2  # of a peak over its surroundings, in amplitude, to be told from speckle


@dataclass(frozen=True, eq=False, kw_only=True)
class Chip:
    """One image of the dataset."""

    source: ReviewedInput
    subject: ReviewedShip  # that it was cut around
    window: np.ndarray  # (4,): x1, y1, x2, y2 in the source's pixels
    pixels: np.ndarray  # uint8 (rows, columns), as the model sees them
    ships: list[ReviewedShip]  # the confirmed ones in it
    boxes: np.ndarray  # (n, 4): theirs, in the chip's pixels


def cut_chips(source: ReviewedInput, folder: Path) -> list[Chip]:
    """The chips of one input, whose relative path starts at `folder`."""
    if not (path := folder / source.file).exists():
        raise InputError(f"the review's input {path} is missing. Give the folder where detect ran as --inputs")

    def focus(_: object, area: Window) -> Window | None:
        if (area.width, area.height) != (source.width, source.height):
            sizes = f"{area.width} x {area.height} pixels, and the reviewed one had {source.width} x {source.height}"
            raise InputError(f"{path} has {sizes}")
        return source.focus

    with open_scene(path, band=source.band, units=source.units, focus=focus) as scene:
        limits = np.tile([scene.width, scene.height], 2)
        boxes = np.reshape([_box_of(ship, scene) for ship in source.ships], (-1, 4)).clip(0, limits)
        if len(outside := np.flatnonzero((boxes[:, 2:] <= boxes[:, :2]).any(1))):
            raise InputError(f"the review's ship {source.ships[outside[0]].id} lies outside {path}")
        windows = view_windows(boxes, float(source.zoom)).clip(0, limits)
        tree = shapely.STRtree(shapely.box(*(boxes + np.repeat([-_GLARE, _GLARE], 2)).T))
        return [
            _chip(source, scene, index, windows[index], boxes, np.sort(tree.query(shapely.box(*windows[index]))))
            for index in np.argsort(windows[:, 1], kind="stable")  # a scene is read fastest from top to bottom
            if source.ships[index].review != "unreviewed"
        ]


def _chip(
    source: ReviewedInput, scene: Scene, subject: int, window: np.ndarray, boxes: np.ndarray, near: np.ndarray
) -> Chip:
    """What may be a ship and gets no label is blanked: one that is unreviewed, or that the chip's edge cuts."""
    pixels = in_polarisation(scene, source.ships[subject].polarisation).read_patch(*window.tolist())
    ships, boxes = [source.ships[index] for index in near], boxes[near] - np.tile(window[:2], 2)
    is_whole = ((boxes >= 0) & (boxes <= np.tile(pixels.shape[::-1], 2))).all(1)
    is_labelled = is_whole & [ship.is_confirmed for ship in ships]
    is_doubtful = ~is_labelled & [ship.review != "rejected" for ship in ships]
    pixels[_covered(pixels.shape, boxes[is_doubtful], _GLARE) & ~_covered(pixels.shape, boxes[is_labelled], 0)] = 0
    labelled = [ships[index] for index in np.flatnonzero(is_labelled)]
    return Chip(
        source=source,
        subject=source.ships[subject],
        window=window,
        pixels=zoomed_patch(pixels, source.zoom),
        ships=labelled,
        boxes=boxes[is_labelled] * float(source.zoom),
    )


def _covered(shape: tuple[int, ...], boxes: np.ndarray, margin: int) -> np.ndarray:
    mask = np.zeros(shape, bool)
    for x1, y1, x2, y2 in np.hstack([np.floor(boxes[:, :2]) - margin, np.ceil(boxes[:, 2:]) + margin]).clip(0):
        mask[int(y1) : int(y2), int(x1) : int(x2)] = True
    return mask


def _box_of(ship: ReviewedShip, scene: Scene) -> np.ndarray:
    """An added ship's box is fitted to the bright body at its marks, if there is one.

    Exact marks bound that body, which keeps a quay out of it. Marks on a coarse overview only point at it.
    """
    if ship.ends is None or not shapely.box(*scene.area).covers(shapely.multipoints(ship.ends)):
        return ship.box
    keel, step = shapely.LineString(ship.ends), sample_grid(scene.width, scene.height)[0].step
    marks = keel.buffer(keel.length / 6 + 1.5 * step)
    (window,) = view_windows(np.array([marks.bounds]))
    pixels = scene.read_patch(*window.tolist())
    rows, columns = np.indices(pixels.shape) + 0.5
    marked = pixels * shapely.contains_xy(marks, columns + window[0], rows + window[1])
    sea, peak = np.median(pixels[pixels > 0]) if pixels.any() else np.inf, marked.max()
    if peak < _LEAST_CONTRAST * sea:
        return ship.box
    level = max((2 * sea + peak) / 3, _LEAST_CONTRAST * sea)
    body = _body_at(marked.argmax(), pixels >= level)
    if (step == 1 and keel.length) or body[[0, -1]].any() or body[:, [0, -1]].any():  # what leaves the view is land
        body = _body_at(marked.argmax(), marked >= level)
    rows, columns = np.nonzero(body)
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1.0]) + np.tile(window[:2], 2)


def _body_at(flat_index: np.intp, bright: np.ndarray) -> np.ndarray:
    bodies, _ = ndimage.label(ndimage.binary_dilation(bright, iterations=2))  # a hull's echo has gaps
    return bright & (bodies == bodies.flat[flat_index])
