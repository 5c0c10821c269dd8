"""Simulated images as a COCO folder."""

import io
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from wdc_sparsercnn.data.simulator.draws import log_uniform
from wdc_sparsercnn.data.simulator.render import SimulatedShip, simulate
from wdc_sparsercnn.files import atomic_write

SPLITS = ("train", "val", "test")
_SHIP_ID = 1
_SEA_GREYS = (8, 50)


def write_synthetic_dataset(
    folder: Path, *, train: int = 200, val: int = 0, test: int = 40, size: int = 256, seed: int = 0
) -> None:
    """Write so many simulated images of `size` x `size` pixels for each split, to load as `FOLDER:train` and so on."""
    for name, contents in dataset_files({"train": train, "val": val, "test": test}, size, seed):
        with atomic_write(folder / name) as file:
            file.write(contents)


def dataset_files(counts: Mapping[str, int], side: int, seed: int) -> Iterator[tuple[Path, bytes]]:
    """The relative path and the contents of each file of a dataset with `counts` images in each of `SPLITS`.

    An image depends only on the seed, its split and its place in it, so a larger dataset holds the smaller.
    """
    image_id = 0
    for split, count in counts.items():
        images = []
        annotations: list[dict[str, Any]] = []
        for index in range(count):
            image_id, image_seed = image_id + 1, [seed, SPLITS.index(split), index]
            scene, rng = simulate(side, image_seed), np.random.default_rng([*image_seed, 1])
            # Half are levelled as whole scenes are, and the rest as freely as chips.
            picture = scene.picture() if rng.random() < 0.5 else scene.picture(log_uniform(rng, *_SEA_GREYS))
            Image.fromarray(picture).save(encoded := io.BytesIO(), "PNG", compress_level=1)
            name = f"{image_id:06d}.png"
            yield Path("images", split, name), encoded.getvalue()
            images.append({"id": image_id, "file_name": name, "width": side, "height": side})
            for ship in scene.ships:
                annotations.append({"id": len(annotations) + 1, "image_id": image_id} | _annotation(ship))
        document = {
            "info": {"description": "Simulated SAR images, not real data", "synthetic": True, "seed": seed},
            "categories": [{"id": _SHIP_ID, "name": "ship"}],
            "images": images,
            "annotations": annotations,
        }
        if count:
            yield Path("annotations", f"{split}.json"), json.dumps(document).encode()


def _annotation(ship: SimulatedShip) -> dict[str, Any]:
    x1, y1, x2, y2 = ship.box.round(2).tolist()
    return {
        "category_id": _SHIP_ID,
        "bbox": [x1, y1, round(x2 - x1, 2), round(y2 - y1, 2)],
        "area": round((x2 - x1) * (y2 - y1), 2),
        "iscrowd": 0,
        "segmentation": [ship.outline.round(2).ravel().tolist()],
        "length_m": round(ship.length_m, 1),
        "contrast_db": round(ship.contrast_db, 1),
    }
