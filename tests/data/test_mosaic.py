from functools import partial
from pathlib import Path

import numpy as np
import pytest

from wdc_sparsercnn.data.augment.clutter import Clutter
from wdc_sparsercnn.data.augment.jitter import jitter_radiometry
from wdc_sparsercnn.data.augment.mosaic import Mosaic
from wdc_sparsercnn.data.records import ImageRecord
from wdc_sparsercnn.imagery.resample import resize_short_side, with_channels


def painted(rng, count=8):
    """Black images of many sizes, each with at most one white rectangle as its ship."""
    images = {}
    for index in range(count):
        width, height = rng.integers(30, 300, 2).tolist()
        size = rng.integers(8, 28, 2)
        corner = rng.integers(0, np.array([width, height]) - size + 1)
        boxes = np.array([[*corner, *(corner + size)]] if index else [], float).reshape(-1, 4)
        image = np.zeros((height, width, 1), np.uint8)
        for x1, y1, x2, y2 in boxes.astype(int):
            image[y1:y2, x1:x2] = 255
        zeros = np.zeros(len(boxes), int)
        images[ImageRecord(Path(f"{index}.png"), index, width, height, boxes, zeros, zeros, zeros > 0)] = image
    return images


@pytest.mark.parametrize("seed", range(6))
def test_boxes_follow_their_pixels(seed):
    rng = np.random.default_rng(seed)
    images = painted(rng)
    mosaic = Mosaic(
        list(images),
        images.get,
        scales=(0.6, 1.6),
        background=0.3,
        crowds=seed % 2,
        jitter=partial(jitter_radiometry, strength=0),
    )
    boxed = white = 0
    for size in rng.integers(64, 300, 15).tolist():
        sample = mosaic(size, rng)
        assert sample.image.shape == (size, size, 1)
        assert ((sample.boxes > -1e-6) & (sample.boxes < size + 1e-6)).all()
        for x1, y1, x2, y2 in sample.boxes.round().astype(int):
            assert np.median(sample.image[y1:y2, x1:x2]) > 200
        boxed += (sample.boxes[:, 2:] - sample.boxes[:, :2]).prod(1).sum()
        white += sample.image.sum() / 255
    assert boxed == pytest.approx(white, rel=0.04)


def test_small_images_keep_the_scale_that_was_asked_for():
    zeros, image = np.zeros(1, int), np.zeros((80, 80, 1), np.uint8)
    record = ImageRecord(Path("a.png"), 0, 80, 80, np.array([[30.0, 30, 50, 50]]), zeros, zeros, zeros > 0)
    jitter, rng = partial(jitter_radiometry, strength=0), np.random.default_rng(0)
    mosaic = Mosaic([record], lambda _: image, scales=(0.75, 0.75), background=0, crowds=0, jitter=jitter)
    boxes = np.concatenate([mosaic(256, rng).boxes for _ in range(5)])
    sides = boxes[:, 2:] - boxes[:, :2]
    assert np.median(sides) == pytest.approx(15, rel=0.05) and sides.max() < 15 * 1.1


def test_clutter_is_the_unlabelled_islet_and_not_the_ship_or_the_speckle():
    rng = np.random.default_rng(0)
    image = rng.rayleigh(20, (200, 300, 1)).astype(np.uint8)
    image[40:56, 40:56] = image[120:136, 200:216] = 250
    clutter = Clutter.of(image, np.array([[40.0, 40, 56, 56]]))
    assert all(np.abs(clutter.draw(rng) - (208, 128)).max() < 10 for _ in range(50))


def test_jitter_stays_on_the_scale_and_keeps_black():
    image, rng = np.arange(256, dtype=np.uint8).reshape(16, 16, 1), np.random.default_rng(0)
    results = np.stack([jitter_radiometry(image, rng, 1.0) for _ in range(40)])
    assert results.max() == 255
    assert not results[:, 0, 0].any()
    assert results[:, 4, 0].std() > 10


@pytest.mark.parametrize(
    ("shape", "expected"), [((300, 500), (800, 1333)), ((100, 900), (148, 1333)), ((9, 9), (800, 800))]
)
def test_short_side_rule(shape, expected):
    assert resize_short_side(np.zeros((*shape, 3), np.float32), 800, 1333).shape == (*expected, 3)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_grey_saved_as_colour_comes_back(dtype):
    grey = np.arange(256).reshape(16, 16).astype(dtype)
    np.testing.assert_allclose(with_channels(with_channels(grey, 3), 1)[..., 0], grey, atol=1e-4)
