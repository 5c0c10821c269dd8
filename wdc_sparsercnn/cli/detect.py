"""`wdc-sparsercnn detect`."""

import argparse
from pathlib import Path

from wdc_sparsercnn.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "example: wdc-sparsercnn detect harbour.png chips/ --output found"
    parser.add_argument("inputs", nargs="+", type=Path, metavar="INPUT", help="image files and folders")
    parser.add_argument("--output", type=Path, required=True, metavar="DIR")
    parser.add_argument("--model", type=Path, metavar="FILE", help="default: the shipped model")
    parser.add_argument("--score-threshold", type=float, metavar="X", help="0 to 1; default: the model's own")
    parser.add_argument("--scale", type=float, metavar="X", help="magnify images by X; default: the model's own")
    parser.add_argument("--device", help="such as cpu or cuda:1; default: a GPU if there is one")
    parser.add_argument("--precision", default="auto", choices=("auto", "fp32", "bf16", "fp16"))
    parser.add_argument("--no-pictures", action="store_true", help="write only detections.json")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results in DIR")


def run(args: argparse.Namespace) -> int:
    from wdc_sparsercnn.inference.detector import (
        Detector,
        check_threshold,
    )  # here, so that --help needs no PyTorch
    from wdc_sparsercnn.inference.folder import PICTURES_NAME, RESULTS_NAME, detect_files

    if args.score_threshold is not None:
        check_threshold(args.score_threshold)
    for name in (RESULTS_NAME, PICTURES_NAME):
        if (args.output / name).exists() and not args.overwrite:
            raise InputError(f"{args.output / name} exists. Choose another --output, or add --overwrite.")
    detector = Detector.load(args.model, args.device, precision=args.precision, scale=args.scale)
    results = detect_files(
        detector,
        args.inputs,
        args.output,
        score_threshold=args.score_threshold,
        pictures=not args.no_pictures,
    )
    found = sum(len(image["detections"]) for image in results["images"])
    failed = f", {len(results['errors'])} failed" if results["errors"] else ""
    print(f"{found} detections in {len(results['images'])} images{failed}: {args.output / RESULTS_NAME}")
    return 1 if results["errors"] else 0
