"""Tracing the PyTorch model into ONNX, with a free image size and a free number of proposals."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import onnx
import torch
from torch import Tensor, nn
from torch.export import Dim

from wdc_sparsercnn.export.onnx_ops import OPSET, TRANSLATIONS
from wdc_sparsercnn.modeling.sparse_rcnn import PAD_MULTIPLE, SparseRCNN

_TRACED_BLOCKS, _TRACED_COUNT = (11, 13), 17  # sizes that no layer has, so that the tracer confuses none


class _OnePass(nn.Module):
    def __init__(self, model: SparseRCNN) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Tensor, sizes: Tensor, slots: Tensor) -> tuple[Tensor, ...]:
        """The count is the length of `slots`: the tracer can reason about a size, but not about a value."""
        return self.model.detect_once(self.model.backbone(batch), sizes, slots.shape[0])


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of its own internals, which no user can act on."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


def trace_network(model: SparseRCNN) -> onnx.ModelProto:
    """The backbone and `detect_once`, from a normalised and padded batch of one image."""
    height, width = (PAD_MULTIPLE * blocks for blocks in _TRACED_BLOCKS)
    example = *model.collate([torch.zeros(len(model.pixel_mean), height, width)]), torch.zeros(_TRACED_COUNT)
    free_sides = {2: PAD_MULTIPLE * Dim("rows"), 3: PAD_MULTIPLE * Dim("columns")}
    with _quietly():
        program = torch.onnx.export(
            _OnePass(model).eval().requires_grad_(False),
            example,
            input_names=["batch", "sizes", "slots"],
            output_names=["boxes", "scores", "labels", "wanted"],
            dynamic_shapes=(free_sides, None, {0: Dim.DYNAMIC}),
            custom_translation_table=TRANSLATIONS,
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    return program.model_proto
