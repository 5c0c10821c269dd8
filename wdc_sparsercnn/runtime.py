"""Choosing the device and the precision, and setting up the process for them."""

import ctypes
import os
import platform
import re
from functools import cache
from pathlib import Path

import torch

from wdc_sparsercnn.errors import InputError

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
_KEPT_BYTES = 2**31 - 1


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """The named device, or with no name a GPU if there is one."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(name)
    except RuntimeError:
        raise InputError(f"'{name}' is not a device. Use cpu, cuda or cuda:1, for example.") from None
    count = getattr(getattr(torch, device.type, None), "device_count", lambda: 0)()
    if (device.index or 0) >= count:
        raise InputError(f"the device {name} was asked for, but PyTorch sees {count} of the kind {device.type}")
    return device


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{device}: {torch.cuda.get_device_name(device)}"
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    capability = torch.backends.cpu.get_cpu_capability()
    return f"{device}: {named[1] if named else platform.machine()}, {capability}, {torch.get_num_threads()} threads"


def choose_precision(device: torch.device, name: str = "auto") -> torch.dtype:
    """The named precision, or for "auto" the lowest that the hardware computes natively."""
    if name in PRECISIONS:
        return PRECISIONS[name]
    if name != "auto":
        raise InputError(f"'{name}' is not a precision. Use auto, {', '.join(PRECISIONS)}.")
    if device.type == "cuda":
        major = torch.cuda.get_device_capability(device)[0]
        return torch.bfloat16 if major >= 8 else torch.float16 if major == 7 else torch.float32
    return torch.bfloat16 if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else torch.float32


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    mixed = dtype != torch.float32
    return torch.autocast(device.type, dtype if mixed else None, enabled=mixed)


@cache
def keep_freed_memory() -> None:
    """Have glibc reuse large blocks, unless the user tunes it with MALLOC_ variables.

    By default it hands each feature map back to the system, and faulting the next one in costs more than
    computing it.
    """
    if platform.libc_ver()[0] == "glibc" and not any(name.startswith("MALLOC_") for name in os.environ):
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _KEPT_BYTES)
        libc.mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)
