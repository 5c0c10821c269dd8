"""Running a model over a scene, tile by tile."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.geo.land import SceneLand
from wdc_sparsercnn.imagery.scene import Scene
from wdc_sparsercnn.inference.journal import Journal
from wdc_sparsercnn.inference.model_file import SHIPPED_MODEL
from wdc_sparsercnn.inference.options import OVERLAP, SMALLEST_TILE, TILE_SIZE, SceneOptions
from wdc_sparsercnn.inference.predictor import Predictor
from wdc_sparsercnn.inference.screen import is_gap, sea_grey, worth_searching
from wdc_sparsercnn.inference.seams import PIECE_SCORE, View, nothing, stitch
from wdc_sparsercnn.modeling.sparse_rcnn import LIKELY_SCORE
from wdc_sparsercnn.structures.detections import Detections
from wdc_sparsercnn.structures.windows import Window, split, tile_rows

_CPU_BATCH_PIXELS, _GPU_BATCH_PIXELS = 768 * 768, 3072 * 3072  # after resizing
_SCREENED_SCALE = 0.75  # the shipped model's, at which the screen is known to pass all that it finds
_OUTCOMES = {
    "searched": "searched",
    "land": "skipped as land",
    "blank": "skipped for having no data",
    "calm": "skipped as empty sea",
    "split": "split, being crowded",
    "full": "too crowded even so, and may hold more ships than were found",
}


@dataclass(frozen=True)
class Tiling:
    size: int
    overlap: int
    screen: bool

    @classmethod
    def choose(cls, detector: Predictor, options: SceneOptions, threshold: float) -> "Tiling":
        spec, largest = detector.spec, math.isqrt(detector.most_pixels)
        # A model that resizes to a fixed side then sees the scene at its own scale.
        size = options.tile_size or spec.min_size or min(TILE_SIZE, largest)
        overlap = min(OVERLAP, size // 4) if options.overlap is None else options.overlap
        if size > largest:
            raise InputError(f"the tile size is at most {largest} pixels at this scale, not {size}")
        if not 0 <= overlap <= size // 2:
            raise InputError(f"the overlap is from 0 to {size // 2} pixels, half of a tile, not {overlap}")
        is_safe = detector.source == SHIPPED_MODEL and spec.scale == _SCREENED_SCALE and threshold >= LIKELY_SCORE
        return cls(size, overlap, is_safe if options.screen is None else options.screen)


class _Job(NamedTuple):
    window: Window  # all that the result answers for
    part: Window  # of that, what the model sees
    pixels: np.ndarray  # of the window
    resized: np.ndarray  # of the part


@dataclass
class _Work:
    """Some windows: those that wait for the model, those that are done, and what became of them."""

    jobs: list[_Job] = field(default_factory=list)
    views: list[View] = field(default_factory=list)
    outcomes: Counter[str] = field(default_factory=Counter)

    def to_json(self) -> dict[str, Any]:
        views = [[view.window, *(column.tolist() for column in vars(view.found).values())] for view in self.views]
        return {"views": views, "outcomes": self.outcomes}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "_Work":
        views = []
        for window, boxes, scores, labels in saved["views"]:
            columns = np.array(boxes, np.float32).reshape(-1, 4), np.array(scores, np.float32), np.array(labels, int)
            views.append(View(Window(*window), Detections(*columns)))
        return cls([], views, Counter(saved["outcomes"]))


@dataclass(frozen=True)
class Search:
    detector: Predictor
    scene: Scene
    tiling: Tiling
    threshold: float
    land: SceneLand | None = None

    def run(self, journal: Journal, progress: bool = False) -> tuple[Detections, str]:
        """The ships, and a sentence on what became of the tiles."""
        area, size = Window(0, 0, self.scene.width, self.scene.height), self.tiling.size
        rows, total = tile_rows(area, size, size, self.tiling.overlap), _Work()
        tiles = len(rows) * len(rows[0])
        with tqdm(total=tiles, unit="tile", leave=False, disable=not progress or len(rows) == 1) as bar:
            for work in self._rows(rows, journal):
                total.views += work.views
                total.outcomes += work.outcomes
                bar.update(len(rows[0]))
        found = stitch(total.views, area, lambda window: self._finish(self._read([window])).views)
        counts = ", ".join(f"{total.outcomes[key]:,} {text}" for key, text in _OUTCOMES.items() if total.outcomes[key])
        return found.above(self.threshold), f"Tiles of {size} pixels that overlap by {self.tiling.overlap}: {counts}."

    @cached_property
    def _sea(self) -> float:
        return sea_grey(self.scene.overview)

    def _rows(self, rows: list[list[Window]], journal: Journal) -> Iterator[_Work]:
        """A thread reads each row while the model runs on the one before."""

        def load(index: int) -> tuple[_Work, bool]:
            saved = journal.read(f"row_{index}")
            return (self._read(rows[index]), True) if saved is None else (_Work.from_json(saved), False)

        with ThreadPoolExecutor(1) as reader:
            pending = reader.submit(load, 0)
            for index in range(len(rows)):
                work, is_new = pending.result()
                if index + 1 < len(rows):
                    pending = reader.submit(load, index + 1)
                if is_new:
                    journal.write(f"row_{index}", self._finish(work).to_json())
                yield work

    def _read(self, windows: Sequence[Window]) -> _Work:
        work = _Work()
        for window in windows:
            if self.land and self.land.covers(*window):
                work.views.append(View(window, nothing()))
                work.outcomes["land"] += 1
            else:
                work.outcomes[self._plan(window, self.scene.read(*window), work)] += 1
        return work

    def _plan(self, window: Window, pixels: np.ndarray, work: _Work) -> str:
        """Add the window to `work`, and return its outcome."""
        part = window if (has_data := pixels.any()) else None
        if has_data and self.tiling.screen:
            part = worth_searching(pixels, window, self._sea)
        if part is None:
            work.views.append(View(window, nothing()))
            return "calm" if has_data else "blank"
        if self.detector.spec.min_size:  # such a model would magnify a smaller part
            part = window
        work.jobs.append(_Job(window, part, pixels, self.detector.resized(pixels[part.within(window)])))
        return "searched"

    def _finish(self, work: _Work) -> _Work:
        while jobs := work.jobs:
            work.jobs = []
            for job, guesses in self._guesses(jobs):
                is_full = 2 * np.count_nonzero(guesses.scores >= LIKELY_SCORE) > len(guesses)
                if is_full and max(job.window.width, job.window.height) > SMALLEST_TILE:
                    work.outcomes["split"] += 1
                    for quarter in split(job.window, self.tiling.overlap):
                        self._plan(quarter, job.pixels[quarter.within(job.window)], work)
                else:
                    work.outcomes["full"] += int(is_full)
                    work.views.append(View(job.window, self._placed(guesses, job)))
        return work

    def _guesses(self, jobs: Sequence[_Job]) -> Iterator[tuple[_Job, Detections]]:
        """Only parts of one shape share a batch, so that none is padded to fit another."""
        by_shape = defaultdict(list)
        for job in jobs:
            by_shape[job.part.width, job.part.height].append(job)
        budget = _CPU_BATCH_PIXELS if self.detector.device.type == "cpu" else _GPU_BATCH_PIXELS
        source = str(self.scene.path or self.scene.name)
        for (width, height), alike in by_shape.items():
            count = max(1, budget // math.prod(alike[0].resized.shape[:2]))
            for first in range(0, len(alike), count):
                batch = alike[first : first + count]
                found = self.detector.predict([job.resized for job in batch], width, height, source)
                yield from zip(batch, found, strict=True)

    def _placed(self, guesses: Detections, job: _Job) -> Detections:
        """Those worth keeping, in the scene's pixels."""
        found, pixels = guesses.above(min(self.threshold, PIECE_SCORE)), job.pixels[job.part.within(job.window)]
        found = found.take(np.array([not is_gap(pixels, box, self._sea) for box in found.boxes], bool))
        return replace(found, boxes=found.boxes + np.array(job.part[:2] * 2, np.float32)).above(0)
