"""The figures that are reported: COCO's APs, the best F1, and precision and recall at a given threshold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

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

    metrics: Metrics  # in percent, but for the thresholds; None where there is nothing to measure
    matching: Matching  # what the plot and the bootstrap are made from


class OperatingPoints(NamedTuple):
    """What each of n score thresholds gives at IoU 0.5, with all classes pooled. Shares are in percent."""

    thresholds: np.ndarray  # (n,)
    precision: np.ndarray  # (n,), NaN where no detection is kept
    recall: np.ndarray  # (n,), NaN if there is no ship
    f1: np.ndarray  # (n,), likewise


def evaluate(
    truth: LabelledImages, results: Sequence[Any], source: str = "results", *, score_threshold: float | None = None
) -> Evaluation:
    """Score a detector's results.

    Args:
        truth: the images and their ships.
        results: COCO result dicts, which are left unchanged.
        source: what errors call them.
        score_threshold: adds precision, recall and F1 of the detections that score at least this. The APs ignore it.
    """
    if not truth.records or not truth.category_ids:
        raise InputError(f"{source}: the ground truth has no images or no categories to score against")
    matching = Matching(truth, results, source)
    metrics: Metrics = {}
    for cap in matching.caps:
        figures = average_precisions(matching.precision(cap)) | _best_f1(matching, cap)
        if score_threshold is not None:
            point = operating_points(matching, cap, [score_threshold])
            figures |= _named(point, 0, ("score_threshold", "precision", "recall", "F1"))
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


def operating_points(matching: Matching, cap: int, thresholds: Sequence[float] | None = None) -> OperatingPoints:
    """Precision, recall and F1, with at most `cap` detections for each image and class.

    Args:
        thresholds: by default each hit's score, highest first, since no figure rises anywhere else.
    """
    classes = [matching.outcomes(label, ALL_SIZES, cap) for label in range(matching.class_count)]
    ships = sum(int(outcomes.ships.sum()) for outcomes in classes) or np.nan
    counted = np.sort(np.concatenate([c.scores[~c.ignored[IOU_50]] for c in classes]))
    hit_scores = np.sort(np.concatenate([c.scores[c.hits[IOU_50]] for c in classes]))
    cuts = hit_scores[::-1] if thresholds is None else np.array(thresholds, float)
    # Counting by value keeps or drops tied detections together, as a threshold does.
    found = len(hit_scores) - np.searchsorted(hit_scores, cuts)
    kept = len(counted) - np.searchsorted(counted, cuts)
    precision = 100 * found / np.where(kept, kept, np.nan)
    return OperatingPoints(cuts, precision, 100 * found / ships, 200 * found / (kept + ships))


def _best_f1(matching: Matching, cap: int) -> Metrics:
    """Of thresholds with equal F1, the highest wins."""
    names = "best_F1_threshold", "best_F1_precision", "best_F1_recall", "best_F1"
    if (points := operating_points(matching, cap)).thresholds.size:
        return _named(points, int(points.f1.argmax()), names)
    has_ships = (matching.precision(cap) >= 0).any()
    return dict.fromkeys(names, 0.0 if has_ships else None) | {names[0]: None}


def _named(points: OperatingPoints, index: int, names: Sequence[str]) -> Metrics:
    values = [float(column[index]) for column in points]
    return {name: None if np.isnan(value) else value for name, value in zip(names, values, strict=True)}
