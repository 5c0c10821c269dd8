"""Seeded inputs, and the comparison of an operator with its reference.

Each channel count and dtype costs a Numba compilation, so the tests keep to the pairs in `FORMATS`.
"""

import pytest
import torch

FORMATS = [
    pytest.param(32, torch.float32, id="32-fp32"),
    pytest.param(3, torch.float32, id="3-fp32"),
    pytest.param(32, torch.bfloat16, id="32-bf16"),
    pytest.param(3, torch.float16, id="3-fp16"),
]
# Sums are in fp32, so a half-precision result is off by one rounding. Triton's interpreter truncates bf16.
RELATIVE_TOLERANCE = {torch.float32: 1e-5, torch.bfloat16: 2**-7, torch.float16: 2**-10}
NOT_FINITE = [float("nan"), float("inf"), float("-inf")]


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def aggregate_inputs(height=5, width=7, stride=1, channels=32, dtype=torch.float32, batch=2, groups=2):
    taps = batch, -(-height // stride), -(-width // stride), groups, 9
    value = normal(batch, height, width, groups, channels, seed=1).to(dtype)
    return value, 1.5 * normal(*taps, 2, seed=2), normal(*taps, seed=3)


def pyramid(shapes=((13, 18), (7, 9), (4, 5), (2, 3)), channels=32, dtype=torch.float32, batch=2):
    """By default, the maps at strides 4 to 32 of an image 52 high and 72 wide."""
    return [normal(batch, *shape, channels, seed=level).to(dtype) for level, shape in enumerate(shapes)]


def boxes_and_levels(batch=2, count=4, levels=4):
    centre = torch.tensor([36.0, 26.0]) + 15 * normal(batch, count, 2, seed=4)
    reach = 20 * normal(batch, count, 2, seed=5).abs()
    level = torch.arange(batch * count).view(batch, count) % levels
    return torch.cat([centre - reach, centre + reach], -1), level


def non_contiguous(tensor):
    return tensor.transpose(1, -1).contiguous().transpose(1, -1)


def output_and_gradients(function, inputs, device="cpu"):
    """`function(*inputs)`, then each input's gradient under a seeded, non-contiguous output gradient."""
    leaves = [tensor.detach().to(device).requires_grad_() for tensor in inputs]
    output = function(*leaves)
    grad = non_contiguous(normal(*output.shape, seed=6).to(output))
    return [tensor.detach().cpu() for tensor in (output, *torch.autograd.grad(output, leaves, grad))]


def assert_all_close(actual, expected):
    for index, (found, wanted) in enumerate(zip(actual, expected, strict=True)):
        torch.testing.assert_close(
            found,
            wanted,
            rtol=RELATIVE_TOLERANCE[wanted.dtype],
            atol=1e-4,
            msg=lambda text, index=index: f"result {index}: {text}",
        )


def assert_same_function(function, oracle, inputs, device="cpu"):
    """Compare values and all gradients, and return those of `function`."""
    results = output_and_gradients(function, inputs, device)
    assert_all_close(results, output_and_gradients(oracle, inputs))
    return results
