"""Objects' outlines, which only Mask R-CNN trains on."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Outline = tuple[np.ndarray, ...]  # one object's polygons, each (k, 2) float64: x, y in pixels


def read_outline(segmentation: Any) -> Outline:
    """COCO's `[[x1, y1, x2, y2, ...], ...]`. Anything else is no outline and no fault, as boxes need none."""
    if not isinstance(segmentation, list):
        return ()
    parts = (
        segmentation if all(isinstance(part, list | tuple | np.ndarray) for part in segmentation) else [segmentation]
    )
    try:
        polygons = [np.array(part, np.float64).reshape(-1, 2) for part in parts]
    except (TypeError, ValueError, OverflowError):
        return ()
    if not all((np.abs(polygon) < 1e6).all() for polygon in polygons):  # NaN fails this too
        return ()
    return tuple(polygon for polygon in polygons if len(polygon) >= 3)


def moved(outlines: Sequence[Outline], move: Callable[[np.ndarray], np.ndarray]) -> tuple[Outline, ...]:
    """`outlines` with `move` applied to the points (k, 2) of each polygon."""
    return tuple(tuple(map(move, outline)) for outline in outlines)
