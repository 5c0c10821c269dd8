"""The scales at which a scene is searched, and the scene at each of them."""

import math
from dataclasses import replace
from fractions import Fraction
from functools import partial

import numpy as np

from wdc_sparsercnn.imagery.resample import resample
from wdc_sparsercnn.imagery.scene import COARSEST_PIXEL_M, Scene
from wdc_sparsercnn.structures.windows import Window

# Chosen on the simulator. Most ships show best at 4 m, the longest are boxed whole at 8 m, and 2 m adds some boats.
_SEARCHED_PIXELS_M = 4.0, 8.0, 2.0
_SHORTEST_COARSE_SHIP = 12  # among coarse pixels, swell passes for boats
# Such pixels are averages of finer ones, so a ship may be one pixel, which the model's own resizing would dilute.
_MAGNIFIED_PIXELS_M, _MAGNIFICATION = (22.0, COARSEST_PIXEL_M), Fraction(3, 2)


def zooms_for(pixel_size_m: float | None, area: Window) -> dict[Fraction, int]:
    """What to magnify a scene's `area` by for each search, the most trusted first.

    With each comes the shortest ship to take from it, in its own pixels.
    """
    if pixel_size_m is None:
        return {Fraction(1): 0}
    if _MAGNIFIED_PIXELS_M[0] < pixel_size_m < _MAGNIFIED_PIXELS_M[1]:
        return {_MAGNIFICATION: 0}
    sides = (min(round(metres / pixel_size_m), area.width, area.height) for metres in _SEARCHED_PIXELS_M)
    usual, coarse, fine = (Fraction(1, max(side, 1)) for side in sides)
    return {usual: 0, coarse: _SHORTEST_COARSE_SHIP * (coarse != usual), fine: 0}


def zoomed(scene: Scene, zoom: Fraction) -> Scene:
    """The grey levels of `scene`, magnified by a `zoom` from `zooms_for`. They are computed as they are read."""
    if zoom == 1:
        return scene
    rows, columns = (math.ceil(side * zoom) if side > 1 else 1 for side in scene.block_shape)
    return replace(
        scene,
        width=int(scene.width * zoom),
        height=int(scene.height * zoom),
        levels=partial(_averaged, scene, zoom.denominator) if zoom < 1 else partial(_magnified, scene, float(zoom)),
        sample_levels=lambda: scene.overview,
        block_shape=(rows, columns),
    )


def zoomed_patch(pixels: np.ndarray, zoom: Fraction) -> np.ndarray:
    """`zoomed` for uint8 `pixels` (H, W). They first grow, with no data, to a size that `zoom` makes whole."""
    pixels = np.pad(pixels, [(0, -side % zoom.denominator) for side in pixels.shape])
    if zoom < 1:
        return _mean_power(pixels, zoom.denominator)
    height, width = (int(side * zoom) for side in pixels.shape)
    return resample(pixels[..., None], width, height)[..., 0]


def _averaged(scene: Scene, side: int, rows: range, columns: range) -> np.ndarray:
    return _mean_power(scene.read(columns.start * side, rows.start * side, columns.stop * side, rows.stop * side), side)


def _mean_power(pixels: np.ndarray, side: int) -> np.ndarray:
    """Of each square's pixels that have data, as a radar's looks are averaged."""

    def sums(values: np.ndarray) -> np.ndarray:
        strips = values.reshape(len(pixels) // side, side, -1).sum(1, np.uint32)
        return strips.reshape(len(strips), -1, side).sum(2, np.float32)

    return np.rint(np.sqrt(sums(np.square(pixels, dtype=np.uint16)) / sums(pixels > 0).clip(1))).astype(np.uint8)


def _magnified(scene: Scene, zoom: float, rows: range, columns: range) -> np.ndarray:
    window = np.array([columns.start, rows.start, columns.stop, rows.stop]) / zoom
    first = (np.floor(window[:2]) - 1).clip(0).astype(int)
    last = np.minimum(np.ceil(window[2:]) + 1, (scene.width, scene.height)).astype(int)
    pixels = scene.read(*first, *last)[..., None]
    return resample(pixels, len(columns), len(rows), tuple(window - np.tile(first, 2)))[..., 0]
