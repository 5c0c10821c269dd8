"""`wdc-sparsercnn benchmark`."""

import argparse
import sys

from wdc_sparsercnn.errors import InputError

_PARTS = ("aggregation", "roi-align", "inference", "training", "trainer")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", nargs="+", choices=_PARTS, default=_PARTS, help="default: all")
    parser.add_argument("--sizes", nargs="+", type=int, default=[320, 800], metavar="PX", help="default: 320 800")
    parser.add_argument("--train-size", type=int, default=512, metavar="PX", help="default: %(default)s")
    parser.add_argument("--rounds", type=int, default=5, help="timed turns of each (default: %(default)s)")
    parser.add_argument("--device", help="such as cpu or cuda:1; default: a GPU if there is one")


def run(args: argparse.Namespace) -> int:
    import torch  # here, so that --help needs no PyTorch

    from wdc_sparsercnn.experiments.benchmark import model_timing, operator_timing
    from wdc_sparsercnn.experiments.benchmark.measure import format_table
    from wdc_sparsercnn.runtime import choose_device, choose_precision, describe_device, keep_freed_memory

    if args.rounds < 1 or any(size % 32 or not 64 <= size <= 4096 for size in (*args.sizes, args.train_size)):
        raise InputError("sizes must be multiples of 32 from 64 to 4096, and --rounds at least 1")
    device = choose_device(args.device)
    keep_freed_memory()  # both sides gain from it
    torch.manual_seed(0)
    parts = {
        "aggregation": [operator_timing.aggregation(device, size, args.rounds) for size in args.sizes],
        "roi-align": [operator_timing.roi_align(device, size, args.rounds) for size in args.sizes],
        "inference": [model_timing.inference(device, args.sizes, args.rounds)],
        "training": [model_timing.training(device, args.train_size, args.rounds)],
        "trainer": [model_timing.trainer_overhead(device, args.rounds)],
    }
    rows = []
    for name in args.only:
        print(f"timing {name}", file=sys.stderr)
        rows += [row for part in parts[name] for row in part]
    print(f"{describe_device(device)}; PyTorch {torch.__version__}; default precision {choose_precision(device)}")
    print(f"The machine reaches: {operator_timing.machine_limits(device, args.rounds)}\n")
    print(format_table(rows))
    return 0
