"""Batches that run side by side give what they give one after another, and leave the process as it was."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from tests.scene_files import amplitudes
from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.inference.predictor import Predictor

SHIPS = [(256, 100, 40, 9, 80), (192, 300, 36, 8, 100), (420, 224, 40, 9, 10)]


def picture(height, width, ships=SHIPS):
    return np.uint8((25 * amplitudes((height, width), ships)).clip(0, 255))


@pytest.fixture(autouse=True)
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_a_kernels_first_call_in_a_worker_changes_no_threads_count():
    script = """
import torch
from concurrent.futures import ThreadPoolExecutor
from wdc_sparsercnn.inference.workers import workers
from wdc_sparsercnn.ops.cpu.launch import _pool
torch.set_num_threads(6)
with workers(2) as start:
    print(start(lambda: (torch.get_num_threads(), _pool(), torch.get_num_threads())[::2])())
print(torch.get_num_threads(), ThreadPoolExecutor(1).submit(torch.get_num_threads).result())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).splitlines() == ["(3, 3)", "6 6"]


def test_a_batch_that_the_device_cannot_hold_is_halved(detector, monkeypatch):
    images = [picture(100, 130, [(60, 50, 36, 8, angle)]) for angle in range(0, 150, 30)]
    expected, predict, sizes = detector(images), Predictor.predict, []

    def in_little_memory(self, batch, *others):
        if len(batch) > 2:
            raise torch.OutOfMemoryError
        sizes.append(len(batch))
        return predict(self, batch, *others)

    monkeypatch.setattr(Predictor, "predict", in_little_memory)
    for found, wanted in zip(detector(images), expected, strict=True):
        np.testing.assert_allclose(found.boxes, wanted.boxes, atol=0.01)
    assert sorted(sizes) == [1, 2, 2] and all(map(len, expected))


@pytest.mark.parametrize(
    ("images", "options"),
    [
        ([picture(400, 480)], {"tile_size": 256, "overlap": 0}),
        ([picture(side, 130, [(60, side / 2, 36, 8, side)]) for side in (100, 150, 200, 250)], {}),
    ],
)
def test_workers_of_one_thread_find_the_same_ships(detector, monkeypatch, images, options):
    counts, predict, running = set(), Predictor.predict, threading.active_count()
    monkeypatch.setattr(Predictor, "predict", lambda *given: counts.add(torch.get_num_threads()) or predict(*given))
    shared = detector(images, **options)
    assert 1 in counts and threading.active_count() == running
    with ThreadPoolExecutor(1) as later:
        assert torch.get_num_threads() == later.submit(torch.get_num_threads).result() == 2
    torch.set_num_threads(1)
    for found, expected in zip(shared, detector(images, **options), strict=True):
        assert len(expected)
        np.testing.assert_allclose(found.outlines, expected.outlines, atol=0.01)


@pytest.mark.parametrize("fault", [KeyboardInterrupt, InputError])
def test_a_workers_fault_stops_the_search_soon(detector, monkeypatch, fault):
    def fail(*given):
        calls.append(1)
        raise fault

    calls, running = [], threading.active_count()
    monkeypatch.setattr(Predictor, "predict", fail)
    with pytest.raises(fault):
        detector(np.full((3000, 300), 25, np.uint8), tile_size=256, screen=False)
    assert len(calls) <= 2 and threading.active_count() == running
