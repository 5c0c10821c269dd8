"""How much the APs owe to the choice of test images."""

from collections.abc import Callable

import numpy as np

from wdc_sparsercnn.evaluation.matching import COCO_CAP, Matching, Outcomes
from wdc_sparsercnn.evaluation.metrics import Metrics, average_precisions


def bootstrap_intervals(matching: Matching, resamples: int, seed: int = 0) -> Metrics:
    """95% percentile intervals over images, as `AP_low`, `AP_high` and so on for each AP.

    A resample that draws no ship of some size is left out of that size's interval.

    Args:
        matching: that of an `Evaluation`.
        resamples: how many times the images are drawn.
        seed: of those draws.
    """
    score = weighted_scorer(matching)
    random, images = np.random.default_rng(seed), matching.image_count
    samples = [score(np.bincount(random.integers(images, size=images), minlength=images)) for _ in range(resamples)]
    intervals: Metrics = {}
    for name in samples[0]:
        values = [value for sample in samples if (value := sample[name]) is not None]
        bounds = np.percentile(values, [2.5, 97.5]).tolist() if values else (None, None)
        intervals[f"{name}_low"], intervals[f"{name}_high"] = bounds
    return intervals


def weighted_scorer(matching: Matching) -> Callable[[np.ndarray], Metrics]:
    """A function from how often each image was drawn (images,) to the APs. Matches never cross images."""
    shape = matching.precision(COCO_CAP).shape
    curves = {
        (label, size): _WeightedCurve(matching.outcomes(label, size, COCO_CAP), matching.recall_levels)
        for label, size in np.ndindex(shape[2:])
    }

    def score(draws: np.ndarray) -> Metrics:
        precision = np.empty(shape)
        for (label, size), curve in curves.items():
            precision[:, :, label, size] = curve.precision(draws)
        return average_precisions(precision)

    return score


class _WeightedCurve:
    """COCO's interpolated precision for one class and size, with images counted any number of times.

    Most detections are false alarms at every IoU. Those share one running total, and only the others
    are followed for each IoU threshold.
    """

    def __init__(self, outcomes: Outcomes, recall_levels: np.ndarray) -> None:
        counted = ~outcomes.ignored.all(axis=0)
        hits, ignored = outcomes.hits[:, counted], outcomes.ignored[:, counted]
        self.images = outcomes.images[counted]
        self.followed = np.flatnonzero((hits | ignored).any(axis=0))
        self.hits, self.ignored = hits.take(self.followed, axis=1), ignored.take(self.followed, axis=1)
        self.ships, self.recall_levels = outcomes.ships, recall_levels

    def precision(self, draws: np.ndarray) -> np.ndarray:
        """(IoU thresholds, recall levels), or -1 throughout if no ship was drawn."""
        ships = self.ships @ draws
        if not ships:
            return np.full((len(self.hits), len(self.recall_levels)), -1.0)
        weights = draws[self.images]
        followed_weights = weights[self.followed]
        found = np.cumsum(self.hits * followed_weights, axis=1)
        kept = np.cumsum(weights)[self.followed] - np.cumsum(self.ignored * followed_weights, axis=1)
        precision = np.zeros((len(found), len(self.followed) + 1))  # the last 0 is for recall never reached
        np.divide(found, np.maximum(kept, 1), out=precision[:, :-1])
        envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
        reached_at = np.array([np.searchsorted(recall, self.recall_levels) for recall in found / ships])
        return np.take_along_axis(envelope, reached_at, axis=1)
