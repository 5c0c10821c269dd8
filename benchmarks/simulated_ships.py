"""A model and a CFAR on simulated Sentinel-1 sea: recall by length and contrast, false alarms, and the screen's losses.

python benchmarks/simulated_ships.py [--model FILE] [--seed 2] [--score-threshold 0.4]

The seed 1 serves to choose settings, and the default to report.
"""

import argparse
import itertools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from cfar import cfar

from wdc_sparsercnn import Detector
from wdc_sparsercnn.data.simulator import SENTINEL_1, Vessel, Weather, simulate

Finder = Callable[[np.ndarray], np.ndarray]  # from intensity (H, W) to boxes (n, 4)

LENGTHS_M, CONTRASTS_DB = (15, 30, 60, 120, 300), (9, 12, 15, 20, 30)
SIDE, SPACING = 640, 128
BREEZE = Weather(wind_db=0.5)
ROUGH_SEAS = {
    "breeze": BREEZE,
    "swell and fronts": Weather(wind_db=1.5, swell=0.5, front_db=8),
    "breaking waves": Weather(wind_db=1, spikes_db=2.5),
    "interference": Weather(wind_db=0.5, interference_db=12),
    "noise removed": Weather(wind_db=0.5, noise_removed=0.7),
}


def finders(detector: Detector, threshold: float | None = None) -> dict[str, Finder]:
    """The model under its defaults, and the baseline."""
    return {"model": lambda intensity: detector(intensity, threshold, units="intensity").boxes, "CFAR": cfar}


def near(boxes: np.ndarray, points: np.ndarray, slack: float = 3) -> np.ndarray:
    """(points, boxes): whether each of `points` (m, 2) lies in each box, give or take `slack` pixels."""
    return ((boxes[:, :2] - slack <= points[:, None]) & (points[:, None] <= boxes[:, 2:] + slack)).all(-1)


def report_recall(detector: Detector, threshold: float | None, seed: int, repeats: int) -> None:
    contestants = finders(detector, threshold)
    contestants["unscreened"] = lambda x: detector(x, threshold, units="intensity", screen=False, tile_size=SIDE).boxes
    contestants["screened"] = lambda x: detector(x, threshold, units="intensity", screen=True, tile_size=SIDE).boxes
    kinds, rng = list(itertools.product(LENGTHS_M, CONTRASTS_DB)), np.random.default_rng(seed)
    grid = np.array(list(itertools.product(range(SPACING // 2, SIDE, SPACING), repeat=2)))
    hits = {name: np.zeros(len(kinds)) for name in contestants}
    for repeat in range(repeats):
        points = rng.permutation(grid) + rng.uniform(-20, 20, grid.shape)
        vessels = [
            Vessel(centre=complex(*point), length=metres / 10, beam=metres / 55, heading=heading, contrast_db=decibels)
            for point, (metres, decibels), heading in zip(points, kinds, rng.uniform(0, 7, len(kinds)), strict=True)
        ]
        scene = simulate(SIDE, [seed, 100, repeat], sensor=SENTINEL_1, weather=BREEZE, vessels=vessels)
        for name, find in contestants.items():
            boxes = find(scene.intensity)
            middles = (boxes[:, :2] + boxes[:, 2:]) / 2
            hits[name] += near(np.array([ship.box for ship in scene.ships]), middles).any(0)
    print(f"Percent found of {repeats} ships, by the model (and by CFAR)\n")
    print("| length |", " | ".join(f"{x} dB" for x in CONTRASTS_DB), "|\n" + "|---" * (1 + len(CONTRASTS_DB)) + "|")
    shares = np.stack([hits["model"], hits["CFAR"]], 1).reshape(len(LENGTHS_M), -1, 2) * 100 / repeats
    for metres, row in zip(LENGTHS_M, shares, strict=True):
        print(f"| {metres} m |", " | ".join(f"{ours:.0f} ({theirs:.0f})" for ours, theirs in row), "|")
    print(f"\nFound with the screen: {hits['screened'].sum():.0f}. Without it: {hits['unscreened'].sum():.0f}.\n")


def report_false_alarms(contestants: dict[str, Finder], seed: int, repeats: int) -> None:
    print(f"False alarms in {repeats * SIDE**2 / 1e6:.1f} megapixels of each sea\n")
    print("| sea |", " | ".join(contestants), "|\n" + "|---" * (1 + len(contestants)) + "|")
    for kind, (name, weather) in enumerate(ROUGH_SEAS.items()):
        counts = np.zeros(len(contestants), int)
        for repeat in range(repeats):
            sensor = replace(SENTINEL_1, looks=4 + repeat % 2)
            scene = simulate(SIDE, [seed, 200 + kind, repeat], sensor=sensor, weather=weather, vessels=[])
            counts += [len(find(scene.intensity)) for find in contestants.values()]
        print(f"| {name} |", " | ".join(map(str, counts)), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--score-threshold", type=float)
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=20)
    args = parser.parse_args()
    detector = Detector.load(args.model, precision="fp32")
    report_recall(detector, args.score_threshold, args.seed, args.repeats)
    report_false_alarms(finders(detector, args.score_threshold), args.seed, args.repeats // 2)


if __name__ == "__main__":
    main()
