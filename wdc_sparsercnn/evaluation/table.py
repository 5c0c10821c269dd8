"""The printed table of metrics."""

from collections.abc import Mapping

from wdc_sparsercnn.evaluation.matching import COCO_CAP, NO_CAP
from wdc_sparsercnn.evaluation.metrics import KEY_SUFFIXES

_COLUMNS = ("AP", "AP50", "AP75", "APs", "APm", "APl", "best_F1", "best_F1_threshold")
_AT_THRESHOLD = ("precision", "recall", "F1", "score_threshold")
_ROW_LABELS = {
    KEY_SUFFIXES[COCO_CAP]: f"top {COCO_CAP}",
    "_low": "  95% from",
    "_high": "  95% to",
    KEY_SUFFIXES[NO_CAP]: "uncapped",
}


def format_metrics(metrics: Mapping[str, float | None]) -> str:
    """One row of COCO's figures, then the interval and the uncapped figures if `metrics` has them."""
    columns = _COLUMNS + _AT_THRESHOLD * ("score_threshold" in metrics)
    rows = [["", *columns]]
    for suffix, label in _ROW_LABELS.items():
        if "AP" + suffix in metrics:
            cells = [_cell(name, metrics[name + suffix]) if name + suffix in metrics else "" for name in columns]
            rows.append([label, *cells])
    label_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([label.ljust(label_width), *map(str.rjust, cells, widths)]).rstrip() for label, *cells in rows
    )


def _cell(name: str, value: float | None) -> str:
    if value is None:
        return "n/a"
    return f"{value:.4g}" if name.endswith("threshold") else f"{value:.2f}"
