"""Images a second from file to boxes, against YOLO11s at 640 through its own `predict`.

Ultralytics is AGPL and no dependency of this project: install it yourself to run this.

    python benchmarks/detector_speed.py IMAGE_FOLDER [--model FILE] [--precision fp32] [--yolo WEIGHTS]
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from ultralytics import YOLO

from wdc_sparsercnn import Detector
from wdc_sparsercnn.imagery.images import find_images

TURN = 20  # images. Turns of one would time each model with its weights out of the cache, as no user runs it.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--yolo", default="yolo11s.yaml", help="by default untrained, which leaves its NMS no work")
    args = parser.parse_args()

    files, threads = find_images(args.folder), torch.get_num_threads()
    detector, yolo = Detector.load(args.model, precision=args.precision), YOLO(args.yolo)
    contestants: list[Callable] = [lambda file: yolo.predict(str(file), imgsz=640, verbose=False), detector]
    for contestant in contestants:
        contestant(files[0])
    torch.set_num_threads(threads)  # Ultralytics sets its own on first use
    seconds = np.zeros(len(contestants))
    for first in range(0, len(files), TURN):
        for index, contestant in enumerate(contestants):
            began = time.perf_counter()
            for file in files[first : first + TURN]:
                contestant(file)
            seconds[index] += time.perf_counter() - began
    theirs, ours = len(files) / seconds
    print(f"{len(files)} images, {torch.get_num_threads()} threads, {detector.predictor.dtype}")
    print(f"YOLO11s {theirs:.1f} images a second, ours {ours:.1f}: {ours / theirs:.2f}x")


if __name__ == "__main__":
    main()
