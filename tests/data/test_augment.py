from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import shapely
from PIL import Image, ImageDraw
from shapely import affinity

from wdc_sparsercnn.data.augment.mosaic import Mosaic
from wdc_sparsercnn.data.augment.stretch import restretch
from wdc_sparsercnn.data.augment.turning import Turned
from wdc_sparsercnn.data.records import ImageRecord

HULL = affinity.rotate(shapely.box(70, 84, 130, 96), 30)


def ship_on_black():
    points = shapely.get_coordinates(HULL)[:-1]
    fine = Image.new("L", (1600, 1440))
    ImageDraw.Draw(fine).polygon((8 * points - 0.5).ravel().tolist(), 255)
    zero = np.zeros(1, int)
    record = ImageRecord(Path("a"), 1, 200, 180, np.array([HULL.bounds]), zero, zero, zero > 0, ((points,),))
    return record, np.asarray(fine.reduce(8))[..., None]


def mosaic_of(records, image, **settings):
    plain = {"scales": (0.9, 1.1), "background": 0, "crowds": 0, "jitter": lambda pixels, rng: pixels}
    return Mosaic(records, lambda record: image, **plain | settings)


@pytest.mark.parametrize("angle", np.random.default_rng(0).uniform(0, 7, 5))
def test_a_turned_box_is_shapelys_and_its_pixels_follow(angle):
    record, image = ship_on_black()
    turned = affinity.rotate(HULL, angle, origin=(0, 0), use_radians=True)
    (box,), (is_exact,) = (view := Turned(record, angle)).boxes()
    assert is_exact and box == pytest.approx(turned.bounds)
    weights = view.cut(image, box[:2] - 9, np.array([90, 90]))[..., 0].astype(float)
    centre = [np.average(np.arange(90) + 0.5, weights=weights.sum(axis)) for axis in (0, 1)]
    assert centre + box[:2] - 9 == pytest.approx(turned.centroid.coords[0], abs=0.1)


def test_an_outline_through_pixel_indices_keeps_its_box_and_a_loose_one_is_not_trusted():
    record, _ = ship_on_black()
    larger = replace(record, boxes=record.boxes + np.array([0, 0, 1, 1]))
    assert Turned(larger, 0).boxes()[0] == pytest.approx(larger.boxes)
    assert not Turned(replace(record, boxes=record.boxes + 6), 0).boxes()[1].any()


@pytest.mark.parametrize("has_outline", [True, False])
def test_canvases_turn_only_ships_with_outlines_and_keep_boxes_tight(has_outline):
    record, image = ship_on_black()
    mosaic, shapes = mosaic_of([record if has_outline else replace(record, outlines=())], image, turned=1), []
    for seed in range(25):
        sample = mosaic(78, np.random.default_rng(seed))  # too small for a second tile
        if len(sample.boxes) == 1:
            rows, columns = np.nonzero(sample.image[..., 0] > 60)
            bright = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
            assert sample.boxes[0] == pytest.approx(bright, abs=1.5)
            sides = sample.boxes[0, 2:] - sample.boxes[0, :2]
            shapes.append(sides.max() / sides.min())
    assert len(shapes) > 10 and (max(shapes) > 2.5) == has_outline


def test_each_source_gets_its_share_however_few_its_images():
    record, image = ship_on_black()
    records = [replace(record, path=Path("few"), source=1), *(replace(record) for _ in range(20))]
    mosaic, rng = mosaic_of(records, image, shares=(1, 3), background=0.3), np.random.default_rng(0)
    sources = [path.name for _ in range(60) for path in mosaic(256, rng).sources]
    assert sources.count("few") / len(sources) == pytest.approx(0.75, abs=0.06)


def test_stretches_keep_the_order_and_range_from_dark_sea_to_bright():
    rng = np.random.default_rng(0)
    image = rng.rayleigh(16, (40, 40, 1)).astype(np.uint8)
    image[:, :20], image[5, 30] = 0, 255  # the fill must not pass for the sea
    order, seas = image.ravel().argsort(), []
    for _ in range(200):
        levels = restretch(image, rng)
        assert (np.diff(levels.ravel()[order]) >= 0).all() and not levels[:, :20].any() and 179 < levels.max() <= 255
        seas.append(np.median(levels[:, 20:]))
    assert min(seas) < 12 and 140 < max(seas) < 215
