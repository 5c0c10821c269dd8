"""Time from file to boxes in fp32, against YOLO11s at 640 in OpenVINO, through Ultralytics' own `predict`.

Ultralytics is AGPL and no dependency of this project: install it and OpenVINO yourself to run this.

    python benchmarks/detector_speed.py IMAGE_FOLDER [--model FILE] [--yolo WEIGHTS]
"""

import argparse
import contextlib
import tempfile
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
    parser.add_argument("--yolo", default="yolo11s.yaml", help="by default untrained, which leaves its NMS no work")
    args = parser.parse_args()

    files, threads = find_images(args.folder), torch.get_num_threads()
    detector, peer = Detector.load(args.model, "cpu", precision="fp32"), YOLO(args.yolo)
    with tempfile.TemporaryDirectory() as folder:
        with contextlib.chdir(folder):
            # A free size lets it run on 640 x 448, say, where a fixed one would pad every image to a square.
            exported = Path(peer.export(format="openvino", imgsz=640, dynamic=True, verbose=False)).resolve()
        yolo = YOLO(exported, task="detect")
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
    theirs, ours = 1000 * seconds / len(files)
    print(f"{len(files)} images, {threads} threads, {torch.backends.cpu.get_cpu_capability()}")
    print(f"YOLO11s in OpenVINO {theirs:.0f} ms an image, ours {ours:.0f}: {theirs / ours:.2f}x")


if __name__ == "__main__":
    main()
