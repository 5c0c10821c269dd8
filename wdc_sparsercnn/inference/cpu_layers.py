"""Layers for inference on a CPU: weights are laid out once, and each map crosses memory as seldom as can be.

The oneDNN operators are the ones that `torch.compile` emits. Calling them directly needs no compiler.
"""

import torch
from torch import Tensor, nn

from wdc_sparsercnn.modeling.layers import ConvNorm
from wdc_sparsercnn.modeling.wdc import TapPredictor
from wdc_sparsercnn.ops.cpu.context import normalized_depthwise

_onednn = torch.ops.mkldnn
_SHAPES_REMEMBERED = 256


class _PackedConv(nn.Module):
    """A convolution that adds its bias and residual and applies its ReLU as it writes."""

    def __init__(self, weight: Tensor, bias: Tensor | None, stride: int, relu: bool, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype, self.relu = dtype, relu
        self.geometry = [weight.shape[2] // 2] * 2, [stride] * 2, [1, 1], 1
        self.weight, self.bias = weight.to(dtype).contiguous(), None if bias is None else bias.to(dtype)
        self._by_layout: dict[bytes, Tensor] = {}
        self._by_shape: dict[tuple[int, ...], Tensor] = {}

    def _weight_for(self, x: Tensor) -> Tensor:
        """oneDNN wants one of a few layouts, by input size and threads, and converts between them very slowly."""
        key = *x.shape, torch.get_num_threads()
        if (packed := self._by_shape.get(key)) is None:
            if len(self._by_shape) >= _SHAPES_REMEMBERED:
                self._by_shape.clear()
            packed = _onednn._reorder_convolution_weight(self.weight, *self.geometry, list(x.shape))
            layout = _onednn._get_mkldnn_serialized_md(packed).numpy().tobytes()
            packed = self._by_shape[key] = self._by_layout.setdefault(layout, packed)
        return packed

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        x, operands = x.to(self.dtype), (self._weight_for(x), self.bias, *self.geometry)
        if residual is None:
            return _onednn._convolution_pointwise.default(x, *operands, "relu" if self.relu else "none", [], "")
        # A block is the last reader of its residual, unless that is a stage's output, and then it has a shortcut.
        activation = "relu" if self.relu else None
        return _onednn._convolution_pointwise_.binary(residual, x, *operands, "add", 1.0, activation, [], "")


class _PackedTaps(nn.Module):
    def __init__(self, taps: TapPredictor, dtype: torch.dtype) -> None:
        super().__init__()
        self.kernel = taps.context.weight[:, 0].permute(1, 2, 0).contiguous()
        self.bias, self.stride = taps.context.get_parameter("bias"), taps.context.stride[0]
        self.offset, self.modulation = (
            _PackedConv(linear.weight[..., None, None], linear.bias, 1, False, dtype)
            for linear in (taps.offset, taps.modulation)
        )

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        context = normalized_depthwise(x.permute(0, 2, 3, 1).contiguous(), self.kernel, self.bias, self.stride)
        offset, weight = (
            layer(context.permute(0, 3, 1, 2)).permute(0, 2, 3, 1) for layer in (self.offset, self.modulation)
        )
        return offset.unflatten(-1, (-1, 9, 2)), weight.unflatten(-1, (-1, 9))


def _pack(layer: nn.Module, dtype: torch.dtype) -> nn.Module | None:
    if isinstance(layer, TapPredictor):
        return _PackedTaps(layer, dtype)
    conv, relu = (layer.conv, layer.relu) if isinstance(layer, ConvNorm) else (layer, False)
    return _PackedConv(conv.weight, conv.bias, conv.stride[0], relu, dtype) if isinstance(conv, nn.Conv2d) else None


def pack_layers(model: nn.Module, dtype: torch.dtype) -> None:
    """Replace the layers of a model whose norms are folded, if this PyTorch has oneDNN for `dtype`."""
    if not torch.backends.mkldnn.is_available() or (
        dtype == torch.bfloat16 and not _onednn._is_mkldnn_bf16_supported()
    ):
        return
    for name, child in model.named_children():
        if (packed := _pack(child, dtype)) is None:
            pack_layers(child, dtype)
        else:
            setattr(model, name, packed)
