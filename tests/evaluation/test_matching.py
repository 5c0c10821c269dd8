import contextlib
import io
from pathlib import Path

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from wdc_sparsercnn import Detections
from wdc_sparsercnn.data.records import ImageRecord
from wdc_sparsercnn.evaluation.matching import match_image


def as_coco(boxes, labels, **columns):
    coco = COCO()
    annotations = [
        {"id": i + 1, "image_id": 1, "category_id": int(labels[i]), "bbox": [*box[:2], *(box[2:] - box[:2])], "area": 1}
        | {key: values[i] for key, values in columns.items()}
        for i, box in enumerate(boxes)
    ]
    coco.dataset = {"images": [{"id": 1}], "categories": [{"id": 0}, {"id": 1}], "annotations": annotations}
    coco.createIndex()
    return coco


def by_pycocotools(found, truth):
    with contextlib.redirect_stdout(io.StringIO()):
        ships = as_coco(truth.boxes, truth.labels, iscrowd=truth.crowd)
        evaluator = COCOeval(ships, as_coco(found.boxes, found.labels, score=found.scores), "bbox")
        evaluator.params.iouThrs, evaluator.params.areaRng = np.array([0.5]), [[0, 1e10]]
        evaluator.evaluate()
    hits, false_alarms, misses = set(), set(), set()
    for image in filter(None, evaluator.evalImgs):
        for number, ship, ignored in zip(image["dtIds"], image["dtMatches"][0], image["dtIgnore"][0], strict=True):
            if not ignored:
                (hits if ship else false_alarms).add(number - 1)
        ships = zip(image["gtIds"], image["gtMatches"][0], image["gtIgnore"], strict=True)
        misses |= {number - 1 for number, taken, ignored in ships if not taken and not ignored}
    return [hits, false_alarms, misses]


def test_matching_equals_pycocotools():
    rng = np.random.default_rng(0)

    def random_boxes(count):  # on a coarse grid, so that ties and overlaps of exactly a half are common
        first = rng.integers(0, 3, (count, 2))
        return np.hstack([first, first + rng.integers(1, 5, (count, 2))]).astype(float), rng.integers(0, 2, count)

    totals = np.zeros(4, int)
    for _ in range(200):
        ships, detections = rng.integers(0, 9, 2)
        truth = ImageRecord(Path("a"), 1, 8, 8, *random_boxes(ships), np.ones(ships), rng.random(ships) < 0.2)
        boxes, labels = random_boxes(detections)
        found = Detections(boxes, np.linspace(1, 0.1, detections), labels)
        outcomes = match_image(found, truth)
        assert [set(np.flatnonzero(flags)) for flags in outcomes] == by_pycocotools(found, truth)
        totals += [*map(np.sum, outcomes), np.sum(~outcomes.hits & ~outcomes.false_alarms)]
    assert totals.min() > 30


def test_one_image_has_no_cap():
    boxes = np.array([[10.0 * index, 0, 10 * index + 8, 8] for index in range(130)])
    truth = ImageRecord(Path("a"), 1, 1300, 8, boxes[:-1], np.zeros(129, int), np.full(129, 64.0), np.zeros(129, bool))
    hits, false_alarms, misses = match_image(Detections(boxes[1:], np.ones(129), np.zeros(129, int)), truth)
    assert (hits.sum(), np.flatnonzero(false_alarms).tolist(), np.flatnonzero(misses).tolist()) == (128, [128], [0])
