"""Reading and checking COCO results, and tying them to the ground truth's images and classes."""

import reprlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from wdc_sparsercnn.data.formats.labels import faults_in, read_json
from wdc_sparsercnn.errors import InputError

MAX_MAGNITUDE = 1e9
_NUMBER_TYPES = frozenset({int, float, np.float32, np.float64, np.int32, np.int64})
_ID_TYPES = _NUMBER_TYPES | {str}
_EXAMPLE = '{"image_id": 1, "category_id": 1, "bbox": [x, y, width, height], "score": 0.9}'


def read_results(path: Path) -> list[Any]:
    """A list of results, or the `annotations` of a COCO file, which all score 1 if none has a score."""
    with faults_in(path):
        document = read_json(path)
        if isinstance(document, list):
            return document
        entries = document.get("annotations") if isinstance(document, dict) else None
        if not isinstance(entries, list):
            raise ValueError(f"it is not a list of COCO results, like [{_EXAMPLE}]")
    if all(isinstance(entry, dict) and "score" not in entry for entry in entries):
        return [entry | {"score": 1.0} for entry in entries]
    return entries


def index_results(
    results: Sequence[Any], images: Mapping[str, int], classes: Mapping[str, int], source: str
) -> list[dict[str, Any]]:
    """Check each result, and copy it with indices in place of its ids.

    Args:
        results: COCO result dicts.
        images, classes: from an id, as text, to its index.
        source: what errors call the results.
    """
    detections = []
    for number, entry in enumerate(results, 1):
        try:
            detections.append(_detection(entry, number, images, classes))
        except InputError as error:
            raise InputError(f"{source}: entry {number} of {len(results)}: {error}") from None
    return detections


def _detection(entry: Any, number: int, images: Mapping[str, int], classes: Mapping[str, int]) -> dict[str, Any]:
    if not isinstance(entry, dict):
        raise InputError(f"expected an object like {_EXAMPLE}, found {reprlib.repr(entry)}")
    try:
        image_id, category_id = entry["image_id"], entry["category_id"]
        box, score = entry["bbox"], entry["score"]
    except KeyError as error:
        raise InputError(f"{error} is missing. An entry looks like {_EXAMPLE}") from None
    if not (isinstance(box, list | tuple) and len(box) == 4 and all(map(_is_number, box))):
        raise InputError(
            f"bbox must be [x, y, width, height], four finite numbers within ±{MAX_MAGNITUDE:g}, "
            f"not {reprlib.repr(box)}"
        )
    x, y, width, height = map(float, box)
    if width < 0 or height < 0:
        raise InputError(f"bbox {box} has a negative size. It must be [x, y, width, height]")
    if not _is_number(score):
        raise InputError(f"score must be a finite number within ±{MAX_MAGNITUDE:g}, not {reprlib.repr(score)}")
    return {
        "id": number,
        "image_id": _index_of("image_id", image_id, images),
        "category_id": _index_of("category_id", category_id, classes),
        "bbox": [x, y, width, height],
        "area": width * height,
        "score": float(score),
    }


def _is_number(value: Any) -> bool:
    """Exact types keep out true and false, and NaN fails the comparison."""
    return type(value) in _NUMBER_TYPES and abs(value) <= MAX_MAGNITUDE


def _index_of(key: str, value: Any, indices: Mapping[str, int]) -> int:
    """As in annotation files, 7, 7.0 and "7" are one id."""
    if type(value) is float and value.is_integer():
        value = int(value)
    if type(value) in _ID_TYPES and (index := indices.get(str(value))) is not None:
        return index
    known = ", ".join(list(indices)[:5]) + (", ..." if len(indices) > 5 else "")
    raise InputError(f"{key} {reprlib.repr(value)} is not in the ground truth, whose ids are {known}")
