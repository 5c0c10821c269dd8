"""Bringing 16-bit and float pixels to the 0..255 scale of the chips that models train on."""

import numpy as np

from wdc_sparsercnn.errors import InputError

_WHITE = 255.0
_KNEE = 200.0
_SEA_GREYS = (20.0, 50.0)
DECIBEL_RANGE = (-200.0, 100.0)
_SAMPLE_SIZE = 1_000_000
_FEWEST_PICTURE_LEVELS = 16


def scale_to_grey_levels(values: np.ndarray) -> np.ndarray:
    """Map any real or complex array to float32 in 0..255, monotonically and whatever its gain."""
    amplitude = _amplitude(values)
    signal = amplitude[amplitude > 0]
    if not signal.size:
        return amplitude
    peak = signal.max()
    amplitude /= peak
    sample = signal[:: 1 + signal.size // _SAMPLE_SIZE] / peak
    if top_level := _top_level_of_8_bit_picture(sample):
        return np.rint(amplitude * top_level)

    sea = max(float(np.median(sample)), 1e-30)
    top = min(max(_WHITE, _SEA_GREYS[0] / sea), _SEA_GREYS[1] / sea)
    amplitude *= top
    if top > _WHITE:
        # A hyperbola that leaves the straight line at the knee and reaches white at the peak.
        bright = amplitude > _KNEE
        inverse_excess = 1 / (amplitude[bright].astype(np.float64) - _KNEE)
        amplitude[bright] = _KNEE + 1 / (inverse_excess + 1 / (_WHITE - _KNEE) - 1 / (top - _KNEE))
    return amplitude


def _amplitude(values: np.ndarray) -> np.ndarray:
    """A float32 copy that is finite, not negative, and 0 where there is no data."""
    with np.errstate(over="ignore"):
        values = (np.abs(values) if np.iscomplexobj(values) else values).astype(np.float32, order="C")
    # Values below any real decibel figure are fill that the file did not declare, such as -9999.
    values[~np.isfinite(values) | (values < DECIBEL_RANGE[0])] = 0
    if np.count_nonzero(values < 0) <= np.count_nonzero(values > 0):
        return np.maximum(values, 0, out=values)
    if values.max() > DECIBEL_RANGE[1]:
        raise InputError(
            f"most pixels are negative, yet the largest, {values.max():g}, is too high for decibels. "
            "Give amplitude, or backscatter in dB"
        )
    return np.where(values == 0, 0, 10 ** (values / 20))


def _top_level_of_8_bit_picture(fractions_of_peak: np.ndarray) -> int | None:
    """The peak's grey level, if the values are whole steps of an 8-bit picture times some gain."""
    levels = np.union1d(fractions_of_peak, [0.0, 1.0])
    if not _FEWEST_PICTURE_LEVELS <= len(levels) <= 256:
        return None
    top_level = round(1 / np.diff(levels).min())
    steps = levels * top_level
    return top_level if top_level <= 255 and np.abs(steps - np.rint(steps)).max() < 0.01 else None
