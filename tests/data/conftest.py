import json

import numpy as np
import pytest
from PIL import Image

WIDTH, HEIGHT = 64, 32


class DatasetWriter:
    """Writes labels, given as {stem: [(class name, x1, y1, x2, y2)]}, for 64 x 32 images under `root`."""

    def __init__(self, root):
        self.root = root

    def text(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode())
        return path

    def images(self, folder, stems, suffix=".jpg"):
        noise = np.random.default_rng(0).integers(0, 255, (HEIGHT, WIDTH), np.uint8)
        for stem in stems:
            Image.fromarray(noise).save(self.text(f"{folder}/{stem}{suffix}", ""))

    def coco(self, name, labels, categories=None, edit=lambda document: None):
        categories = categories or {"ship": 1}
        document = {
            "images": [
                {"id": index, "file_name": f"{stem}.jpg", "width": WIDTH, "height": HEIGHT}
                for index, stem in enumerate(labels)
            ],
            "annotations": [
                {"id": 0, "image_id": index, "category_id": categories[kind], "bbox": [x, y, x2 - x, y2 - y]}
                for index, boxes in enumerate(labels.values())
                for kind, x, y, x2, y2 in boxes
            ],
            "categories": [{"id": number, "name": kind} for kind, number in categories.items()],
        }
        edit(document)
        return self.text(name, json.dumps(document))

    def voc(self, folder, labels, edit=lambda text: text):
        for stem, boxes in labels.items():
            objects = "".join(
                f"<object><name>{kind}</name><difficult>0</difficult>\n<bndbox><xmin>{x1}</xmin>"
                f"<ymin>{y1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>\n"
                for kind, x1, y1, x2, y2 in boxes
            )
            size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
            self.text(f"{folder}/{stem}.xml", edit(f"<annotation>\n{size}\n{objects}</annotation>"))

    def yolo(self, folder, labels, names=("ship",), edit=lambda text: text):
        for stem, boxes in labels.items():
            lines = "".join(
                f"{names.index(kind)} {(x1 + x2) / 2 / WIDTH} {(y1 + y2) / 2 / HEIGHT} "
                f"{(x2 - x1) / WIDTH} {(y2 - y1) / HEIGHT}\n"
                for kind, x1, y1, x2, y2 in boxes
            )
            self.text(f"{folder}/{stem}.txt", edit(lines))


@pytest.fixture
def write(tmp_path):
    return DatasetWriter(tmp_path)


@pytest.fixture
def labels_of():
    """A dataset back in the form that `write` takes."""
    return lambda dataset: {
        record.path.stem: [
            (dataset.class_names[label], *box) for label, box in zip(record.labels, record.boxes.tolist(), strict=True)
        ]
        for record in dataset.records
    }
