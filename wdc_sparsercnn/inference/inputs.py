"""From the paths that a user gives to the images and products to search."""

from collections.abc import Callable, Sequence
from pathlib import Path

from wdc_sparsercnn.imagery.images import IMAGE_SUFFIXES
from wdc_sparsercnn.imagery.listing import list_files
from wdc_sparsercnn.imagery.providers.safe import MANIFEST, PRODUCT_NAME, is_product

RESULTS_NAME, PICTURES_NAME, PROGRESS_NAME = "detections.json", "pictures", ".detect-progress"


def _is_our_picture(file: Path) -> bool:
    return file.parent.name == PICTURES_NAME and any(
        (file.parent.parent / name).exists() for name in (RESULTS_NAME, PROGRESS_NAME)
    )


def _search_folder(folder: Path) -> list[Path]:
    """A product stands for all that is in it. Of zips, only those named as products are taken."""
    names = [Path(name) for name in list_files(folder, (*IMAGE_SUFFIXES, ".zip", MANIFEST))]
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
    return [folder / name for name in found if not _is_our_picture(folder / name)]


def list_inputs(inputs: Sequence[Path], report: Callable[[Path, str], None]) -> list[Path]:
    """Each once, in order. Pictures that an earlier run drew inside an input folder are not input."""
    files: dict[Path, Path] = {}
    for source in inputs:
        found = _search_folder(source) if source.is_dir() and not is_product(source) else [source]
        if not found:
            report(source, f"{source}: the folder holds no Sentinel-1 product or image ({' '.join(IMAGE_SUFFIXES)})")
        for file in found:
            files.setdefault(file.resolve(), file)
    return list(files.values())


def picture_names(files: Sequence[Path]) -> list[str]:
    """A different name for each file, also where the file system ignores letter case."""
    uses: dict[str, int] = {}
    names = []
    for file in files:
        name = stem = (file.stem or "scene").encode(errors="replace")[:200].decode(errors="ignore")
        while name.casefold() in uses:
            uses[stem.casefold()] += 1
            name = f"{stem}-{uses[stem.casefold()]}"
        uses[name.casefold()] = 1
        names.append(f"{PICTURES_NAME}/{name}.jpg")
    return names
