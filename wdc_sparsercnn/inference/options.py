"""How a scene is read and searched."""

import os
from dataclasses import dataclass
from pathlib import Path

from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.geo.land import SHORELINE
from wdc_sparsercnn.imagery.units import check_units

TILE_SIZE, OVERLAP, SMALLEST_TILE = 1024, 128, 128


@dataclass(frozen=True, kw_only=True)
class SceneOptions:
    """Unless said otherwise, None stands for a default that depends on the file or the model.

    Attributes:
        units: "amplitude", "intensity" or "db", where the file does not settle it.
        band: a number from 1, a polarisation, or a word of a band's description.
        land: "shoreline", a file of land polygons, or None to mask nothing.
        land_margin: keep all detections up to this many metres inland, and none beyond.
        tile_size, overlap: in pixels.
        screen: whether to skip sea with nothing bright in it.
    """

    units: str | None = None
    band: str | int | None = None
    land: str | os.PathLike | None = SHORELINE
    land_margin: float | None = None
    tile_size: int | None = None
    overlap: int | None = None
    screen: bool | None = None

    def __post_init__(self) -> None:
        check_units(self.units)
        if self.tile_size is not None and self.tile_size < SMALLEST_TILE:
            raise InputError(f"the tile size is at least {SMALLEST_TILE} pixels, not {self.tile_size}")


def land_stamp(options: SceneOptions) -> str:
    """Text that changes when the user's file of land polygons does."""
    if options.land is None or options.land == SHORELINE or not (path := Path(options.land).expanduser()).is_file():
        return ""
    return repr((str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns))
