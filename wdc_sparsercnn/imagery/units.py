"""What a band's numbers mean, and the amplitudes that they stand for."""

import re
from dataclasses import dataclass

import numpy as np

from wdc_sparsercnn.errors import InputError

UNITS = ("amplitude", "intensity", "db")
DECIBEL_RANGE = (-200.0, 100.0)

_WORDS = {"db": "db|decibels?", "intensity": "intensity|power", "amplitude": "amplitude|magnitude"}
_FAINTEST = np.finfo(np.float32).tiny
_FEWEST_PICTURE_LEVELS = 15  # fewer could be whole steps of some size by chance


@dataclass(frozen=True, kw_only=True)
class Encoding:
    """What a file says of its stored numbers."""

    scale: float = 1.0
    offset: float = 0.0
    nodata: float | None = None
    labels: tuple[str, ...] = ()  # the band's unit and description, the more trusted first
    is_magnitude: bool = False  # of complex values

    @property
    def is_scaled(self) -> bool:
        """Whether the stored numbers have a scale or an offset to apply."""
        return (self.scale, self.offset) != (1, 0)

    @property
    def units(self) -> str | None:
        """Those of `UNITS` that the file names."""
        named = (name for text in self.labels for name, words in _WORDS.items() if has_word(text, words))
        return next(named, "amplitude" if self.is_magnitude else None)


def check_units(units: str | None) -> str | None:
    """One of `UNITS` in any letter case, to lower case. None stays None."""
    if units is not None and str(units).lower() not in UNITS:
        raise InputError(f"the units are amplitude, intensity or db, not {units!r}")
    return units and units.lower()


def as_real(values: np.ndarray) -> np.ndarray:
    """Complex values as their magnitude, and booleans as black and white. Others stay as they are."""
    if values.dtype == bool:
        return values * np.uint8(255)
    return np.abs(values) if np.iscomplexobj(values) else values


def picture_step(sample: np.ndarray, encoding: Encoding, given: str | None) -> float | None:
    """What one grey level is stored as, if the image is an 8-bit picture: 1, or such as 257 where it was saved deeper.

    The arguments are those of `settle_units`, but `sample` may have colours.
    """
    if encoding.is_scaled:
        return None
    if sample.dtype == np.uint8:
        return 1.0
    if given or encoding.units:
        return None
    values, has_data = _values(sample, encoding, zero_is_data=False)
    levels = np.unique(values[has_data]).astype(float)
    if not 0 < len(levels) <= 255 or levels[0] < 0:
        return None
    steps = [1.0, 1 / 255]
    if len(levels) >= _FEWEST_PICTURE_LEVELS:
        steps.append(levels[-1] / round(levels[-1] / np.diff(levels, prepend=0).min()))
    for step in steps:
        if np.abs(levels / step - np.rint(levels / step).clip(1, 255)).max() < 0.01:
            # A radar's digital numbers stay under 256 where nothing is bright, and are no picture for that.
            return None if step == 1 and sample.dtype == np.uint16 else step
    return None


def settle_units(sample: np.ndarray, encoding: Encoding, given: str | None) -> tuple[str, str]:
    """Decide what an image's numbers are, or raise InputError if nothing says.

    Args:
        sample: (rows, columns) stored numbers from all over the image, perhaps masked.
        encoding: what the file says of them.
        given: the units that the user gave.

    Returns:
        One of `UNITS`, and a sentence that says why.
    """
    values, has_data = _values(sample, encoding, zero_is_data=False)
    values = values[has_data]
    is_negative = 2 * np.count_nonzero(values < 0) > values.size
    if given:
        units, reason = given, "as asked"
    elif is_negative:
        units, reason = "db", "since most are negative"
    elif encoding.units:
        units, reason = encoding.units, "as the file says"
    elif sample.dtype == np.uint16 and not encoding.is_scaled:
        units, reason = "amplitude", "since they are 16-bit unsigned integers"
    elif not values.size:
        units, reason = "amplitude", "for want of any data"
    else:
        raise InputError(
            f"it does not say what its {sample.dtype} values are. Give --units amplitude|intensity|db, or `units=` in "
            'Python. For a dataset, put such as {"units": "intensity"} in a file conventions.json in its folder'
        )
    if is_negative and units != "db":
        raise InputError(f"most of its values are negative, so they are not {units}. Try --units db")
    stored = np.ma.compressed(sample)
    # Hundredths of a decibel would pass for fill, so they are looked for among all the integers.
    is_too_low = stored.dtype.kind == "i" and len(np.unique(stored[stored * encoding.scale < DECIBEL_RANGE[0]])) > 8
    if is_too_low or (units == "db" and values.size and np.percentile(values, 99) > DECIBEL_RANGE[1]):
        raise InputError(
            f"its values are too large for decibels. If they are scaled, as in hundredths of a dB, declare that with "
            f"`gdal_edit -scale 0.01`; decibels lie between {DECIBEL_RANGE[0]:g} and {DECIBEL_RANGE[1]:g}"
        )
    return units, f"Its values are read as {units.replace('db', 'dB')}, {reason}."


def to_amplitude(stored: np.ndarray, encoding: Encoding, units: str) -> np.ndarray:
    """`stored` numbers in `units`, as float32 amplitude of the same shape. Only no data is 0."""
    # Whole decibels hit 0 on ships. Everywhere else 0 is fill, declared or not.
    zero_is_data = units == "db" and stored.dtype.kind in "iu" and encoding.nodata is not None
    values, has_data = _values(stored, encoding, zero_is_data)
    if units == "db":
        values *= np.float32(np.log(10) / 20)
        np.exp(values.clip(-80, 80, out=values), out=values)
    elif units == "intensity":
        # Removing thermal noise leaves some intensities below zero.
        np.sqrt(np.maximum(values, 0, out=values), out=values)
    np.maximum(values, _FAINTEST, out=values)
    np.copyto(values, 0, where=~has_data)
    return values


def to_picture(stored: np.ndarray, step: float) -> np.ndarray:
    """A picture's `stored` numbers as uint8 of the same shape, given its `picture_step`. No data is 0."""
    if stored.dtype != np.uint8:
        values, has_data = _values(stored, Encoding(), zero_is_data=False)
        return np.rint(np.where(has_data, values, 0).clip(0, 255 * step) / step).astype(np.uint8)
    if np.ma.getmask(stored) is np.ma.nomask:
        return np.ma.getdata(stored)
    return np.maximum(np.ma.getdata(stored), 1) * ~np.ma.getmask(stored)


def has_word(text: str, words: str) -> bool:
    """Whether the pattern `words` stands alone in `text`, as VV does in Sigma0_VV_db."""
    return re.search(f"(?<![a-z])({words})(?![a-z])", text, re.IGNORECASE) is not None


def _values(stored: np.ndarray, encoding: Encoding, zero_is_data: bool) -> tuple[np.ndarray, np.ndarray]:
    data = np.ma.getdata(stored)
    with np.errstate(over="ignore", invalid="ignore"):
        values = data.astype(np.float32)
        if encoding.is_scaled:
            values = values * np.float32(encoding.scale) + np.float32(encoding.offset)
    # Values below any real decibel figure are fill that the file did not declare, such as -9999.
    has_data = (values >= DECIBEL_RANGE[0]) & (values < np.inf)
    if not zero_is_data:
        has_data &= data != 0
    if np.ma.is_masked(stored):
        has_data &= ~np.ma.getmask(stored)
    return values, has_data
