"""What was found in a scene."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Ship:
    """A field that the input cannot give, such as a position without georeferencing, is None."""

    box: tuple[float, float, float, float]  # x1, y1, x2, y2 in the scene's pixels
    score: float
    label: str
    lon: float | None = None  # WGS 84, of the box's centre
    lat: float | None = None
    time: str | None = None  # of acquisition: ISO 8601, UTC
    estimated_length_px: float | None = None
    estimated_length_m: float | None = None
    estimated_axis_deg: float | None = None  # clockwise from north, 0 to 180: bow and stern are not told apart
    crop: str = field(default="", repr=False)  # a JPEG in base64


@dataclass(frozen=True, kw_only=True)
class SceneResult:
    """One input's ships, as `Detector.survey` returns them."""

    file: str
    width: int
    height: int
    georeferenced: bool
    score_threshold: float
    ships: list[Ship]  # the surest first
    notes: list[str]  # how it was read and what was skipped, as sentences
    overview: str = field(default="", repr=False)  # a JPEG in base64


# The columns of every output, with the decimals that each keeps. Text has none.
SHIP_COLUMNS = {
    "label": None,
    "score": 4,
    "lon": 6,
    "lat": 6,
    "time": None,
    "x1": 2,
    "y1": 2,
    "x2": 2,
    "y2": 2,
    "estimated_length_m": 1,
    "estimated_length_px": 1,
    "estimated_axis_deg": 1,
}


def ship_row(ship: Ship) -> dict[str, Any]:
    """The ship's `SHIP_COLUMNS`, with the longitude between -180 and 180."""
    values = vars(ship) | dict(zip(("x1", "y1", "x2", "y2"), ship.box, strict=True))
    if ship.lon is not None:
        values["lon"] = (ship.lon + 180) % 360 - 180
    return {
        name: values[name] if decimals is None or values[name] is None else round(float(values[name]), decimals)
        for name, decimals in SHIP_COLUMNS.items()
    }
