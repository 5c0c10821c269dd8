"""Changes of grey level that another sensor or another scaling of the same scene would bring."""

import numpy as np

_MAX_GAIN, _MAX_GAMMA = 1.6, 1.4
_SPECKLE_SHARE, _MAX_SPECKLE = 0.3, 0.3


def jitter_radiometry(image: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    """An `image` (H, W, C) on a 0-255 scale, with random gain, gamma and speckle. A `strength` of 0 changes nothing."""
    if strength == 0:
        return image
    gain, gamma = np.array([_MAX_GAIN, _MAX_GAMMA]) ** (strength * rng.uniform(-1, 1, 2))
    levels = (image / np.float32(255)) ** np.float32(gamma) * np.float32(255 * gain)
    if rng.random() < _SPECKLE_SHARE:
        noise = rng.standard_normal((*image.shape[:2], 1), np.float32)
        levels *= np.exp(noise * np.float32(strength * rng.uniform(0, _MAX_SPECKLE)))
    return levels.clip(max=255)
