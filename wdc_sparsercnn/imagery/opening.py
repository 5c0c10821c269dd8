"""From a path or an array to a `Scene`."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.imagery import raster as rasters
from wdc_sparsercnn.imagery.bands import Band, choose_band, grey_of
from wdc_sparsercnn.imagery.providers.safe import MANIFEST, Product, is_product
from wdc_sparsercnn.imagery.providers.sentinel1 import Annotation
from wdc_sparsercnn.imagery.radiometry import GreyMapping
from wdc_sparsercnn.imagery.resample import with_channels
from wdc_sparsercnn.imagery.scene import Scene, as_slice, sample_grid
from wdc_sparsercnn.imagery.units import Encoding, check_units, settle_units, to_amplitude, to_picture

LARGEST_CHIP_PIXELS = 4096 * 4096
_COARSEST_PIXEL_M = 50

Reader = Callable[[range, range], np.ndarray]  # of rows and columns
Converter = Callable[[np.ndarray, range, range], np.ndarray]  # of the pixels at those rows and columns


def is_scene(path: str | os.PathLike, has_units: bool = False) -> bool:
    """Whether `path` is a product, or an image that is georeferenced, large, or deep enough to take given units.

    Reads only the header, and never raises.
    """
    path = Path(path)
    try:
        with rasters.reading(path):
            if is_product(path):
                return True
            if not path.is_file():
                return False
            with rasters.open_header(path) as raster:
                is_large = raster.width * raster.height > LARGEST_CHIP_PIXELS
                return is_large or rasters.has_georeference(raster) or (has_units and raster.dtypes[0] != "uint8")
    except ValueError:  # under a name that GDAL cannot open, a TIFF must not lose its georeferencing unnoticed
        return not rasters.is_utf8(path) and path.suffix.lower() in (".tif", ".tiff")


def open_scene(path: str | os.PathLike, *, band: str | int | None = None, units: str | None = None) -> Scene:
    """Open a Sentinel-1 GRD product or an image of any size, for use in a `with` block.

    Args:
        band: a number from 1, a polarisation, or a band's description.
        units: "amplitude", "intensity" or "db". A Sentinel-1 product needs none.
    """
    path, units = Path(path).expanduser(), check_units(units)
    if path.name.lower() == MANIFEST:
        path = path.absolute().parent
    with rasters.reading(path), ExitStack() as resources:
        scene = _open_product(path, band, resources) if is_product(path) else _open_image(path, band, units, resources)
        scene.grey_levels = partial(_read_naming_faults, path, scene.grey_levels)
        scene.path, scene.resources = path, resources.pop_all()
    if scene.georeference and (metres := scene.georeference.pixel_size_m) > _COARSEST_PIXEL_M:
        scene.notes.append(f"Its pixels are {metres:,.0f} m wide, too coarse to show most ships.")
    return scene


def scene_from_array(array: np.ndarray, *, units: str | None = None) -> Scene:
    """A scene over (H, W), or (H, W, C) in RGB order. The array may be masked or memory-mapped, and is not copied."""
    if array.ndim < 2 or array.shape[2:] not in {(), (1,), (3,), (4,)} or not array.size:
        raise InputError(f"a scene has the shape (H, W) or (H, W, 1, 3 or 4 bands), not {array.shape}")
    if array.dtype.kind not in "uif":
        raise InputError(f"a scene holds real numbers, not {array.dtype}. Of complex data, give the magnitude")

    def read(rows: range, columns: range) -> np.ndarray:
        part = np.atleast_3d(array[as_slice(rows), as_slice(columns)])[..., :3]
        data = np.ascontiguousarray(np.ma.getdata(part), array.dtype.newbyteorder("="))
        values = data[..., 0] if data.shape[2] == 1 else grey_of(data)
        mask = np.ma.getmask(part)
        return values if mask is np.ma.nomask else np.ma.MaskedArray(values, np.all(mask, 2))

    rasters.check_size(array.shape[1], array.shape[0])
    return _scene_in_units(read, array.shape[1], array.shape[0], (1, 1), Encoding(), check_units(units))


def scene_from_picture(pixels: np.ndarray, path: Path | None = None) -> Scene:
    """A scene over a chip that `read_image` or `as_image` has brought to the 0-255 scale."""

    def read(rows: range, columns: range) -> np.ndarray:
        return with_channels(pixels[as_slice(rows), as_slice(columns)], 1)[..., 0].astype(np.uint8, copy=False)

    height, width = pixels.shape[:2]
    overview = read(*sample_grid(width, height))
    return Scene(path=path, width=width, height=height, notes=[], grey_levels=read, overview=overview, picture=pixels)


def _open_product(path: Path, band: str | int | None, resources: ExitStack) -> Scene:
    product = Product(path, resources)
    polarisation = product.choose_polarisation(band)
    annotation, raster = Annotation.read(product, polarisation), product.open_raster(polarisation)
    size = annotation.width, annotation.height
    if (raster.width, raster.height, raster.dtypes[0]) != (*size, "uint16"):
        raise InputError(
            f"its {polarisation} raster is {raster.width} x {raster.height} {raster.dtypes[0]}, "
            f"but its annotation is for {size[0]} x {size[1]} uint16"
        )
    read = Band(raster, [1]).read
    scene = _radar_scene(read, read(*sample_grid(*size)), *size, raster.block_shapes[0], annotation.amplitude)
    scene.notes.insert(0, f"{polarisation} is calibrated to sigma nought, with its thermal noise left in.")
    scene.georeference, scene.time_at = annotation.georeference, annotation.time_at
    return scene


def _open_image(path: Path, band: str | int | None, units: str | None, resources: ExitStack) -> Scene:
    raster = rasters.open_raster(path, resources)
    georeference, time = rasters.read_georeference(raster), rasters.read_time(raster)
    chosen, notes = choose_band(raster, band)
    scene = _scene_in_units(chosen.read, raster.width, raster.height, raster.block_shapes[0], chosen.encoding, units)
    scene.notes[:0] = notes
    scene.georeference, scene.time_at = georeference, lambda row: time
    return scene


def _scene_in_units(
    read: Reader, width: int, height: int, block_shape: tuple[int, int], encoding: Encoding, given: str | None
) -> Scene:
    sample = read(*sample_grid(width, height))
    units, note = settle_units(sample, encoding, given)
    if units is None:
        return _scene(read, sample, width, height, block_shape, lambda stored, *_: to_picture(stored), note)
    scene = _radar_scene(read, sample, width, height, block_shape, lambda x, *_: to_amplitude(x, encoding, units))
    scene.notes.insert(0, note)
    return scene


def _radar_scene(
    read: Reader, sample: np.ndarray, width: int, height: int, block_shape: tuple[int, int], amplitude: Converter
) -> Scene:
    mapping = GreyMapping.fit(amplitude(sample, *sample_grid(width, height)), width, height)

    def to_grey(stored: np.ndarray, rows: range, columns: range) -> np.ndarray:
        return mapping(amplitude(stored, rows, columns), rows, columns)

    return _scene(read, sample, width, height, block_shape, to_grey, mapping.note)


def _scene(
    read: Reader, sample: np.ndarray, width: int, height: int, block: tuple[int, int], to_grey: Converter, note: str
) -> Scene:
    return Scene(
        path=None,
        width=width,
        height=height,
        notes=[note],
        grey_levels=lambda rows, columns: to_grey(read(rows, columns), rows, columns),
        overview=to_grey(sample, *sample_grid(width, height)),
        block_shape=block,
    )


def _read_naming_faults(path: Path, read: Reader, rows: range, columns: range) -> np.ndarray:
    with rasters.reading(path):
        return read(rows, columns)
