"""A reader for each kind of delivery. A new kind is one module that is a `Provider`, and its name in `PROVIDERS`."""

import importlib
from contextlib import ExitStack
from pathlib import Path
from typing import Protocol

from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.imagery.stored import StoredImage, naming_faults

# They are asked in this order, and each is imported when it is first asked.
PROVIDERS = ("plain_images", "sentinel1", "gdal_images")


class Provider(Protocol):
    """A module that reads one kind of delivery."""

    def open_delivery(self, path: Path, band: str | int | None, resources: ExitStack) -> StoredImage | None:
        """The image at `path`, or None if it is another kind of delivery. The arguments are `open_stored`'s."""


def open_stored(path: Path, band: str | int | None, resources: ExitStack) -> StoredImage:
    """Open a file or a product with the first provider that takes it.

    Args:
        path: an image, or a product's folder, zip or manifest.
        band: a number from 1, a polarisation or a band's description. None leaves the choice to the provider.
        resources: closes what is opened.
    """
    with naming_faults(path):
        for name in PROVIDERS:
            provider: Provider = importlib.import_module(f"{__name__}.{name}")
            if stored := provider.open_delivery(path, band, resources):
                return stored
        raise InputError("it is not a Sentinel-1 GRD product, nor a TIFF, PNG, JPEG, BMP or WebP image")
