"""Reading `review.json`, which page/scripts/review_file.js writes."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wdc_sparsercnn.errors import InputError

FORMAT_VERSION = 1
_REVIEWS = ("unreviewed", "accepted", "rejected", "added")


@dataclass(frozen=True, eq=False, kw_only=True)
class ReviewedShip:
    """A detection or an added ship, with the reviewer's decision."""

    id: str
    review: str  # "unreviewed", "accepted", "rejected" or "added"
    label: str
    box: np.ndarray  # (4,): x1, y1, x2, y2 in the scene's pixels
    ends: np.ndarray | None  # (2, 2): of an added ship, as they were marked
    lonlat: np.ndarray | None  # (2,)
    mmsi: int | None
    polarisation: str | None  # in which the reviewer saw it

    @property
    def is_confirmed(self) -> bool:
        """Whether the reviewer says that it is a ship."""
        return self.review in ("accepted", "added")


@dataclass(frozen=True, eq=False, kw_only=True)
class ReviewedInput:
    """One input with all its ships. All but its size and ships are as `detect` was given them."""

    file: str
    width: int
    height: int
    band: str | int | None
    units: str | None
    pixel_size: float | None
    has_scale: bool  # whether --scale stood in for the scales from the pixel size
    ships: list[ReviewedShip]


def read_review(path: Path) -> list[ReviewedInput]:
    """The inputs on which anything was decided."""
    try:
        review = json.loads(path.read_bytes())
        if (version := review["format_version"]) == FORMAT_VERSION:
            return list(map(_input, review["inputs"]))
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"{path} is not a review ({cause}). In the report, choose Download, then Save review"
        ) from None
    raise InputError(f"{path} has format version {version!r}, and a review has {FORMAT_VERSION}")


def _input(entry: dict[str, Any]) -> ReviewedInput:
    entry = {"pixel_size": None, "has_scale": False} | entry
    if (pixel_size := _typed(entry, "pixel_size", int | float | None)) is not None and not 0 < pixel_size < np.inf:
        raise ValueError(f"pixel_size is {pixel_size!r}")
    return ReviewedInput(
        file=_typed(entry, "file", str),
        width=_typed(entry, "width", int),
        height=_typed(entry, "height", int),
        band=_typed(entry, "band", str | int | None),
        units=_typed(entry, "units", str | None),
        pixel_size=pixel_size,
        has_scale=_typed(entry, "has_scale", bool),
        ships=list(map(_ship, entry["ships"])),
    )


def _ship(entry: dict[str, Any]) -> ReviewedShip:
    if (review := entry["review"]) not in _REVIEWS:
        raise ValueError(f"{review!r} is none of {', '.join(_REVIEWS)}")
    if ((box := _numbers(entry["box"], 4))[2:] <= box[:2]).any():
        raise ValueError(f"the box {entry['box']} has no area")
    return ReviewedShip(
        id=_typed(entry, "id", str),
        review=review,
        label=_typed(entry, "label", str),
        box=box,
        ends=_numbers(entry["ends"], 2, 2) if review == "added" else None,
        lonlat=None if entry["lon"] is None else _numbers([entry["lon"], entry["lat"]], 2),
        mmsi=_typed(entry, "mmsi", int | None),
        polarisation=_typed(entry, "polarisation", str | None),
    )


def _typed(entry: dict[str, Any], key: str, kind: Any) -> Any:
    if not isinstance(entry[key], kind):
        raise TypeError(f"{key} is {entry[key]!r}")
    return entry[key]


def _numbers(values: Any, *shape: int) -> np.ndarray:
    if not np.isfinite(numbers := np.array(values, float).reshape(shape)).all():
        raise ValueError(f"{values} are not all numbers")
    return numbers
