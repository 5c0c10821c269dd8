"""`wdc-sparsercnn eval`: score any detector's COCO results."""

import argparse
import json
import math
from pathlib import Path

from wdc_sparsercnn.data.formats.coco import read_coco
from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.evaluation import evaluate, format_metrics
from wdc_sparsercnn.evaluation.bootstrap import bootstrap_intervals
from wdc_sparsercnn.evaluation.results import read_results
from wdc_sparsercnn.outputs.publishing import output_files

_PLOT_ENDINGS = (".png", ".svg", ".pdf")
_MIN_RESAMPLES, _MAX_RESAMPLES = 100, 100_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--gt", type=Path, required=True, metavar="FILE", help="COCO annotation file")
    parser.add_argument("--results", type=Path, required=True, metavar="FILE", help="COCO results file")
    parser.add_argument(
        "--score-threshold",
        type=float,
        metavar="SCORE",
        help="add precision, recall and F1 of the detections that score at least this",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the metrics here")
    parser.add_argument(
        "--plot",
        type=Path,
        metavar="FILE",
        help=f"draw precision against recall ({', '.join(_PLOT_ENDINGS)})",
    )
    parser.add_argument(
        "--bootstrap",
        type=int,
        nargs="?",
        const=1000,
        metavar="N",
        help="add 95%% intervals from N resamples of the images (%(const)s if N is left out)",
    )
    parser.add_argument("--seed", type=int, default=0, help="of the resamples (default: %(default)s)")


def run(args: argparse.Namespace) -> int:
    _check_options(args)
    with output_files("eval", [args.json, args.plot], inputs=[args.gt, args.results]) as staged:
        truth, results = read_coco(args.gt), read_results(args.results)
        evaluation = evaluate(truth, results, str(args.results), score_threshold=args.score_threshold)
        metrics = evaluation.metrics
        if args.bootstrap:
            metrics = metrics | bootstrap_intervals(evaluation.matching, args.bootstrap, args.seed)
        print(format_metrics(metrics))
        if args.json:
            staged[0].write_text(json.dumps(metrics, indent=2) + "\n")
        if args.plot:
            from wdc_sparsercnn.evaluation.plot import save_plot  # matplotlib is slow to import

            save_plot(evaluation, staged[-1])
    return 0


def _check_options(args: argparse.Namespace) -> None:
    if args.bootstrap is not None and not _MIN_RESAMPLES <= args.bootstrap <= _MAX_RESAMPLES:
        raise InputError(f"--bootstrap takes {_MIN_RESAMPLES} to {_MAX_RESAMPLES} resamples, not {args.bootstrap}")
    if not math.isfinite(args.score_threshold or 0):
        raise InputError(f"--score-threshold must be a finite number, not {args.score_threshold}")
    if args.seed < 0:
        raise InputError(f"--seed must be 0 or more, not {args.seed}")
    if args.plot and args.plot.suffix.lower() not in _PLOT_ENDINGS:
        raise InputError(f"--plot {args.plot}: the name must end in one of {', '.join(_PLOT_ENDINGS)}")
