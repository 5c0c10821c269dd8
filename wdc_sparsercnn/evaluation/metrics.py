"""The figures that are reported: COCO's APs, and the score threshold with the best F1."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wdc_sparsercnn.data.records import LabelledImages
from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.evaluation.matching import (
    ALL_SIZES,
    COCO_CAP,
    IOU_50,
    IOU_75,
    LARGE,
    MEDIUM,
    NO_CAP,
    SMALL,
    Matching,
)

Metrics = dict[str, float | None]

KEY_SUFFIXES = {COCO_CAP: "", NO_CAP: "_uncapped"}
_EVERY_IOU = slice(None)
_AP_SELECTIONS: dict[str, tuple[int | slice, int]] = {
    "AP": (_EVERY_IOU, ALL_SIZES),
    "AP50": (IOU_50, ALL_SIZES),
    "AP75": (IOU_75, ALL_SIZES),
    "APs": (_EVERY_IOU, SMALL),
    "APm": (_EVERY_IOU, MEDIUM),
    "APl": (_EVERY_IOU, LARGE),
}


@dataclass(frozen=True, eq=False)
class Evaluation:
    """What `evaluate` returns."""

    metrics: Metrics  # in percent, but for the score threshold; None where there is nothing to measure
    matching: Matching  # what the plot and the bootstrap are made from


def evaluate(truth: LabelledImages, results: Sequence[Any], source: str = "results") -> Evaluation:
    """Score COCO result dicts, which are left unchanged. Errors call them `source`."""
    if not truth.records or not truth.category_ids:
        raise InputError(f"{source}: the ground truth has no images or no categories to score against")
    matching = Matching(truth, results, source)
    metrics: Metrics = {}
    for cap in matching.caps:
        figures = average_precisions(matching.precision(cap)) | _best_operating_point(matching, cap)
        metrics |= {name + KEY_SUFFIXES[cap]: value for name, value in figures.items()}
    return Evaluation(metrics, matching)


def average_precisions(precision: np.ndarray) -> Metrics:
    """Average a table shaped like `Matching.precision` over the classes that have ships."""
    figures: Metrics = {}
    for name, (iou, size) in _AP_SELECTIONS.items():
        selected = precision[iou, ..., size]
        defined = selected[selected >= 0]
        figures[name] = 100 * float(defined.mean()) if defined.size else None
    return figures


def _best_operating_point(matching: Matching, cap: int) -> Metrics:
    """At IoU 0.5, with one threshold for all classes. Of thresholds with equal F1, the highest wins."""
    classes = [matching.outcomes(label, ALL_SIZES, cap) for label in range(matching.class_count)]
    ships = sum(int(outcomes.ships.sum()) for outcomes in classes)
    counted = np.sort(np.concatenate([c.scores[~c.ignored[IOU_50]] for c in classes]))
    hit_scores = np.sort(np.concatenate([c.scores[c.hits[IOU_50]] for c in classes]))
    if not hit_scores.size:
        return dict.fromkeys(("precision", "recall", "F1"), 0.0 if ships else None) | {"score_threshold": None}
    # F1 rises only at a hit. Counting by value keeps or drops tied detections together, as a threshold does.
    thresholds = hit_scores[::-1]
    found = len(hit_scores) - np.searchsorted(hit_scores, thresholds)
    kept = len(counted) - np.searchsorted(counted, thresholds)
    f1 = 2 * found / (kept + ships)
    best = f1.argmax()
    return {
        "precision": float(100 * found[best] / kept[best]),
        "recall": float(100 * found[best] / ships),
        "F1": float(100 * f1[best]),
        "score_threshold": float(thresholds[best]),
    }
