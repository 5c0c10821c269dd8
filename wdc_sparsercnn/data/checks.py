"""Checking that images are what their labels say, before any time is spent on training."""

from concurrent.futures import ThreadPoolExecutor

from wdc_sparsercnn.data.records import ImageRecord, LabelledImages
from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.imagery.images import image_size

_FAULTS_SHOWN = 10
_THREADS = 8


def verify_images(dataset: LabelledImages) -> None:
    """Raise InputError if an image is missing or damaged, or has another size than its labels give."""
    if faults := image_faults(dataset.records):
        raise InputError(f"{len(faults)} of {len(dataset.records)} images cannot be used:\n{bulleted(faults)}")


def image_faults(records: list[ImageRecord]) -> list[str]:
    with ThreadPoolExecutor(_THREADS) as pool:
        return [fault for fault in pool.map(_image_fault, records) if fault]


def bulleted(lines: list[str]) -> str:
    """The first few lines, indented, and a count of the rest."""
    rest = [f"and {len(lines) - _FAULTS_SHOWN} more"] if len(lines) > _FAULTS_SHOWN else []
    return "\n".join(f"  {line}" for line in lines[:_FAULTS_SHOWN] + rest)


def _image_fault(record: ImageRecord) -> str | None:
    try:
        width, height = image_size(record.path, verify=True, units=record.units)
    except InputError as error:
        return str(error)
    if (width, height) == (record.width, record.height):
        return None
    return f"{record.path}: it is {width} x {height}, but its labels say {record.width} x {record.height}"
