"""Running a Numba kernel on tensors, with as many threads as PyTorch uses."""

import os
import threading
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import llvmlite.binding
import numba
import numpy as np
import torch
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable
from torch import Tensor

from wdc_sparsercnn.ops.cpu.spread import spread

# OpenMP shares PyTorch's threads; Numba's first choice, TBB, would fight them for the cores.
if "NUMBA_THREADING_LAYER_PRIORITY" not in os.environ:
    numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]  # type: ignore[attr-defined]

# Numba checks its cache against the kernel's own file only, so the code that kernels share goes into their names.
_SHARED_CODE = zlib.crc32(
    b"".join(
        (Path(__file__).parent / name).read_bytes() for name in ("launch.py", "simd.py", "panels.py", "../reference.py")
    )
)

# Numba's last-resort pool aborts when two threads enter it at once.
_pool_lock = threading.Lock()

inlined: Callable = register_jitable(forceinline=True, error_model="numpy", _nrt=False, no_cfunc_wrapper=True)


def flat(tensor: Tensor) -> np.ndarray:
    """A flat view of a contiguous tensor. NumPy has no bfloat16, so that goes as its bits."""
    if not tensor.is_contiguous():
        raise ValueError("a kernel takes only contiguous tensors")
    if tensor.requires_grad:
        tensor = tensor.detach()
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy().ravel()


@inlined
def share(task: int, tasks: int, total: int) -> tuple[int, int]:
    """The part of `range(total)` that falls to one task."""
    return total * task // tasks, total * (task + 1) // tasks


@cache
def _compiled(function: Any, signature: tuple, **options: Any) -> Any:
    """Numba's result for one `signature`, from its cache if it is there."""
    # A name for each signature gives each its own files. Processes that share an index can overwrite each other's code.
    named = FunctionType(function.__code__, function.__globals__)
    named.__qualname__ += f"_{zlib.crc32(str(signature).encode(), _SHARED_CODE):08x}"
    dispatcher = numba.njit(no_cfunc_wrapper=True, **options)(named)  # type: ignore[call-overload]
    with suppress(RuntimeError):  # neither the install nor the home folder can be written to
        dispatcher.enable_caching()
    dispatcher.compile(signature)
    return dispatcher.overloads[signature]


@cache
def _pool() -> tuple[int, AbstractContextManager]:
    """Start Numba's threads. Gives the address of the function that sets them to work, and what guards it."""
    with ThreadPoolExecutor(1) as other:  # the start resets OpenMP's count in the thread that makes it
        other.submit(numba.get_num_threads).result()
    guard = _pool_lock if numba.threading_layer() == "workqueue" else nullcontext()
    return llvmlite.binding.address_of_symbol("numba_parallel_for"), guard


def _kinds(args: tuple) -> tuple:
    """All that a kernel's types can differ in. `numba.typeof` takes as long as a small kernel."""
    return tuple([_kinds(value) if type(value) is tuple else getattr(value, "dtype", None) for value in args])


def _launcher(function: Callable, threads: Callable[[], int]) -> Callable:
    entries: dict[tuple, tuple[Callable, int]] = {}

    def load(args: tuple) -> tuple[Callable, int]:
        word, kinds = numba.intp, numba.typeof(args)
        kernel = _compiled(function, (word, word, *kinds), error_model="numpy", no_cpython_wrapper=True)
        address = kernel.library.get_pointer_to_function(kernel.fndesc.llvm_func_name)
        return _compiled(spread, (word, word, word, kinds), nogil=True).entry_point, address

    def run(*args: Any) -> None:
        if (entry := entries.get(kinds := _kinds(args))) is None:
            with global_compiler_lock:  # or two workers would each compile it
                entry = entries[kinds] = load(args)
        call, address = entry
        tasks = min(threads(), numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
        if tasks == 1:  # touches no pool, so it is safe in a forked worker
            failed = call(0, address, 1, args)
        else:
            pool, guard = _pool()
            with guard:
                failed = call(pool, address, tasks, args)
        if failed:  # a kernel checks nothing, so nothing else can raise
            raise MemoryError("a kernel found no room for its scratch space")

    return run


def threaded(function: Callable) -> Callable:
    """Compile `function(task, tasks, *args)`, and return a callable of `args` that runs it on each thread.

    From call to call an argument may change its dtype and a tuple its length, but nothing else of its type.
    """
    return _launcher(function, torch.get_num_threads)


def unthreaded(function: Callable) -> Callable:
    """`threaded`, for a kernel that is always one task."""
    return _launcher(function, lambda: 1)
