"""How a scene is read and searched."""

import os
from dataclasses import dataclass

from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.imagery.units import check_units

SHORELINE = "shoreline"
TILE_SIZE, OVERLAP, SMALLEST_TILE = 1024, 128, 128


@dataclass(frozen=True, kw_only=True)
class SceneOptions:
    """docs/scenes.md describes each. None stands for a default that depends on the file or the model."""

    units: str | None = None
    band: str | int | None = None
    land: str | os.PathLike | None = SHORELINE  # None masks nothing
    land_margin: float | None = None
    tile_size: int | None = None
    overlap: int | None = None
    screen: bool | None = None

    def __post_init__(self) -> None:
        check_units(self.units)
        if self.tile_size is not None and self.tile_size < SMALLEST_TILE:
            raise InputError(f"the tile size is at least {SMALLEST_TILE} pixels, not {self.tile_size}")

    @property
    def asks_for_scene(self) -> bool:
        """Whether even a small plain image is to be read as a scene."""
        return any(option is not None for option in (self.band, self.tile_size))
