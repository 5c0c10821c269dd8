"""A generated stand-in for SAR ship chips, so that the pipeline runs with nothing downloaded."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.files import atomic_write, write_text

_SIZE_RANGE = (32, 4096)
_COAST_SHARE = 0.3
_EMPTY_SHARE = 0.1
_MOST_SHIPS = 5
_PLACEMENT_TRIES = 20
_SHIP_ID = 1


def write_synthetic_dataset(folder: Path, *, train: int = 200, test: int = 40, size: int = 256, seed: int = 0) -> None:
    """Write a COCO folder that loads as `FOLDER:train` and `FOLDER:test`."""
    if not _SIZE_RANGE[0] <= size <= _SIZE_RANGE[1]:
        raise InputError(f"the size of synthetic images must be from {_SIZE_RANGE[0]} to {_SIZE_RANGE[1]}")
    for split, image_ids in (("train", range(1, train + 1)), ("test", range(train + 1, train + test + 1))):
        images = []
        annotations: list[dict[str, Any]] = []
        for image_id in image_ids:
            pixels, boxes = _draw_chip(np.random.default_rng([seed, image_id]), size)
            name = f"{image_id:06d}.png"
            with atomic_write(folder / "images" / split / name) as file:
                Image.fromarray(pixels).save(file, "PNG", compress_level=1)
            images.append({"id": image_id, "file_name": name, "width": size, "height": size})
            for box in boxes:
                ids = {"id": len(annotations) + 1, "image_id": image_id, "category_id": _SHIP_ID}
                annotations.append(ids | {"bbox": box, "area": box[2] * box[3], "iscrowd": 0})
        document = {
            "info": {
                "description": "Synthetic SAR-like images, not real data",
                "synthetic": True,
                "seed": seed,
            },
            "categories": [{"id": _SHIP_ID, "name": "ship"}],
            "images": images,
            "annotations": annotations,
        }
        write_text(folder / "annotations" / f"{split}.json", json.dumps(document))


def _draw_chip(rng: np.random.Generator, size: int) -> tuple[np.ndarray, list[list[int]]]:
    """An 8-bit amplitude image, and its ships as COCO boxes."""
    amplitude = rng.uniform(12, 45) * np.exp(0.15 * _smooth_noise(rng, size, 5))
    occupied = np.zeros((size, size), bool)
    if rng.random() < _COAST_SHARE:
        occupied = _land(rng, size)
        texture = 0.25 * _smooth_noise(rng, size, size // 20 + 2) + 0.3 * _smooth_noise(rng, size, size // 4)
        amplitude[occupied] = (rng.uniform(70, 110) * np.exp(texture))[occupied]

    boxes: list[list[int]] = []
    wanted = 0 if rng.random() < _EMPTY_SHARE else rng.integers(1, _MOST_SHIPS + 1)
    for _ in range(_PLACEMENT_TRIES):
        if len(boxes) == wanted:
            break
        hull = _hull(rng, size)
        height, width = hull.shape
        top, left = int(rng.integers(size - height + 1)), int(rng.integers(size - width + 1))
        if not occupied[max(top - 2, 0) : top + height + 2, max(left - 2, 0) : left + width + 2].any():
            window = np.s_[top : top + height, left : left + width]
            amplitude[window][hull] = rng.uniform(170, 280) * rng.lognormal(0, 0.2, hull.sum())
            occupied[window] = True
            boxes.append([left, top, width, height])

    looks = rng.uniform(2, 6)
    speckle = np.sqrt(rng.gamma(looks, 1 / looks, amplitude.shape))
    return np.clip(amplitude * speckle, 0, 255).astype(np.uint8), boxes


def _smooth_noise(rng: np.random.Generator, size: int, cells: int) -> np.ndarray:
    coarse = Image.fromarray(rng.standard_normal((cells, cells), np.float32))
    return np.asarray(coarse.resize((size, size), Image.Resampling.BICUBIC))


def _turned_axes(rng: np.random.Generator, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each grid point's coordinates along and across a random heading."""
    points = (steps + 1j * steps[:, None]) * np.exp(1j * rng.uniform(0, 2 * np.pi))
    return points.real, points.imag


def _land(rng: np.random.Generator, size: int) -> np.ndarray:
    inland, _ = _turned_axes(rng, np.linspace(-1, 1, size))
    inland = inland + 0.18 * _smooth_noise(rng, size, 5) + 0.04 * _smooth_noise(rng, size, 20)
    return inland > rng.uniform(0.2, 0.7)


def _hull(rng: np.random.Generator, size: int) -> np.ndarray:
    """The mask of a ship with a square stern and a pointed bow, cropped to its extent."""
    half_length = np.exp(rng.uniform(np.log(6), np.log(max(8, size / 7))))
    half_beam = max(2, half_length / rng.uniform(3, 5.5))
    reach = int(half_length + half_beam) + 1
    along, across = _turned_axes(rng, np.arange(-reach, reach + 1))
    taper = 1 - np.maximum(along / half_length, 0) ** 3
    mask = (along >= -half_length) & (np.abs(across) <= half_beam * taper)
    rows, columns = np.nonzero(mask)
    return mask[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
