"""Figures of the inside of a WDC: its sampling points (the paper's Figure 5) and its wavelet bands."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.visualization.comparisons import MAGNITUDE, row_label, truth_marks
from wdc_sparsercnn.visualization.marks import HeatMap, Points, Shade, Style
from wdc_sparsercnn.visualization.probe import Sampling
from wdc_sparsercnn.visualization.sheet import Panel, Row, compose
from wdc_sparsercnn.visualization.sources import Network
from wdc_sparsercnn.visualization.subjects import Point, Subject
from wdc_sparsercnn.visualization.zoom import around, bounds, centres, square_at

_CHOSEN = Style("Chosen pixel", "#f0e442", marker="*")
_REGULAR = Style("Regular 3 x 3 grid", "white", marker="s")
_POSITIVE = Style("Learned, weight > 0", "#ff6a2b", marker="o")
_NEGATIVE = Style("Learned, weight < 0", "#56b4e9", marker="v")
_BANDS = ("LL: low", "LH: horizontal", "HL: vertical", "HH: diagonal")
_MOST_COLUMNS = 5
_WIDEST_MARGIN = 4.0


def sampling_figure(subjects: Sequence[Subject], models: Sequence[Network], layers: Sequence[str] = ()) -> Figure:
    """The plain kernel beside the learned ones, by default in the last WDC of each stage."""
    names = [_wdc_layers(model, layers) for model in models]
    rows = []
    for subject in subjects:
        point = _chosen_pixel(subject, models[0])
        for model, own_names in zip(models, names, strict=True):
            model.detect(subject)  # refuses an image that is too large
            samplings = dict(zip(own_names, model.probe.sampling_points(subject.pixels, own_names, point), strict=True))
            rows.append(Row(subject, row_label(subject, model, models), _sampling_panels(subject, point, samplings)))
    return compose(rows, min(_MOST_COLUMNS, 1 + max(map(len, names))))


def wavelets_figure(subjects: Sequence[Subject], models: Sequence[Network], layers: Sequence[str] = ()) -> Figure:
    """The four bands, by default of the first WDC, which has the finest."""
    names = [_wdc_layers(model, layers) if layers else _all_wdc_layers(model)[:1] for model in models]
    for model in models:
        if not all(hasattr(layer, "low") for layer in model.probe.wdc_layers.values()):
            raise InputError(f"{model.path} has no wavelet bands: its WDC layers have no wavelet branch")
    rows = []
    for subject in subjects:
        for model, own_names in zip(models, names, strict=True):
            model.detect(subject)  # refuses an image that is too large
            for name in own_names:
                low, *high = model.probe.wavelet_bands(subject.pixels, name)
                details = np.stack([band.values for band in high])  # one scale, so that directions compare
                maps = [HeatMap(low, (low.values.min(), low.values.max()))]
                maps += [HeatMap(band, (details.min(), details.max())) for band in high]
                bands = [Panel(title, [band]) for title, band in zip(_BANDS, maps, strict=True)]
                label = f"{row_label(subject, model, models)}\n{name}"
                rows.append(Row(subject, label, [Panel("Image", truth_marks(subject)), *bands]))
    return compose(rows, 1 + len(_BANDS), MAGNITUDE)


def _sampling_panels(subject: Subject, point: Point, samplings: dict[str, Sampling]) -> list[Panel]:
    chosen = Points(np.array(point), _CHOSEN, 45)
    overview = square_at(point, subject.size, min(subject.size))
    panels = [Panel("Image", [*truth_marks(subject), chosen], view=overview)]
    reaches = [bounds(np.concatenate([one.regular[None], one.learned])) for one in samplings.values()]
    shared = around(bounds(np.stack(reaches)), subject.size, 1.15)
    for (name, (regular, learned, weights)), reach in zip(samplings.items(), reaches, strict=True):
        areas, positive = 2 + 28 * np.abs(weights) / (np.abs(weights).max() or 1), weights >= 0
        points = [
            Points(regular, _REGULAR, 16),
            Points(learned[positive], _POSITIVE, areas[positive]),
            Points(learned[~positive], _NEGATIVE, areas[~positive]),
        ]
        # Layers share a view, unless a layer's points would be a blot in it.
        view = min(shared, around(reach, subject.size, _WIDEST_MARGIN), key=lambda window: window[2] - window[0])
        shift = np.linalg.norm(learned - regular, axis=-1).mean()
        note = f"offset {shift:.1f} px, view {view[2] - view[0]:.0f} px"
        panels.append(Panel(name, [Shade(), *truth_marks(subject), *points, chosen], note, view))
    return panels


def _all_wdc_layers(model: Network) -> list[str]:
    if not model.probe.wdc_layers:
        raise InputError(f"{model.path} has no WDC layer, so it has neither sampling points nor wavelet bands")
    return list(model.probe.wdc_layers)


def _wdc_layers(model: Network, wanted: Sequence[str]) -> list[str]:
    """A stage's name, such as res3, stands for its last WDC."""
    known = _all_wdc_layers(model)
    last = {name.partition(".")[0]: name for name in known}
    if unknown := [name for name in wanted if name not in [*known, *last]]:
        spans = ", ".join(f"{stage}.0 to {name}" for stage, name in last.items())
        raise InputError(f"{model.path} has no WDC in {unknown[0]}. It has them in {spans}")
    return [last.get(name, name) for name in wanted or last]


def _chosen_pixel(subject: Subject, model: Network) -> Point:
    if subject.point is not None:
        return subject.point
    found = model.detect(subject)
    if not len(found):
        raise model.no_ship(subject)
    x, y = centres(found.boxes[0]).tolist()
    return x, y
