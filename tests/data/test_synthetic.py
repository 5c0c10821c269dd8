import json

import numpy as np

from wdc_sparsercnn.data.checks import verify_images
from wdc_sparsercnn.data.datasets import load_dataset
from wdc_sparsercnn.data.synthetic import write_synthetic_dataset
from wdc_sparsercnn.imagery.images import read_image


def test_boxes_are_tight_around_bright_ships(tmp_path):
    write_synthetic_dataset(tmp_path, train=30, test=3, size=96)
    train, test = (load_dataset(f"{tmp_path}:{split}") for split in ("train", "test"))
    verify_images(test)
    assert (len(train.records), len(test.records)) == (30, 3)
    assert 0 < sum(not len(record.boxes) for record in train.records) < 10
    assert json.loads((tmp_path / "annotations/test.json").read_text())["info"]["synthetic"]
    inside, outside = [], []
    for record in train.records:
        image = np.pad(read_image(record.path), 1)
        for x1, y1, x2, y2 in record.boxes.astype(int) + 1:
            for peaks, box in (
                (inside, image[y1:y2, x1:x2]),
                (outside, image[y1 - 1 : y2 + 1, x1 - 1 : x2 + 1]),
            ):
                peaks.append([edge.max() for edge in (box[0], box[-1], box[:, 0], box[:, -1])])
    assert (np.median(inside, axis=0) > 180).all() and (np.median(outside, axis=0) < 70).all()


def test_the_seed_decides_the_pictures(tmp_path):
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        write_synthetic_dataset(tmp_path / name, train=1, test=1, size=32, seed=seed)
    a, b, c = ((tmp_path / name / "images/train/000001.png").read_bytes() for name in "abc")
    assert a == b != c
