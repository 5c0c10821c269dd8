"""A model's figures through `Detector`: AP in each dataset's own convention, precision and recall.

python benchmarks/detector_accuracy.py [DATASET...] [--model FILE] [--precision bf16]
"""

import argparse
import dataclasses
import functools
from pathlib import Path

from wdc_sparsercnn import Detections, Detector
from wdc_sparsercnn.data.conventions import in_convention
from wdc_sparsercnn.data.datasets import load_dataset
from wdc_sparsercnn.data.records import LabelledImages
from wdc_sparsercnn.evaluation import Evaluation, evaluate
from wdc_sparsercnn.evaluation.metrics import KEY_SUFFIXES, operating_points

COLUMNS = ("AP", "AP50", "AP75", "APs", "APm")


def score(dataset: LabelledImages, found: dict[str, Detections], threshold: float | None = None) -> Evaluation:
    results = []
    for record in dataset.records:
        own = found[record.path.name]
        for (x1, y1, x2, y2), value in zip(
            in_convention(own.boxes, dataset).tolist(), own.scores.tolist(), strict=True
        ):
            box, category = [x1, y1, x2 - x1, y2 - y1], dataset.category_ids[0]
            results.append({"image_id": record.image_id, "category_id": category, "bbox": box, "score": value})
    return evaluate(dataset, results, score_threshold=threshold)


def row(evaluation: Evaluation) -> list[float | None]:
    """The APs, then with every detection kept: precision, recall, and the best recall at a precision of 90%."""
    metrics, cap = evaluation.metrics, evaluation.matching.caps[-1]
    points = operating_points(evaluation.matching, cap)
    keys = [*COLUMNS, *(name + KEY_SUFFIXES[cap] for name in ("precision", "recall"))]
    return [metrics[key] for key in keys] + [points.recall[points.precision >= 90].max(initial=0)]


def ssdd_subsets() -> dict[str, LabelledImages]:
    subsets = {name: load_dataset(name) for name in ("ssdd_test", "ssdd_test_inshore", "ssdd_test_offshore")}
    trained_on, test = {record.path.read_bytes() for record in load_dataset("ssdd_train").records}, subsets["ssdd_test"]
    unseen = [record for record in test.records if record.path.read_bytes() not in trained_on]
    return subsets | {
        "no repeats": dataclasses.replace(test, records=unseen),
        "no label offset": dataclasses.replace(test, label_offset=0),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="*", help="default: SSDD's test split and its subsets")
    parser.add_argument("--model", type=Path)
    parser.add_argument("--precision", default="fp32")
    args = parser.parse_args()
    detector = Detector.load(args.model, precision=args.precision)
    detect = functools.cache(lambda path: detector(path, 0))
    print("| dataset | images |", " | ".join(COLUMNS), "| precision | recall | recall at 90 |\n" + "|---" * 10 + "|")
    for name, dataset in ({name: load_dataset(name) for name in args.datasets} or ssdd_subsets()).items():
        found = {record.path.name: detect(record.path) for record in dataset.records}
        figures = row(score(dataset, found, detector.score_threshold))
        print(f"| {name} | {len(dataset.records)} |", *("n/a |" if x is None else f"{x:.1f} |" for x in figures))


if __name__ == "__main__":
    main()
