import json

import numpy as np
import pytest

from wdc_sparsercnn.data.formats.coco import read_coco


@pytest.fixture
def truth_of(tmp_path):
    """Read a COCO dict as a user's file is read."""

    def read(dataset):
        (tmp_path / "gt.json").write_text(json.dumps(dataset))
        return read_coco(tmp_path / "gt.json")

    return read


@pytest.fixture
def random_case():
    """Ground truth and results with three sizes, crowd regions, empty images and a class with no ships."""

    def make(seed, score_decimals, ships_in_first_image=3):
        random = np.random.default_rng(seed)
        image_ids = (random.permutation(40)[:10] * 3).tolist()
        ships, results = [], []
        for image_id, count in zip(image_ids, [ships_in_first_image, *random.integers(7, size=9)], strict=True):
            for _ in range(count):
                # Whole pixels put areas on the size limits and IoUs on the thresholds.
                box = np.r_[random.integers(200, size=2), random.choice([8, 20, 32, 60, 96, 150], 2)]
                ship = {"image_id": image_id, "category_id": int(random.choice([0, 7], p=[0.85, 0.15]))}
                area = float(box[2] * box[3] * random.choice([1, 0.6]))
                crowd = int(random.random() < 0.1)
                ships.append(ship | {"id": len(ships) + 1, "bbox": box.tolist(), "area": area, "iscrowd": crowd})
                for _ in range(random.integers(4)):
                    moved = box + random.normal(0, 0.08, 4) * np.tile(box[2:], 2)
                    results.append(ship | {"bbox": moved.round(random.choice([0, 2])).tolist()})
            for category_id in random.choice([0, 3, 7], random.choice([0, 5, 350], p=[0.2, 0.75, 0.05])):
                box = random.uniform(1, 160, 4).tolist()
                results.append({"image_id": image_id, "category_id": int(category_id), "bbox": box})
        dataset = {
            "info": {},
            "images": [{"id": i, "file_name": f"{i}.jpg", "width": 400, "height": 400} for i in image_ids],
            "categories": [{"id": i, "name": f"kind {i}"} for i in (7, 0, 3)],
            "annotations": ships,
        }
        scored = [result | {"score": round(random.random(), score_decimals)} for result in results]
        return dataset, [scored[i] for i in random.permutation(len(scored))]

    return make


@pytest.fixture
def row_of_ships(truth_of):
    """One image with small ships side by side, and a function that gives a result on one of the places."""

    def make(count, crowd=()):
        def at(place, score=1.0):
            return {"image_id": 1, "category_id": 1, "bbox": [20 * place, 0, 10, 10], "score": score}

        dataset = {
            "images": [{"id": 1, "file_name": "1.jpg", "width": 4000, "height": 20}],
            "categories": [{"id": 1, "name": "ship"}],
            "annotations": [at(i) | {"id": i, "iscrowd": int(i in crowd)} for i in range(count)],
        }
        return truth_of(dataset), at

    return make
