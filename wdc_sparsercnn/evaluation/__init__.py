"""COCO box metrics for any detector's results, with no PyTorch and no Detectron2."""

from wdc_sparsercnn.evaluation.metrics import Evaluation, evaluate
from wdc_sparsercnn.evaluation.table import format_metrics

__all__ = ["Evaluation", "evaluate", "format_metrics"]
