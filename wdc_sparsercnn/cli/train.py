"""`wdc-sparsercnn train`, which is also `tools/train_net.py`."""

import argparse
from functools import partial


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "example: wdc-sparsercnn train --config-file configs/ssdd/fast.yaml OUTPUT_DIR output/first"
    parser.add_argument("--config-file", required=True, metavar="FILE", help="a path, or a packaged config")
    parser.add_argument("--resume", action="store_true", help="continue from the last checkpoint in OUTPUT_DIR")
    parser.add_argument("--eval-only", action="store_true", help="evaluate MODEL.WEIGHTS and do not train")
    parser.add_argument("--num-gpus", type=int, default=1, help="for each machine; with no GPU, CPU processes")
    parser.add_argument("--num-machines", type=int, default=1)
    parser.add_argument("--machine-rank", type=int, default=0)
    parser.add_argument("--dist-url", default="auto", help="tcp://HOST:PORT of the first machine")
    parser.add_argument("opts", nargs="*", metavar="KEY VALUE", help="config overrides")


def run(args: argparse.Namespace) -> int:
    from wdc_sparsercnn.engine import load_config, processes, run  # here, so that --help needs no PyTorch

    cfg = load_config(args.config_file, args.opts)
    return processes.launch(
        partial(run.run, cfg, resume=args.resume, eval_only=args.eval_only),
        cuda=cfg.MODEL.DEVICE.startswith("cuda"),
        processes=args.num_gpus or 1,  # people write --num-gpus 0 for the CPU
        machines=args.num_machines,
        machine_rank=args.machine_rank,
        url=args.dist_url,
    )
