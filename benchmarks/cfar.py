"""A plain cell-averaging CFAR detector: the baseline that a learned model must beat."""

import numpy as np
from scipy import ndimage

THRESHOLD_DB = 9.0
_GUARD, _WINDOW = 41, 61  # sides of the squares: a 400 m ship at 10 m a pixel stays out of its own background
_JOINED = 5  # bright pixels this close are one detection


def cfar(intensity: np.ndarray, threshold_db: float = THRESHOLD_DB) -> np.ndarray:
    """Boxes (n, 4) around the pixels of `intensity` (H, W) that stand so far over the ring around them."""
    outer, inner = (ndimage.uniform_filter(intensity.astype(float), side) * side**2 for side in (_WINDOW, _GUARD))
    bright = intensity > (outer - inner) / (_WINDOW**2 - _GUARD**2) * 10 ** (threshold_db / 10)
    groups = ndimage.label(ndimage.maximum_filter(bright, _JOINED))[0] * bright
    return np.array([(x.start, y.start, x.stop, y.stop) for y, x in ndimage.find_objects(groups)], float).reshape(-1, 4)
