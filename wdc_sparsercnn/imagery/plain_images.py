"""8-bit images that hold nothing but their pixels, decoded by Pillow."""

import os
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
from PIL import BmpImagePlugin, Image, JpegImagePlugin, PngImagePlugin, WebPImagePlugin
from PIL.TiffImagePlugin import BITSPERSAMPLE, SAMPLEFORMAT, SAMPLESPERPIXEL, TiffImageFile

from wdc_sparsercnn.imagery.references import sidecars_of
from wdc_sparsercnn.imagery.scene import LARGEST_PICTURE_CHIP, as_slice
from wdc_sparsercnn.imagery.stored import MAX_WHOLE_PIXELS, StoredImage, naming_faults

# Not `Image.open`, whose own limit on the size warns of images that GDAL reads window by window.
_DECODERS = {
    b"\xff\xd8": JpegImagePlugin.JpegImageFile,
    b"\x89P": PngImagePlugin.PngImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
    b"RI": WebPImagePlugin.WebPImageFile,
    b"II": TiffImageFile,
    b"MM": TiffImageFile,
}
_PNG_BIT_DEPTH_OFFSET = 24
_ORIENTATION = 274
# Tie points, a transform, GeoTIFF's keys, GDAL's metadata and no-data value, RPCs, and SNAP's metadata.
_TAGS_FOR_GDAL = {33922, 34264, 34735, 42112, 42113, 50844, 65000}


def open_plain(path: Path, resources: ExitStack) -> StoredImage | None:
    """The image, or None wherever Pillow would lose bits, bands, georeferencing or a no-data value."""
    if any(os.access(name, os.F_OK) for name in sidecars_of(path)):  # `exists` takes twice as long to say no
        return None
    file = resources.enter_context(path.open("rb"))
    header = file.read(_PNG_BIT_DEPTH_OFFSET + 1)
    decoder = _DECODERS.get(header[:2])
    if decoder is None or (header.startswith(b"\x89PNG") and header[_PNG_BIT_DEPTH_OFFSET:] == b"\x10"):
        return None
    file.seek(0)
    try:
        image = decoder(file)
    except (OSError, SyntaxError, ValueError):  # a layout that Pillow lacks, or damage, which GDAL then names
        return None
    if not _is_plain(image):
        return None
    naming_damage = partial(naming_faults, path, SyntaxError, ValueError)
    own_mode, decoded = "L" if image.mode in {"1", "L", "LA"} else "RGB", dict[str, np.ndarray]()

    def read(mode: str, rows: range, columns: range) -> np.ndarray:
        if mode not in decoded:
            with naming_damage():
                image.load()
                image.info.pop("transparency", None)
                shown = image if image.mode == own_mode else image.convert(own_mode)
                decoded[mode] = np.array(shown if mode == own_mode else shown.convert(mode))
        return decoded[mode][as_slice(rows), as_slice(columns)]

    @naming_damage()
    def verify() -> None:
        image.draft("L", (1, 1))  # a JPEG then decodes at an eighth of its size
        image.load()

    return StoredImage(
        path=path,
        width=image.width,
        height=image.height,
        read=partial(read, own_mode),
        read_grey=partial(read, "L"),
        verify=verify,
    )


def _is_plain(image: Image.Image) -> bool:
    pixels = image.width * image.height
    if not isinstance(image, TiffImageFile):
        # Past the size of a chip, transparency marks no data.
        return pixels <= (LARGEST_PICTURE_CHIP if image.has_transparency_data else MAX_WHOLE_PIXELS)
    tags = image.tag_v2
    return (
        pixels <= LARGEST_PICTURE_CHIP
        and max(tags.get(BITSPERSAMPLE, (1,))) <= 8
        and max(tags.get(SAMPLEFORMAT, (1,))) == 1
        and tags.get(SAMPLESPERPIXEL, 1) == len(image.getbands())
        and image.getexif().get(_ORIENTATION, 1) == 1  # Pillow would turn it, and no other image is turned
        and not tags.keys() & _TAGS_FOR_GDAL
    )
