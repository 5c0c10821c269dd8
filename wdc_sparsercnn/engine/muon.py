"""Muon (Jordan et al., 2024): momentum whose matrix is orthogonalised before each update.

PyTorch's own takes no convolution kernels and computes in bfloat16, which many CPUs only emulate.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5
_BLOCK_ROWS = 128  # taller matrices are treated in blocks, since the cost is cubic in the rows
_ADAMW_RMS = 0.2  # the typical size of AdamW's update, so that the two share a learning rate


def orthogonalize(matrices: Tensor) -> Tensor:
    """Push the singular values of each matrix in (B, rows, columns) towards 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    # Iterating on the small Gram matrix touches the wide one only twice.
    a, b, c = _NEWTON_SCHULZ
    gram, total = x @ x.mT, None
    for iteration in range(_ITERATIONS):
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal(dim1=1, dim2=2).add_(a)
        total = factor if total is None else factor @ total
        if iteration < _ITERATIONS - 1:
            gram = factor @ gram @ factor
    return total @ x


def _as_matrix(tensor: Tensor) -> Tensor:
    """Output channels by all else: a view for a matrix or a channels-last kernel."""
    return tensor.movedim(1, -1).flatten(1)


class Muon(torch.optim.Optimizer):
    """Takes groups of matrices and channels-last kernels, each group with its `lr` and `weight_decay`."""

    def __init__(self, groups: list[dict[str, Any]], momentum: float) -> None:
        super().__init__(groups, {"momentum": momentum})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        """Update the parameters of one shape together."""
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for parameter in group["params"]:
                if parameter.grad is not None:
                    by_shape[parameter.shape].append(parameter)
            for parameters in by_shape.values():
                self._update(parameters, group["lr"], group["weight_decay"], group["momentum"])

    def _update(self, parameters: list[Tensor], lr: float, decay: float, momentum: float) -> None:
        directions = parameters[0].new_empty(len(parameters), *_as_matrix(parameters[0]).shape)
        for parameter, direction in zip(parameters, directions, strict=True):
            assert parameter.grad is not None
            state, grad = self.state[parameter], _as_matrix(parameter.grad)
            if not state:
                state["average"] = torch.zeros_like(grad)
            torch.lerp(grad, state["average"].lerp_(grad, 1 - momentum), momentum, out=direction)  # Nesterov
        rows, columns = directions.shape[1:]
        blocks = directions.view(-1, _BLOCK_ROWS if rows % _BLOCK_ROWS == 0 else rows, columns)
        size = lr * _ADAMW_RMS * max(blocks.shape[1:]) ** 0.5
        for parameter, update in zip(parameters, orthogonalize(blocks).reshape_as(directions), strict=True):
            moved = parameter.movedim(1, -1)
            moved.mul_(1 - lr * decay).sub_(update.reshape(moved.shape), alpha=size)
