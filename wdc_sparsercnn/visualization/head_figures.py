"""Figures of the inside of the head: PEMA's attention over a ship, and the boxes stage by stage."""

from collections.abc import Sequence

import numpy as np
import torch
from matplotlib.figure import Figure

from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.modeling import PositionEncodedAttention
from wdc_sparsercnn.structures.boxes import iou
from wdc_sparsercnn.visualization.comparisons import row_label, truth_marks
from wdc_sparsercnn.visualization.marks import Boxes, HeatMap, Style
from wdc_sparsercnn.visualization.probe import Heat, Tracks
from wdc_sparsercnn.visualization.sheet import ColourBar, Panel, Row, compose
from wdc_sparsercnn.visualization.sources import Network
from wdc_sparsercnn.visualization.subjects import Subject
from wdc_sparsercnn.visualization.zoom import around, bounds, close_ups, holds

_ROI = Style("RoI", "white", (0, (2.5, 1.2)), 0.6)
_SHIP = Style("Final box", "#ff6a2b")
_KEPT = Style("Ends as a detection", "#ff6a2b")
_DROPPED = Style("Ends below the threshold", "#56b4e990", width=0.3)
_ATTENTION = ColourBar("Attention weight", {0: "0", 1: "peak"})


def attention_figure(subjects: Sequence[Subject], models: Sequence[Network], stage: int | None = None) -> Figure:
    """Each head's weights over one ship's RoI, in a stage counted from 1. By default it is the last."""
    for model in models:
        if not isinstance(model.probe.model.stages[0].interaction, PositionEncodedAttention):
            raise InputError(f"{model.path} has no PEMA: its head uses {model.spec.interaction_name}")
        if stage is not None and not 1 <= stage <= model.spec.num_stages:
            raise InputError(f"{model.path} has the stages 1 to {model.spec.num_stages}, and no stage {stage}")
    rows = []
    for subject in subjects:
        for model in models:
            model.detect(subject)  # refuses an image that is too large
            number = stage or model.spec.num_stages
            weights, rois, tracks = model.probe.attention(subject.pixels, number - 1)
            ship = _chosen_proposal(subject, model, tracks)
            box, roi = tracks.boxes[-1, ship], rois[ship]
            x1, y1, x2, y2 = both = bounds(np.stack([box, roi]))
            view = around(both, subject.size, 1.1, np.clip((x2 - x1) / (y2 - y1), 1, 2))
            outlines = [Boxes(box[None], _SHIP), Boxes(roi[None], _ROI)]
            panels = [Panel("Ship", [*truth_marks(subject), *outlines], f"score {tracks.scores[-1, ship]:.2f}", view)]
            heads = {f"Head {index}": head for index, head in enumerate(weights[ship], 1)}
            for title, values in {"Mean of heads": weights[ship].mean(0), **heads}.items():
                heat = HeatMap(Heat(values, roi), (0, values.max()), opacity=0.7)
                panels.append(Panel(title, [heat, outlines[0]], f"peak {values.max():.2f}", view))
            rows.append(Row(subject, f"{row_label(subject, model, models)}\nstage {number}", panels))
    return compose(rows, 5, _ATTENTION)


def stages_figure(subjects: Sequence[Subject], models: Sequence[Network]) -> Figure:
    """The proposals, then each stage's boxes and scores."""
    rows = []
    for subject in subjects:
        for model in models:
            windows = close_ups(model.detect(subject).boxes, subject.size, subject.point)
            tracks = model.probe.tracks(subject.pixels)
            kept = tracks.scores[-1] >= model.threshold
            labels = [[], *([f"{score:.2f}" for score in scores[kept]] for scores in tracks.scores)]
            panels = [
                Panel(
                    f"Stage {number}" if number else "Proposals",
                    [Boxes(boxes[~kept], _DROPPED), *truth_marks(subject), Boxes(boxes[kept], _KEPT, labels[number])],
                    _fit(boxes[kept], subject),
                )
                for number, boxes in enumerate(tracks.boxes)
            ]
            rows.append(Row(subject, row_label(subject, model, models), panels, windows))
    return compose(rows, min(4, max(len(row.panels) for row in rows)))


def _fit(boxes: np.ndarray, subject: Subject) -> str:
    """How well the boxes fit the ships that they overlap most."""
    if subject.truth is None or not len(boxes) or subject.truth.crowd.all():
        return ""
    ships = torch.tensor(subject.truth.boxes[~subject.truth.crowd])
    return f"mean IoU {iou(torch.tensor(boxes).unsqueeze(1), ships).amax(1).mean():.2f}"


def _chosen_proposal(subject: Subject, model: Network, tracks: Tracks) -> int:
    """The surest detection, or the surest box on the user's pixel however low its score."""
    scores = tracks.scores[-1]
    if subject.point is None:
        if scores.max() < model.threshold:
            raise model.no_ship(subject)
        return int(scores.argmax())
    on_point = holds(tracks.boxes[-1], subject.point)
    if not on_point.any():
        x, y = subject.point
        raise InputError(f"{subject.path}: none of the boxes of {model.path} holds the pixel ({x:g}, {y:g})")
    return int(np.where(on_point, scores, -1).argmax())
