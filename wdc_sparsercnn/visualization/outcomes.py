"""Sorting one image's detections into hits and false alarms, and finding the ships that they miss."""

from typing import NamedTuple

import numpy as np
import torch

from wdc_sparsercnn.data.records import ImageRecord
from wdc_sparsercnn.structures.boxes import area, iou
from wdc_sparsercnn.structures.detections import Detections

HIT_IOU = 0.5


class Outcomes(NamedTuple):
    hits: np.ndarray  # (detections,) bool
    false_alarms: np.ndarray  # (detections,) bool. A detection in a crowd region is neither
    misses: np.ndarray  # (ships,) bool


def match(found: Detections, truth: ImageRecord) -> Outcomes:
    """COCO's rule: the surest detection first takes the free ship of its class that it overlaps most.

    The evaluator cannot serve here: it does not say which ships were missed.
    """
    ships, free = torch.tensor(truth.boxes), ~truth.crowd
    hits, in_crowd = np.zeros((2, len(found)), bool)
    for index, box in enumerate(torch.tensor(found.boxes, dtype=ships.dtype)):
        same_class = truth.labels == found.labels[index]
        overlaps = iou(box, ships).numpy() * (free & same_class)
        if overlaps.max(initial=0) >= HIT_IOU:
            hits[index] = True
            free[np.flatnonzero(overlaps == overlaps.max())[-1]] = False  # pycocotools gives a tie to the last
        else:
            share_inside = area(box.clamp(ships[:, :2].repeat(1, 2), ships[:, 2:].repeat(1, 2))) / area(box)
            in_crowd[index] = (share_inside.numpy() >= HIT_IOU)[truth.crowd & same_class].any()
    return Outcomes(hits, ~hits & ~in_crowd, free)
