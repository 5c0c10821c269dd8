"""`wdc-sparsercnn detect`."""

import argparse
import re
from pathlib import Path

from wdc_sparsercnn.imagery.units import UNITS
from wdc_sparsercnn.weights import MODEL_HELP, model_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    # As Python 3.14 has it, so that an --aoi may start with a western longitude.
    parser._negative_number_matcher = re.compile(r"-\.?\d")
    parser.epilog = "example: wdc-sparsercnn detect harbour.png chips/ S1A_IW_GRDH_….zip --output found"
    parser.add_argument("inputs", nargs="+", type=Path, metavar="INPUT", help="images, Sentinel-1 products and folders")
    parser.add_argument("--output", type=Path, required=True, metavar="DIR")
    parser.add_argument("--model", type=Path, metavar="FILE", help=MODEL_HELP)
    parser.add_argument("--score-threshold", type=float, metavar="X", help="0 to 1; default: the model's own")
    parser.add_argument("--scale", type=float, metavar="X", help="magnify images by X; default: by the pixel size")
    parser.add_argument("--device", help="such as cpu or cuda:1; default: a GPU if there is one")
    parser.add_argument("--precision", default="auto", choices=("auto", "fp32", "bf16", "fp16"))
    parser.add_argument("--no-pictures", action="store_true", help="draw nothing, in pictures/ or in the report")
    parser.add_argument("--overwrite", action="store_true", help="replace our earlier results in DIR")
    parser.add_argument(
        "--ais", type=Path, action="append", default=[], metavar="FILE", help="tell the dark vessels; may be repeated"
    )
    parser.add_argument(
        "--format", action="append", default=[], choices=("coco", "dota", "yolo-obb"), help="also write these results"
    )
    parser.add_argument("--coco-ids", type=Path, metavar="FILE", help="COCO results take its ids and label offset")
    scenes = parser.add_argument_group("scenes")
    scenes.add_argument("--units", type=str.lower, choices=UNITS, help="where a file does not say; grey: as it is")
    scenes.add_argument(
        "--band", "--polarisation", metavar="NAME", help="a number from 1, or such as VH; default: all polarisations"
    )
    scenes.add_argument("--time", metavar="UTC", help="such as 2022-10-02T20:51:26Z, for files that do not say")
    scenes.add_argument("--pixel-size", type=float, metavar="M", help="in metres, for files that do not say")
    scenes.add_argument(
        "--aoi", metavar="AREA", help="search only WEST,SOUTH,EAST,NORTH in degrees, or the polygons of a file"
    )
    scenes.add_argument(
        "--land", default="shoreline", metavar="FILE", help="land polygons, 'none', or the default: 'shoreline'"
    )
    scenes.add_argument("--land-margin", type=float, metavar="M", help="keep all up to M metres inland, none beyond")
    scenes.add_argument("--structures", metavar="FILE", help="flag detections at these points, lines or polygons")
    scenes.add_argument("--tile-size", type=int, metavar="N", help="in pixels; default: 1024")
    scenes.add_argument("--overlap", type=int, metavar="N", help="of tiles, in pixels; default: 128")
    scenes.add_argument(
        "--screen",
        action=argparse.BooleanOptionalAction,
        help="skip sea with nothing bright in it; default: in tiled scenes, with the shipped models",
    )


def run(args: argparse.Namespace) -> int:
    from wdc_sparsercnn.inference.detector import Detector  # here, so that --help needs no PyTorch
    from wdc_sparsercnn.inference.folder import detect_files
    from wdc_sparsercnn.inference.options import SceneOptions
    from wdc_sparsercnn.inference.team import join_team, own_gpu
    from wdc_sparsercnn.inference.workload import is_brief
    from wdc_sparsercnn.ops.backends import forgo_kernels
    from wdc_sparsercnn.outputs.writers import ais_summary
    from wdc_sparsercnn.runtime import keep_freed_memory

    options = SceneOptions(
        units=args.units,
        band=args.band,
        time=args.time,
        pixel_size=args.pixel_size,
        aoi=args.aoi,
        land=None if args.land.lower() == "none" else args.land,
        land_margin=args.land_margin,
        structures=args.structures,
        tile_size=args.tile_size,
        overlap=args.overlap,
        screen=args.screen,
    )
    keep_freed_memory()
    if args.is_whole_process and is_brief(args.inputs, model_path(args.model), args.scale):
        forgo_kernels()
    detector = Detector.load(args.model, args.device or own_gpu(), precision=args.precision, scale=args.scale)
    with join_team() as team:
        results = detect_files(
            detector,
            args.inputs,
            args.output,
            score_threshold=args.score_threshold,
            options=options,
            pictures=not args.no_pictures,
            overwrite=args.overwrite,
            team=team,
            ais=args.ais,
            formats=args.format,
            coco_ids=args.coco_ids,
        )
    if results is None:  # the first process speaks for all
        return 0
    flags = [bool(row.get("flag")) for image in results["images"] for row in image["detections"]]
    found, flagged = flags.count(False), f", and {sum(flags)} flagged as not ships" if any(flags) else ""
    failed = f", {len(results['errors'])} failed" if results["errors"] else ""
    dark = [row.get("dark") for image in results["images"] for row in image["detections"] if "flag" not in row]
    ais = ais_summary(dark, sum(len(image["undetected"]) for image in results["images"])) if args.ais else ""
    print(f"{found} detections in {len(results['images'])} images{ais}{flagged}{failed}: {args.output}")
    return 1 if results["errors"] else 0
