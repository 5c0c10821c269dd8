"""The report's pictures: an overview of each scene, and a crop around each ship.

They stay on the scene's own pixel grid. The page turns them north up as it draws them.
"""

import base64
import io
import math
from dataclasses import replace

import numpy as np
from PIL import Image

from wdc_sparsercnn.imagery.scene import Scene
from wdc_sparsercnn.outputs.chart import chart_of, ground_matrix
from wdc_sparsercnn.structures.ships import SceneResult, Ship

# What one report holds: about 100 MB in all.
_CROPS, _CROP_PIXELS, _OVERVIEW_PIXELS, _COAST_POINTS = 20_000, 180_000_000, 60_000_000, 200_000
_MOST_COAST_POINTS = 20_000  # of one scene, so that its map moves smoothly
_SMALLEST_VIEW, _CONTEXT, _MOST_WIDENING = 80, 1.6, 16
_LIGHTER = [round(255 * (level / 255) ** 0.7) for level in range(256)]  # the model's sea is nearly black


def illustrate(result: SceneResult, scene: Scene, share: float, zoom: float = 1) -> SceneResult:
    """`result` with its `chart`, its `overview` and its ships' crops.

    Args:
        result: what was found in `scene`, which is still open.
        share: this scene's part, from 0 to 1, of the pictures that one report can hold.
        zoom: what the search magnified it by.
    """
    if scene.georeference is not None:
        points = min(int(share * _COAST_POINTS), _MOST_COAST_POINTS)
        chart = chart_of(scene.georeference, scene.width, scene.height, result.searched_area, points)
        result = replace(result, chart=chart)
    if not share:
        return result
    count = int(share * _CROPS)
    ships = [*_with_crops(result.ships[:count], scene, share * _CROP_PIXELS, zoom), *result.ships[count:]]
    return replace(result, ships=ships, overview=_jpeg_text(scene.overview, share * _OVERVIEW_PIXELS))


def view_windows(boxes: np.ndarray, zoom: float = 1, stretch: np.ndarray | float = 1) -> np.ndarray:
    """Whole-pixel squares (n, 4) around `boxes` (n, 4): what a reviewer is shown.

    Args:
        zoom: of the search. Where pixels were averaged, a view holds more of them, so that it shows as much sea.
        stretch: (2,), scales their sides.
    """
    smallest = _SMALLEST_VIEW * np.clip(1 / zoom, 1, _MOST_WIDENING)
    sides = np.maximum(smallest, _CONTEXT * (boxes[:, 2:] - boxes[:, :2]).max(1, keepdims=True))
    sizes = np.ceil(sides * stretch - 1e-3)
    corners = np.round((boxes[:, :2] + boxes[:, 2:] - sizes) / 2)
    return np.hstack([corners, corners + sizes]).astype(int)


def in_polarisation(scene: Scene, polarisation: str | None) -> Scene:
    """`scene`, or the one of its `others` that has this polarisation."""
    return next((other for other in scene.others if other.polarisation == polarisation), scene)


def _with_crops(ships: list[Ship], scene: Scene, pixels: float, zoom: float) -> list[Ship]:
    stretch: np.ndarray | float = 1
    if scene.georeference is not None:  # room for the view once it is turned
        matrix = ground_matrix(scene.georeference, scene.width / 2, scene.height / 2)
        stretch = np.abs(np.linalg.inv(matrix)).sum(1) * math.sqrt(abs(np.linalg.det(matrix)))
    windows = view_windows(np.reshape([ship.box for ship in ships], (-1, 4)), zoom, stretch)
    largest = _largest_area((windows[:, 2:] - windows[:, :2]).prod(1), pixels)
    for index in np.argsort(windows[:, 1]):  # a scene is read fastest from top to bottom
        window = tuple(windows[index].tolist())
        patch = in_polarisation(scene, ships[index].polarisation).read_patch(*window)
        ships[index] = replace(ships[index], crop=_jpeg_text(patch, largest), crop_window=window)
    return ships


def _largest_area(areas: np.ndarray, total: float) -> float:
    """The limit on each of `areas` (n,) that keeps their sum within `total`. Only the largest are ever reduced."""
    areas = np.sort(areas)
    limits = (total - (np.cumsum(areas) - areas)) / np.arange(len(areas), 0, -1)
    return next(iter(limits[limits < areas]), math.inf)


def _jpeg_text(pixels: np.ndarray, largest_area: float) -> str:
    picture = Image.fromarray(pixels).point(_LIGHTER)
    if pixels.size > largest_area:
        scale = math.sqrt(largest_area / pixels.size)
        picture.thumbnail((max(1, picture.width * scale), max(1, picture.height * scale)))
    picture.save(file := io.BytesIO(), "JPEG", quality=80, optimize=True)
    return base64.b64encode(file.getvalue()).decode()
