"""What was found in a scene."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

Points = tuple[tuple[float, float], ...]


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
    id: str = ""  # the same whenever this input gives this ship
    estimated_width_px: float | None = None
    estimated_width_m: float | None = None
    corners: Points = ()  # of the rotated box, in the scene's pixels
    outline: Points = ()
    corners_lonlat: Points = ()
    outline_lonlat: Points = ()
    flag: str | None = None  # why it is no ship: "azimuth_ghost" or "fixed_structure"
    polarisation: str | None = None  # that shows it best
    peak_db: float | None = None  # its brightest pixel's backscatter
    contrast_db: float | None = None  # that pixel over the sea around it
    track_heading_deg: float | None = None  # of the satellite over the ground, clockwise from north
    incidence_deg: float | None = None
    mmsi: int | None = None
    ais_distance_m: float | None = None
    dark: bool | None = None  # None without AIS, or where it does not cover that time and place
    ais_note: str | None = None  # why `dark` is None, or the match is unsure
    crop: str = field(default="", repr=False)  # a JPEG in base64
    crop_window: tuple[int, ...] = field(default=(), repr=False)  # the x1, y1, x2, y2 that it shows


class UndetectedVessel(NamedTuple):
    """A vessel that AIS puts in the searched area, and that no ship was matched with."""

    mmsi: int
    name: str | None
    lon: float  # at `time`
    lat: float
    time: str  # of acquisition
    length_m: float | None
    sog_kn: float | None
    cog_deg: float | None
    report_time: str  # of its nearest report, which the speed and course are from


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
    time: str | None = None  # of its middle row: ISO 8601, UTC
    footprint: Points = ()  # longitude and latitude, around the whole scene
    searched_km2: float | None = None  # of water with data
    searched_area: str | None = field(default=None, repr=False)  # WKT in degrees: where it had data, within any AOI
    warnings: list[str] = field(default_factory=list)  # those of the notes that bear on trust
    reading: dict[str, Any] = field(default_factory=dict)  # what `learn` needs to see it as the model did
    undetected: list[UndetectedVessel] | None = None  # None without AIS
    overview: str = field(default="", repr=False)  # a JPEG in base64
    chart: dict[str, Any] | None = field(default=None, repr=False)  # for the report's map: see outputs/chart.py


# The columns of every output, with the decimals that each keeps. Text, whole numbers and truths have none.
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
    "id": None,
    "flag": None,
    "estimated_width_m": 1,
    "estimated_width_px": 1,
    "polarisation": None,
    "peak_db": 1,
    "contrast_db": 1,
    "track_heading_deg": 2,
    "incidence_deg": 2,
    "mmsi": None,
    "ais_distance_m": 1,
    "dark": None,
    "ais_note": None,
}
ROW_COLUMNS = ("file", *SHIP_COLUMNS)
AIS_COLUMNS = ("mmsi", "ais_distance_m", "dark", "ais_note")


def ship_row(ship: Ship) -> dict[str, Any]:
    """The ship's `SHIP_COLUMNS`, with the longitude between -180 and 180."""
    values = vars(ship) | dict(zip(("x1", "y1", "x2", "y2"), ship.box, strict=True))
    if ship.lon is not None:
        values["lon"] = (ship.lon + 180) % 360 - 180
    return {
        name: values[name] if decimals is None or values[name] is None else round(float(values[name]), decimals)
        for name, decimals in SHIP_COLUMNS.items()
    }


def rows_of(result: SceneResult) -> list[dict[str, Any]]:
    """The `ROW_COLUMNS` of each of its ships."""
    return [{"file": result.file, **ship_row(ship)} for ship in result.ships]
