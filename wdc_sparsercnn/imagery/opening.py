"""The one way from a path or an array to a `Scene`: for chips, whole scenes and training alike."""

import os
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.geo.georeference import Georeference, distance_and_bearing
from wdc_sparsercnn.imagery.arrays import stored_array
from wdc_sparsercnn.imagery.gathering import only_acquisition, skip_extras, unpack
from wdc_sparsercnn.imagery.gdal_images import open_file, open_layers
from wdc_sparsercnn.imagery.labelled_arrays import stored_xarray
from wdc_sparsercnn.imagery.plain_images import open_plain
from wdc_sparsercnn.imagery.providers import delivery_of
from wdc_sparsercnn.imagery.radiometry import choose_grey_levels
from wdc_sparsercnn.imagery.scene import Scene, as_slice, sample_grid
from wdc_sparsercnn.imagery.stored import StoredImage, naming_faults
from wdc_sparsercnn.imagery.stretches import picture_warnings
from wdc_sparsercnn.imagery.times import check_time
from wdc_sparsercnn.imagery.units import check_units
from wdc_sparsercnn.structures.windows import Window

_SAME_TIME = timedelta(minutes=1)

Source = str | os.PathLike | np.ndarray  # or an xarray


def open_scene(
    source: Source,
    *,
    band: str | int | None = None,
    units: str | None = None,
    time: datetime | str | None = None,
    focus: Callable[[Georeference | None, Window], Window | None] | None = None,
    colours: bool = True,
) -> Scene:
    """Open an acquisition of any size, with all of its polarisations, for use in a `with` block.

    Args:
        source: an image file; a provider's file, folder or zip; an array (H, W) or (H, W, C) in RGB order; or an
            xarray DataArray or Dataset with rioxarray's coordinates.
        band: the only one to read: a number from 1, a polarisation, or a word of a band's name.
        units: "amplitude", "intensity", "db", or "grey" for an 8-bit picture that is to stay as it is.
        time: when it was acquired, if its metadata do not say. A time with no zone is in UTC.
        focus: from the georeferencing and the whole area, to the part that the levels and the overview come from.
        colours: whether a picture's are needed. Without them it may come in grey, which is quicker.
    """
    given_time = check_time(time)
    with ExitStack() as resources:
        if isinstance(source, str | os.PathLike):
            stored = open_stored(Path(source).expanduser(), band, resources)
        elif type(source).__module__.startswith("xarray."):
            stored = stored_xarray(source, band)
        elif band is None:
            stored = stored_array(np.asanyarray(source))
        else:
            raise InputError("a band is chosen only in a file. Of an array, give that band alone")
        if stored.read_grey and not colours:
            stored = replace(stored, read=stored.read_grey)
        georeference = stored.locate() if stored.locate else None
        part = focus(georeference, Window(0, 0, stored.width, stored.height)) if focus else None
        scene = scene_of(stored, units, part)
        scene.georeference, scene.focus = georeference, part
        if not scene.is_levelled and not units:
            scene.warnings += picture_warnings(scene.overview)
        if given_time and (own := scene.time_at(0)) is None:
            scene.time_at = lambda row: given_time
        elif given_time and own and abs(own - given_time) > _SAME_TIME:
            scene.warnings.append(f"--time is not used, since its own time is {own:%Y-%m-%dT%H:%M:%SZ}.")
        scene.warnings += georeference.warnings if georeference else ()
        try:
            scene.others = [_beside(scene, other, units, part) for other in stored.others()]
        except InputError as error:
            raise InputError(f"{error}. To search one polarisation alone, give --band") from None
        scene.resources = resources.pop_all()
    return scene


def open_stored(path: Path, band: str | int | None, resources: ExitStack) -> StoredImage:
    """Open the acquisition that `path` stands for or belongs to. Its other polarisations are opened only if asked for.

    Args:
        path: an image, or a provider's file, folder or zip.
        band: a number from 1, a polarisation or a word of a band's name. None takes the main one.
        resources: closes what is opened.
    """
    with naming_faults(path):
        delivery = delivery_of(path)
        if delivery and delivery.open:
            return delivery.open(band, resources)
        if delivery and path in delivery.extras:
            stored = open_file(path, band, resources)
            warning = f"It is a preview or an ancillary layer. The image to search is {delivery.path.name}."
            return replace(stored, warnings=(*stored.warnings, warning))
        if delivery and not delivery.is_archive:
            stored = (
                open_layers(delivery, path, band, resources) if delivery.layers else open_file(path, band, resources)
            )
            skipped: list[str] = []
            skip_extras(delivery, lambda file, reason: skipped.append(file.name))
            notes = [f"These previews and ancillary layers are skipped: {', '.join(skipped)}."] if skipped else []
            return replace(stored, path=path, notes=(*stored.notes, *notes))
        if path.is_dir() or path.suffix.lower() == ".zip":
            inside = only_acquisition(path) if path.is_dir() else unpack(path, resources)
            return replace(open_stored(inside, band, resources), path=path)
        return (open_plain(path, resources) if band is None else None) or open_file(path, band, resources)


def _beside(scene: Scene, stored: StoredImage, units: str | None, part: Window | None) -> Scene:
    """Another polarisation of `scene`, whose notes and warnings also go to that."""
    name, corners = stored.polarisation or "The other band", ([0, scene.width], [0, scene.height])
    is_same_grid = (stored.width, stored.height) == (scene.width, scene.height)
    if is_same_grid and scene.georeference and stored.locate:
        gaps, _ = distance_and_bearing(*scene.georeference.lonlat(*corners), *stored.locate().lonlat(*corners))
        is_same_grid = bool(gaps.max() < scene.georeference.pixel_size_m)
    if not is_same_grid:
        raise InputError(f"{scene.name}: {name} is not on the same pixel grid as {scene.polarisation}")
    other = scene_of(stored, units, part)
    other.georeference, other.time_at = scene.georeference, scene.time_at
    scene.notes += [f"{name}: {note}" for note in other.notes if note not in scene.notes]
    scene.warnings += [f"{name}: {warning}" for warning in other.warnings if warning not in scene.warnings]
    return other


def _sample_within(stored: StoredImage, grid: tuple[range, range], part: Window) -> np.ndarray:
    """The numbers at `grid`, masked outside `part`, where nothing is read."""
    edges = (part.y1, part.y2), (part.x1, part.x2)
    rows, columns = (slice(*np.searchsorted(axis, ends)) for axis, ends in zip(grid, edges, strict=True))
    inside = stored.read(grid[0][rows], grid[1][columns])
    sample = np.ma.MaskedArray(np.zeros((*map(len, grid), *inside.shape[2:]), inside.dtype), True)
    sample[rows, columns] = inside
    return sample


def scene_of(stored: StoredImage, units: str | None = None, part: Window | None = None) -> Scene:
    """Bring `stored` to grey levels, by one mapping that is fitted to an even sample of it or of its `part`."""
    grid = sample_grid(stored.width, stored.height)
    sample = stored.read(*grid) if part is None else _sample_within(stored, grid, part)
    if grid[0].step == 1 and part is None:  # the sample is all of it, so the file is decoded once
        stored = replace(stored, read=lambda rows, columns: sample[as_slice(rows), as_slice(columns)])
    with naming_faults(stored.path) if stored.path else nullcontext():
        levels = choose_grey_levels(stored, sample, check_units(units))
    amplitude = levels.amplitude
    return Scene(
        path=stored.path,
        width=stored.width,
        height=stored.height,
        notes=[*stored.notes, *levels.notes],
        warnings=[*stored.warnings, *levels.warnings],
        polarisation=stored.polarisation,
        is_levelled=levels.is_levelled,
        amplitudes=(lambda *at: amplitude(stored.read(*at), *at)) if amplitude else None,
        time_at=stored.time_at,
        levels=lambda rows, columns: levels.convert(stored.read(rows, columns), rows, columns),
        sample_levels=lambda: levels.convert(sample, *grid),
        block_shape=stored.block_shape,
    )
