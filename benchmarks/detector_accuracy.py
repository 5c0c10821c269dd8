"""A model's figures through `Detector`: SSDD AP by subset, and false alarms on pure speckle.

python benchmarks/detector_accuracy.py [--model FILE] [--precision bf16]
"""

import argparse
import dataclasses
import itertools
from pathlib import Path

import numpy as np

from wdc_sparsercnn import Detections, Detector
from wdc_sparsercnn.data.datasets import load_dataset
from wdc_sparsercnn.data.records import LabelledImages
from wdc_sparsercnn.evaluation import evaluate

COLUMNS = ("AP", "AP50", "AP75", "APs", "APm", "APl")
SPECKLE_SIDE = 1000


def score(dataset: LabelledImages, found: dict[str, Detections]) -> dict[str, float | None]:
    results = []
    for record in dataset.records:
        own = found[record.path.name]
        for (x1, y1, x2, y2), value in zip(own.boxes.tolist(), own.scores.tolist(), strict=True):
            box, category = [x1, y1, x2 - x1, y2 - y1], dataset.category_ids[0]
            results.append({"image_id": record.image_id, "category_id": category, "bbox": box, "score": value})
    return evaluate(dataset, results).metrics


def report_ssdd(detector: Detector) -> None:
    subsets = {name: load_dataset(f"ssdd_{name}") for name in ("test", "test_inshore", "test_offshore")}
    trained_on = {record.path.read_bytes() for record in load_dataset("ssdd_train").records}
    unseen = [record for record in subsets["test"].records if record.path.read_bytes() not in trained_on]
    subsets["test, no repeats"] = dataclasses.replace(subsets["test"], records=unseen)
    found = {record.path.name: detector(record.path, 0) for record in subsets["test"].records}
    print("| subset | images |", " | ".join(COLUMNS), "|\n" + "|---" * 8 + "|")
    for name, dataset in subsets.items():
        metrics = score(dataset, found)
        cells = ["n/a" if metrics[key] is None else f"{metrics[key]:.2f}" for key in COLUMNS]
        print(f"| {name} | {len(dataset.records)} |", " | ".join(cells), "|")


def report_speckle(detector: Detector, repeats: int) -> None:
    """Fully developed speckle as 8-bit amplitude, from single-look to smooth and from dark to bright."""
    rng, alarms, megapixels = np.random.default_rng(0), 0, 0.0
    for looks, grey in itertools.product((1, 2, 4.4, 10), (10, 25, 50, 80, 120)):
        intensities = (rng.gamma(looks, 1 / looks, (SPECKLE_SIDE, SPECKLE_SIDE)) for _ in range(repeats))
        count = sum(len(detector((grey * np.sqrt(x)).clip(max=255).astype(np.uint8))) for x in intensities)
        if count:
            print(f"{count} false alarms at {looks} looks and grey level {grey}")
        alarms, megapixels = alarms + count, megapixels + repeats * SPECKLE_SIDE**2 / 1e6
    print(f"{alarms} false alarms in {megapixels:.0f} megapixels of speckle at {detector.score_threshold:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--speckle-repeats", type=int, default=3)
    args = parser.parse_args()
    detector = Detector.load(args.model, precision=args.precision)
    report_ssdd(detector)
    report_speckle(detector, args.speckle_repeats)


if __name__ == "__main__":
    main()
