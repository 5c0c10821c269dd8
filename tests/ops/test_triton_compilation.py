"""The Triton kernels compile for real GPUs, on a machine that has none."""

import re
from types import SimpleNamespace
from unittest import mock

import pytest
import torch

from tests.ops.cases import aggregate_inputs, boxes_and_levels, pyramid


def compile_launches(capability, dtype, channels, size):
    """Call the backend with each launch turned into a compilation, and return the kernels' assembly."""
    from triton.backends.compiler import GPUTarget
    from triton.runtime import JITFunction, driver

    from wdc_sparsercnn.ops import cuda

    # Triton keeps compiled kernels by device, so each capability poses as one.
    gpu = SimpleNamespace(
        get_current_device=lambda: capability,
        get_current_stream=lambda _: 0,
        get_current_target=lambda: GPUTarget("cuda", capability, 32),
    )
    driver.set_active(gpu)
    kernels, run = [], JITFunction.run

    def compile_only(kernel, *arguments, warmup, **options):
        kernels.append(run(kernel, *arguments, warmup=True, **options))

    inputs, shapes = aggregate_inputs(size, size, channels=channels, dtype=dtype), [(size, size)] * 4
    settings = *boxes_and_levels(count=size), 4, 7, 2
    with mock.patch.object(JITFunction, "run", compile_only):
        cuda.aggregate_backward(cuda.aggregate_forward(*inputs, 1), *inputs, 1)
        bins = cuda.roi_align_forward(pyramid(shapes, channels, dtype), *settings)
        cuda.roi_align_backward(bins, shapes, *settings)
    return [SimpleNamespace(key=k.hash, ptx=k.asm["ptx"], cubin=k.asm["cubin"]) for k in kernels]


@pytest.mark.parametrize(
    ("capability", "dtype"), [(86, torch.float32), (86, torch.float16), (90, torch.bfloat16)], ids=str
)
def test_kernels_compile(triton_compiler, capability, dtype):
    kernels = triton_compiler.submit(compile_launches, capability, dtype, 32, 5).result()
    assert len(kernels) == 4
    for kernel in kernels:
        assert f".target sm_{capability}" in kernel.ptx
        assert kernel.cubin
        assert re.search(r"ld\.global\.v4\.b32", kernel.ptx), "channels are not read 16 bytes at a time"
    for backward in kernels[1::2]:
        atomics = re.findall(r"\b(?:atom|red)\.global\S+", backward.ptx)
        assert atomics
        assert all("relaxed" in atomic and "f32" in atomic for atomic in atomics)


def test_new_map_sizes_and_box_counts_compile_nothing(triton_compiler):
    runs = [triton_compiler.submit(compile_launches, 86, torch.float32, 32, size) for size in (5, 1, 16)]
    assert len({kernel.key for run in runs for kernel in run.result()}) == 4
