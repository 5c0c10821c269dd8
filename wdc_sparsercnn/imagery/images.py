"""The one image reader, for training and detection alike."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, UnidentifiedImageError
from PIL.TiffImagePlugin import BITSPERSAMPLE, SAMPLEFORMAT, SAMPLESPERPIXEL, TiffImageFile

from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.imagery.chip_radiometry import scale_to_grey_levels
from wdc_sparsercnn.imagery.listing import list_files

IMAGE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
MAX_PIXELS = 80_000_000

_PILLOW_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
_GDAL_NODATA_TAG = 42113
_PNG_BIT_DEPTH_OFFSET = 24
_TOO_LARGE = f"it has more than {MAX_PIXELS:,} pixels, the most for one image. Cut it into tiles"


def find_images(folder: Path) -> list[Path]:
    """Every image file in `folder` and below it, sorted."""
    return [folder / name for name in list_files(folder, IMAGE_SUFFIXES)]


def read_image(path: Path) -> np.ndarray:
    """Read a file into the form that `as_image` gives."""
    with _open(path) as image:
        return as_image(_pillow_pixels(image) if isinstance(image, Image.Image) else _raster_pixels(image))


def as_image(array: np.ndarray) -> np.ndarray:
    """Give (H, W) for grey or (H, W, 3) for colour: uint8 as it is, deeper data as float32 in 0..255."""
    array = np.ma.filled(array, 0)
    if array.ndim < 2 or array.shape[2:] not in {(), (1,), (3,), (4,)} or not array.size:
        raise InputError(f"an image has the shape (H, W) or (H, W, 1, 3 or 4 bands), not {array.shape}")
    if array.dtype.kind not in "buifc":
        raise InputError(f"an image holds numbers, not {array.dtype}")
    _check_size(*array.shape[:2])
    if array.ndim == 3:
        array = array[..., 0] if array.shape[2] == 1 else array[..., :3]
    if array.dtype == bool:
        return array * np.uint8(255)
    if array.dtype == np.uint8:
        # PyTorch takes neither read-only arrays nor negative strides.
        return np.require(array, requirements=["C", "W"])
    return scale_to_grey_levels(array)


def image_size(path: Path, *, verify: bool = False) -> tuple[int, int]:
    """Width and height from the header. With `verify`, also make sure that the pixels can be read."""
    with _open(path) as image:
        size = image.width, image.height
        if verify and isinstance(image, Image.Image):
            image.draft("L", (1, 1))  # a JPEG then decodes at an eighth of its size
            image.load()
        elif verify:
            as_image(_raster_pixels(image))
        return size


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    """A Pillow image or a rasterio dataset. Any fault while it is open names the file."""
    try:
        with _open_with_pillow(path) or _open_with_rasterio(path) as image:
            _check_size(image.height, image.width)
            yield image
    except Image.DecompressionBombError:
        raise InputError(f"{path}: {_TOO_LARGE}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (OSError, SyntaxError, ValueError) as error:
        cause = getattr(error, "strerror", None) or f"truncated or damaged ({error.__cause__ or error})"
        raise InputError(f"{path}: {cause}") from None


def _check_size(height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise InputError(_TOO_LARGE)


def _header(path: Path) -> bytes:
    with Path(path).open("rb") as file:
        return file.read(_PNG_BIT_DEPTH_OFFSET + 1)


def _open_with_pillow(path: Path) -> Image.Image | None:
    """None where Pillow would lose bits, bands or the no-data value."""
    header = _header(path)
    if header.startswith(b"\x89PNG") and header[_PNG_BIT_DEPTH_OFFSET:] == b"\x10":
        return None
    try:
        image = Image.open(path, formats=_PILLOW_FORMATS)
    except UnidentifiedImageError:
        if header.startswith((b"II", b"MM")):
            return None
        raise InputError("it is not a whole JPEG, PNG, TIFF, BMP or WebP image") from None
    if isinstance(image, TiffImageFile) and image.mode != "P":
        tags = image.tag_v2
        is_deep = max(tags.get(BITSPERSAMPLE, (1,))) > 8 or max(tags.get(SAMPLEFORMAT, (1,))) > 1
        if is_deep or _GDAL_NODATA_TAG in tags or tags.get(SAMPLESPERPIXEL, 1) != len(image.getbands()):
            image.close()
            return None
    return image


def _open_with_rasterio(path: Path) -> Any:
    import rasterio

    with warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning):
        return rasterio.open(Path(path), driver="PNG" if _header(path).startswith(b"\x89PNG") else "GTiff")


def _pillow_pixels(image: Image.Image) -> np.ndarray:
    mode = "L" if image.mode in {"1", "L", "LA"} else "RGB"
    image.info.pop("transparency", None)
    return np.array(image if image.mode == mode else image.convert(mode))


def _raster_pixels(raster: Any) -> np.ndarray:
    import rasterio

    bands = [band for band in raster.indexes if raster.colorinterp[band - 1].name != "alpha"]
    if len(bands) not in {1, 3, 4}:
        raise InputError(f"it has {len(bands)} bands. Take one, as with `gdal_translate -b 1 IN OUT`")
    # GDAL's one-pass PNG decoder does not report a truncated file.
    with rasterio.Env(GDAL_PNG_WHOLE_IMAGE_OPTIM=False):
        pixels = raster.read(bands[:3])
    if raster.nodata is not None:
        pixels[pixels == raster.nodata] = 0
    return np.moveaxis(pixels, 0, -1)
