"""Running a detector over files and folders, into an output folder."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from wdc_sparsercnn.data.images import IMAGE_SUFFIXES, find_images, read_image
from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.files import write_text
from wdc_sparsercnn.inference.detector import Detector
from wdc_sparsercnn.visualization.boxes import draw_detections, save_picture

RESULTS_NAME, PICTURES_NAME = "detections.json", "pictures"
_RESULTS_VERSION = 1


def _is_our_picture(file: Path) -> bool:
    return file.parent.name == PICTURES_NAME and (file.parent.parent / RESULTS_NAME).exists()


def _list_inputs(inputs: Sequence[Path], errors: list[dict[str, str]]) -> list[Path]:
    """Each file once, in order. Pictures that an earlier run drew inside an input folder are not input."""
    files: dict[Path, Path] = {}
    for source in inputs:
        found = [file for file in find_images(source) if not _is_our_picture(file)] if source.is_dir() else [source]
        if not found:
            _report(errors, source, f"{source}: the folder holds no image ({' '.join(IMAGE_SUFFIXES)})")
        for file in found:
            files.setdefault(file.resolve(), file)
    return list(files.values())


def _picture_names(files: Sequence[Path]) -> list[str]:
    """A different name for each file, also where the file system ignores letter case."""
    uses: dict[str, int] = {}
    names = []
    for file in files:
        name = stem = file.stem.encode(errors="replace")[:200].decode(errors="ignore")
        while name.casefold() in uses:
            uses[stem.casefold()] += 1
            name = f"{stem}-{uses[stem.casefold()]}"
        uses[name.casefold()] = 1
        names.append(f"{PICTURES_NAME}/{name}.jpg")
    return names


def _report(errors: list[dict[str, str]], file: Path, message: str) -> None:
    tqdm.write(f"error: {message}", sys.stderr)
    errors.append({"file": str(file), "error": message})


def detect_files(
    detector: Detector,
    inputs: Sequence[Path],
    output: Path,
    *,
    score_threshold: float | None = None,
    pictures: bool = True,
    caption: str = "",
) -> dict[str, Any]:
    """Write `detections.json` and the pictures, and return the former. A file that fails is noted and skipped."""
    threshold = detector.score_threshold if score_threshold is None else score_threshold
    results: dict[str, Any] = {
        "format_version": _RESULTS_VERSION,
        "score_threshold": threshold,
        "complete": False,
        "images": [],
        "errors": [],
    }
    files = _list_inputs(inputs, results["errors"])
    for file in files:
        if pictures and file.resolve().parent == (output / PICTURES_NAME).resolve():
            raise InputError(f"{file} lies where the pictures go, and could be overwritten. Choose another --output.")
    if not any(file.exists() for file in files) and (output / RESULTS_NAME).exists():
        raise InputError(f"there is no image at {', '.join(map(str, inputs))}, so the earlier results stay")
    output.mkdir(parents=True, exist_ok=True)
    try:
        for file, picture in zip(tqdm(files, unit="image"), _picture_names(files), strict=True):
            try:
                pixels = read_image(file)
                found = detector.detect_pixels(pixels, threshold, str(file))
            except InputError as error:
                _report(results["errors"], file, str(error))
                continue
            rows = zip(found.boxes.tolist(), found.scores.tolist(), found.labels.tolist(), strict=True)
            detections = [
                {
                    "box": [round(x, 2) for x in box],
                    "score": round(score, 4),
                    "label": detector.class_names[label],
                }
                for box, score, label in rows
            ]
            entry = {
                "file": str(file),
                "width": pixels.shape[1],
                "height": pixels.shape[0],
                "detections": detections,
            }
            results["images"].append(entry)
            if pictures:
                save_picture(draw_detections(pixels, found, detector.class_names, caption), output / picture)
                entry["picture"] = picture
        results["complete"] = True
    finally:  # what was found before an interruption is kept
        write_text(output / RESULTS_NAME, json.dumps(results, indent=1) + "\n")
    return results
