"""Opening raster files with GDAL, in bounded memory and with errors that name the cause."""

import math
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import rasterio
import rasterio.shutil
from rasterio._err import CPLE_BaseError
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.geo.georeference import Georeference

MAX_SIDE, MAX_PIXELS, MAX_BLOCK_PIXELS = 200_000, 10_000_000_000, 8192 * 8192

_DRIVERS = {b"II": "GTiff", b"MM": "GTiff", b"\x89P": "PNG", b"\xff\xd8": "JPEG", b"BM": "BMP", b"RI": "WEBP"}
_GDAL_OPTIONS = {
    "GDAL_CACHEMAX": 32 << 20,  # the default is a twentieth of the machine's memory, and `Scene` has its own cache
    "GDAL_DISABLE_READDIR_ON_OPEN": True,  # or each file of a large folder lists all the others
    # Without these two, the missing end of a truncated picture is filled in silently.
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": False,
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,
}
# Not TIFFTAG_DATETIME, which is when the file was written.
_TIME_TAGS = ("ACQUISITION_START_TIME", "ACQUISITION_DATETIME", "ACQUISITION_TIME", "ACQUISITIONDATETIME")


@contextmanager
def reading(source: object) -> Iterator[None]:
    """GDAL's settings, which hold for one thread, and `source` in front of any fault."""
    try:
        with rasterio.Env(**_GDAL_OPTIONS):
            yield
    except InputError as error:
        raise InputError(f"{source}: {str(error).removeprefix(f'{source}: ')}") from None
    except (OSError, RasterioError, CPLE_BaseError) as error:
        cause = getattr(error, "strerror", None) or f"truncated or damaged ({error.__cause__ or error})"
        raise InputError(f"{source}: {cause}") from None


def is_utf8(path: Path) -> bool:
    return str(path.absolute()).encode(errors="replace").decode() == str(path.absolute())


def open_header(path: Path) -> Any:
    """A rasterio dataset. Only local files of the formats above get as far as GDAL."""
    with path.open("rb") as file:
        driver = _DRIVERS.get(file.read(2))
    if not driver:
        raise InputError("it is not a Sentinel-1 GRD product, nor a TIFF, PNG, JPEG, BMP or WebP image")
    if not is_utf8(path):
        raise InputError("its path is not UTF-8, so GDAL cannot open it. Rename it")
    with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        return rasterio.open(path.absolute(), driver=driver)


def open_raster(path: Path, resources: ExitStack) -> Any:
    """A dataset whose windows can be read in any order. `resources` closes it."""
    raster = resources.enter_context(open_header(path))
    check_size(raster.width, raster.height)
    if any("complex" in dtype for dtype in raster.dtypes):
        raise InputError("it holds complex values, as an SLC product does. Give a detected image, such as a GRD")
    if raster.driver != "GTiff":
        # These formats decode only from their first row on, so that is done once.
        return open_temporary(lambda copy: rasterio.shutil.copy(raster, copy, driver="GTiff"), resources)
    if math.prod(raster.block_shapes[0]) > MAX_BLOCK_PIXELS:
        raise InputError(
            f"it is stored in blocks of over {MAX_BLOCK_PIXELS:,} pixels. Try `gdal_translate -co TILED=YES IN OUT`"
        )
    return raster


def open_temporary(write: Callable[[Path], object], resources: ExitStack) -> Any:
    """Open the TIFF that `write` makes at the path that it is given."""
    copy = Path(resources.enter_context(tempfile.TemporaryDirectory(prefix="wdc-sparsercnn-"))) / "scene.tif"
    try:
        write(copy)
    except OSError as error:
        raise InputError(f"it could not be unpacked into {copy.parents[1]}, which TMPDIR sets ({error})") from None
    raster = open_raster(copy, resources)
    with suppress(PermissionError):  # except on Windows, even a killed process then leaves no copy behind
        copy.unlink()
    return raster


def check_size(width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE or width * height > MAX_PIXELS:
        raise InputError(f"{width:,} x {height:,} is over the limit of {MAX_SIDE:,} a side and {MAX_PIXELS:,} pixels")


def has_georeference(raster: Any) -> bool:
    return _has_transform(raster) or _is_on_earth(raster.gcps[1])


def read_georeference(raster: Any) -> Georeference | None:
    if _has_transform(raster):
        georeference = Georeference.from_transform(raster.transform, raster.crs, raster.width, raster.height)
    elif has_georeference(raster):
        points, crs = raster.gcps
        georeference = Georeference.from_control_points([(p.col, p.row, p.x, p.y) for p in points], crs)
    else:
        return None
    if not georeference.pixel_size_m > 0:
        raise InputError("its georeferencing gives its pixels no size")
    return georeference


def read_time(raster: Any) -> datetime | None:
    tags = {key.upper(): value for key, value in (raster.tags() | raster.tags(ns="IMAGERY")).items()}
    for key in _TIME_TAGS:
        with suppress(KeyError, ValueError):
            return parse_time(tags[key])
    return None


def parse_time(text: str) -> datetime:
    """ISO 8601 to UTC, which is also what a time with no zone is taken to be."""
    time = datetime.fromisoformat(text.strip())
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def _has_transform(raster: Any) -> bool:
    return _is_on_earth(raster.crs) and not raster.transform.is_identity


def _is_on_earth(crs: Any) -> bool:
    return bool(crs) and (crs.is_geographic or crs.is_projected)
