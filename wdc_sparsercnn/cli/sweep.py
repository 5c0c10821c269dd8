"""`wdc-sparsercnn sweep`, which is also `tools/run_ablation.py`."""

import argparse
from pathlib import Path

from wdc_sparsercnn.errors import InputError


def _seeds(text: str) -> list[int]:
    try:
        return [int(seed) for seed in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"takes numbers with commas between, as in 0,1,2, not {text!r}") from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "example: wdc-sparsercnn sweep configs/ablations/table3_fast.yaml --output output/table3"
    parser.add_argument("sweep", type=Path, metavar="SWEEP", help="a sweep file, or the name of a packaged one")
    parser.add_argument("--output", type=Path, required=True, metavar="DIR")
    parser.add_argument("--dry-run", action="store_true", help="check the sweep and list its runs; write nothing")
    parser.add_argument("--seeds", type=_seeds, metavar="A,B", help="default: the file's")
    parser.add_argument("--jobs", type=int, metavar="N", help="runs at once; default: as many as the GPUs hold, or 1")
    parser.add_argument("--gpus-per-run", type=int, default=1, metavar="N", help="default: 1")
    parser.add_argument("opts", nargs="*", metavar="KEY VALUE", help="config overrides for all rows")


def run(args: argparse.Namespace) -> int:
    from wdc_sparsercnn.experiments.sweep import definition, runner  # here, so that --help needs no PyTorch

    if len(args.opts) % 2:
        raise InputError(f"overrides come in pairs, as in SOLVER.MAX_ITER 1000, but got: {args.opts}")
    if args.gpus_per_run < 1 or (args.jobs is not None and args.jobs < 1):
        raise InputError("--jobs and --gpus-per-run must be at least 1")
    sweep = definition.read_sweep(args.sweep, dict(zip(args.opts[::2], args.opts[1::2], strict=True)), args.seeds)
    if args.dry_run:
        return runner.describe_sweep(sweep, args.output)
    return runner.run_sweep(sweep, args.output, args.jobs, args.gpus_per_run)
