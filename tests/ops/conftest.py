"""Fixtures that run the same test on every backend, always through the public operators."""

import importlib.util
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import pytest
import torch

from wdc_sparsercnn import ops
from wdc_sparsercnn.ops import library


def start_triton_process(**environment):
    """Triton picks its interpreter or its compiler on first import, so each needs a process of its own."""
    if importlib.util.find_spec("triton") is None:
        pytest.skip("Triton is not installed")
    process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        process.submit(int).result()  # the process starts with its first task
    return process


@pytest.fixture(scope="session")
def triton_interpreter():
    with start_triton_process(TRITON_INTERPRET="1") as process:
        yield process


@pytest.fixture(scope="module")
def triton_compiler(tmp_path_factory):
    cache = tmp_path_factory.mktemp("triton")
    with start_triton_process(TRITON_INTERPRET="0", TRITON_CACHE_DIR=str(cache)) as process:
        yield process


def copy_to_send(argument):
    if isinstance(argument, list):
        return [copy_to_send(item) for item in argument]
    return argument.detach().clone() if isinstance(argument, torch.Tensor) else argument


class InterpretedKernels:
    """The Triton backend's functions, run on CPU tensors in the interpreter's process."""

    def __init__(self, process):
        self.process = process

    def __getattr__(self, name):
        return partial(self.call, getattr(importlib.import_module("wdc_sparsercnn.ops.cuda"), name))

    def call(self, function, *arguments):
        return self.process.submit(function, *map(copy_to_send, arguments)).result()


@pytest.fixture(params=["numba", "triton"])
def device(request, monkeypatch):
    """The device on which the public operators reach the backend under test."""
    if request.param == "numba":
        return "cpu"
    pytest.importorskip("triton")
    if torch.cuda.is_available():
        return "cuda"
    kernels = InterpretedKernels(request.getfixturevalue("triton_interpreter"))
    monkeypatch.setattr(ops, "kernel_name", lambda *_: "triton")
    monkeypatch.setattr(library, "kernels_for", lambda _: kernels)
    return "cpu"
