"""From the paths that a user gives to the images and products to search."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from wdc_sparsercnn.files import real_path
from wdc_sparsercnn.imagery.images import IMAGE_SUFFIXES
from wdc_sparsercnn.imagery.listing import list_files
from wdc_sparsercnn.imagery.providers.safe import MANIFEST, PRODUCT_NAME, is_product
from wdc_sparsercnn.outputs.results_folder import PICTURES_NAME, ResultsFolder

Report = Callable[[Path, str], None]


def _search_folder(folder: Path, report: Report) -> list[Path]:
    """A product stands for all that is in it. Of zips, only those named as products are taken."""
    suffixes = *IMAGE_SUFFIXES, ".zip", MANIFEST
    listed = list_files(folder, suffixes, lambda place, error: report(place, f"{place}: {error.strerror}"))
    names = [Path(name) for name in listed]
    products = {name.parent for name in names if name.name.lower() == MANIFEST}
    unpacked = {product.name.partition(".")[0] for product in products}
    found = []
    for name in names:
        owners = [parent for parent in name.parents if parent in products or parent.suffix.lower() == ".safe"]
        if owners:
            found.append(owners[-1])
        elif name.suffix.lower() in IMAGE_SUFFIXES:
            found.append(name)
        elif PRODUCT_NAME.match(name.name) and name.name.partition(".")[0] not in unpacked:
            found.append(name)  # a zip and its unpacked copy would give every ship twice
    drawn = cache(lambda output: ResultsFolder(folder / output).own_pictures())
    return [
        folder / name
        for name in found
        if name.parent.name != PICTURES_NAME or f"{PICTURES_NAME}/{name.name}" not in drawn(name.parent.parent)
    ]


def list_inputs(inputs: Sequence[Path], report: Report) -> list[Path]:
    """Each image and product once, in order. Pictures that an earlier run drew inside an input folder are left out.

    Args:
        inputs: files, products, and folders to search.
        report: takes the path and a message for each folder that is empty or cannot be read.
    """
    files: dict[Path, Path] = {}
    for source in inputs:
        try:
            found = _search_folder(source, report) if source.is_dir() and not is_product(source) else [source]
        except OSError as error:
            report(source, f"{source}: {error.strerror}")
            continue
        if not found:
            report(source, f"{source}: the folder holds no Sentinel-1 product or image ({' '.join(IMAGE_SUFFIXES)})")
        for file in found:
            files.setdefault(real_path(file), file)
    return list(files.values())
