"""Reading `review.json`, which page/scripts/review_file.js writes."""

import json
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.structures.windows import Window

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
    """One input with all its ships. `file`, `band` and `units` are as `detect` was given them."""

    file: str
    width: int
    height: int
    band: str | int | None
    units: str | None
    focus: Window | None  # the part that its grey levels were fitted to
    zoom: Fraction  # of its most trusted search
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
    entry = {"focus": None, "zoom": 1} | entry
    area = Window(0, 0, _typed(entry, "width", int), _typed(entry, "height", int))
    focus = None if entry["focus"] is None else Window(*map(int, _numbers(entry["focus"], 4)))
    if focus and not (0 <= focus.x1 < focus.x2 <= area.x2 and 0 <= focus.y1 < focus.y2 <= area.y2):
        raise ValueError(f"the focus {entry['focus']} is no part of its input")
    if not 0.5 / max(*area, 1) < (zoom := _typed(entry, "zoom", int | float)) <= 2:
        raise ValueError(f"zoom is {zoom!r}")
    return ReviewedInput(
        file=_typed(entry, "file", str),
        width=area.width,
        height=area.height,
        band=_typed(entry, "band", str | int | None),
        units=_typed(entry, "units", str | None),
        focus=focus,
        zoom=Fraction(1, round(1 / zoom)) if zoom < 1 else Fraction(zoom).limit_denominator(8),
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
