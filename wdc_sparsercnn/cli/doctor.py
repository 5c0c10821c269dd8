"""`wdc-sparsercnn doctor`."""

import argparse
import platform
from importlib import metadata

from wdc_sparsercnn import __version__

_PACKAGES = ("torch", "numba", "triton", "detectron2", "timm", "numpy", "rasterio", "faster-coco-eval")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="such as cpu or cuda:1; default: a GPU if there is one")


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"


def run(args: argparse.Namespace) -> int:
    import torch  # here, so that --help needs no PyTorch

    from wdc_sparsercnn.ops import kernel_name
    from wdc_sparsercnn.ops.self_check import TOLERANCES, kernel_errors
    from wdc_sparsercnn.runtime import choose_device, choose_precision, describe_device

    device = choose_device(args.device)
    precision = choose_precision(device)
    facts = {
        "wdc-sparsercnn": __version__,
        "python": f"{platform.python_version()} on {platform.system()}",
        **{package: _version(package) for package in _PACKAGES},
        "device": describe_device(device),
        "precision": precision,
        "kernel": kernel_name(device, precision),
    }
    for name, fact in facts.items():
        print(f"{name:<18}{fact}")
    print("\nLargest error against the reference, in values and gradients, as a share of the largest value:")
    failed = False
    for dtype in dict.fromkeys((torch.float32, precision)):
        for name, error in kernel_errors(device, dtype).items():
            passed = error <= TOLERANCES[dtype]
            failed |= not passed
            print(f"{name:<18}{dtype!s:<16}{error:.1e}  {'ok' if passed else 'WRONG'}")
    if failed:
        print("A kernel is wrong on this device. Set WDC_KERNELS=reference to run without the kernels.")
    return int(failed)
