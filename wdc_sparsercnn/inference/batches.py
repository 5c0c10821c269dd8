"""Keeping the model busy: inputs are opened ahead of it, and windows of one size pass through it together."""

import math
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch

from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.imagery.opening import Source
from wdc_sparsercnn.imagery.scene import Scene
from wdc_sparsercnn.inference.predictor import Predictor
from wdc_sparsercnn.inference.workers import worker_count, workers
from wdc_sparsercnn.modeling.sparse_rcnn import PAD_MULTIPLE
from wdc_sparsercnn.structures.detections import Detections
from wdc_sparsercnn.structures.windows import Window

_CPU_BATCH_PIXELS, _GPU_BATCH_PIXELS = 768 * 768, 3072 * 3072  # after resizing
# So that chips of several sizes still find others like them, and that a CPU's workers all have enough to do.
_CPU_BATCHES_AHEAD, _GPU_BATCHES_AHEAD = 8, 2
_MOST_OPEN_INPUTS = 64  # twice as many may be open, and some systems allow 256 files
_Item = TypeVar("_Item")


@dataclass(eq=False)
class Job:
    """One pass of the model over one window."""

    window: Window  # all that the result answers for
    part: Window  # of that, what the model sees
    pixels: np.ndarray  # of the window
    resized: np.ndarray  # of the part
    proposals: Detections | None = None  # in the part's pixels, once the model has run


def ahead(items: Iterator[_Item]) -> Generator[_Item, None, None]:
    """`items`, none of which is None. A thread makes each while the caller works on the one before."""
    with ThreadPoolExecutor(1) as reader:
        pending = reader.submit(next, items, None)
        while (item := pending.result()) is not None:
            pending = reader.submit(next, items, None)
            yield item


def open_in_groups(
    predictor: Predictor, open_one: Callable[[Source], Scene], sources: Sequence[Source]
) -> Generator[list[Scene | InputError], None, None]:
    """Each of `sources`, opened or with its fault, in groups that fill a few batches. A large scene ends a group.

    A group is closed when the next is asked for. Close the iterator if it is not run to its end.
    """
    opened: set[Scene] = set()
    batches = _CPU_BATCHES_AHEAD if predictor.device.type == "cpu" else _GPU_BATCHES_AHEAD

    def groups() -> Generator[list[Scene | InputError], None, None]:
        group: list[Scene | InputError] = []
        pixels = 0
        for count, source in enumerate(sources, 1):
            try:
                opened.add(scene := open_one(source))
                pixels += scene.width * scene.height
                _ = scene.picture  # a chip is levelled in this thread too
                group.append(scene)
            except InputError as error:
                group.append(error)
            is_full = pixels >= batches * _batch_pixels(predictor) or len(group) == _MOST_OPEN_INPUTS
            if is_full or count == len(sources):
                yield group
                group, pixels = [], 0

    reading = ahead(groups()) if len(sources) > 1 else groups()
    try:
        for group in reading:
            yield group
            for scene in opened.intersection(group):
                opened.remove(scene)
                scene.close()
    finally:
        reading.close()
        for scene in opened:
            scene.close()


def predict_jobs(predictor: Predictor, jobs: Iterable[Job], source: str) -> Iterator[tuple[Job, Detections]]:
    """Each of one scene's `jobs` with its proposals, for which the model runs unless it has. Errors name `source`."""
    waiting = []
    for job in jobs:
        if job.proposals is None:
            waiting.append(job)
        else:
            yield job, job.proposals
    for batch in in_batches(predictor, waiting):
        yield from zip(batch, _predict(predictor, batch, source), strict=True)


def predict_together(predictor: Predictor, jobs: Iterable[Job]) -> None:
    """Give their proposals to those `jobs` of several inputs that get in a batch what they would alone."""

    def predict(batch: list[Job]) -> None:
        with suppress(InputError):  # each then runs alone, and the fault is put down to the right input
            found = _predict(predictor, batch, "a batch")
            # One crowded image raises the count of proposals for its whole batch.
            if len(batch) == 1 or max(map(len, found)) <= predictor.spec.num_proposals:
                for job, proposals in zip(batch, found, strict=True):
                    job.proposals = proposals

    # The largest go first, so that the workers end together.
    batches = sorted(in_batches(predictor, jobs), key=lambda batch: -sum(job.resized.size for job in batch))
    with workers(worker_count(predictor.device, len(batches))) as start:
        for wait in [start(predict, batch) for batch in batches]:
            wait()


def _batch_pixels(predictor: Predictor) -> int:
    return _CPU_BATCH_PIXELS if predictor.device.type == "cpu" else _GPU_BATCH_PIXELS


def in_batches(predictor: Predictor, jobs: Iterable[Job]) -> Iterator[list[Job]]:
    """Only jobs that the model pads to one shape share a batch, so that none is padded more than it would be alone."""
    by_shape = defaultdict(list)
    for job in jobs:
        by_shape[tuple(-(-side // PAD_MULTIPLE) * PAD_MULTIPLE for side in job.resized.shape[:2])].append(job)
    for shape, alike in by_shape.items():
        count = max(1, _batch_pixels(predictor) // math.prod(shape))
        yield from (alike[first : first + count] for first in range(0, len(alike), count))


def _predict(predictor: Predictor, batch: Sequence[Job], source: str) -> list[Detections]:
    """A batch that a small GPU cannot hold goes in halves."""
    try:
        return predictor.predict([x.resized for x in batch], [(x.part.width, x.part.height) for x in batch], source)
    except torch.OutOfMemoryError:
        if len(batch) == 1:
            raise
    half = len(batch) // 2  # outside the handler, whose traceback holds the memory
    return _predict(predictor, batch[:half], source) + _predict(predictor, batch[half:], source)
