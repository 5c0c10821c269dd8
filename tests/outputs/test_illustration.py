"""The report's pictures and chart."""

import base64
import io
from dataclasses import replace

import numpy as np
import pytest
import shapely
from PIL import Image
from rasterio.transform import from_origin

from tests.scene_files import amplitudes, write_product
from wdc_sparsercnn.geo.georeference import Georeference
from wdc_sparsercnn.imagery.opening import open_scene
from wdc_sparsercnn.outputs.chart import chart_of
from wdc_sparsercnn.outputs.illustration import illustrate
from wdc_sparsercnn.structures.ships import Ship


def decoded(text):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(text))))


def test_crops_are_at_full_resolution_until_their_share_runs_out(harbour):
    ships = [Ship(box=(500, 500, 500 + side, 510), score=1, label="ship") for side in (300, 20, 20, 20, 20)]
    result, scene = replace(harbour, ships=ships), open_scene(np.zeros((1000, 1000), np.uint8))
    assert [decoded(ship.crop).shape for ship in illustrate(result, scene, 1).ships] == [(480, 480), *[(80, 80)] * 4]
    assert decoded(illustrate(result, scene, 1, zoom=1 / 4).ships[1].crop).shape == (320, 320)
    few = illustrate(result, scene, 4 / 20_000)
    sizes = [decoded(ship.crop).size for ship in few.ships if ship.crop]
    assert sizes[1:] == [80 * 80] * 3
    assert sum(sizes) == pytest.approx(180e6 * 4 / 20_000, rel=0.01)
    assert decoded(few.overview).size <= 60e6 * 4 / 20_000


def test_a_crop_is_of_the_polarisation_that_shows_the_ship(harbour, tmp_path):
    bands = {"VV": amplitudes((200, 300)) / 10, "VH": amplitudes((200, 300), [(100, 100)]) / 10}
    ships = [Ship(box=(96, 85, 104, 115), score=1, label="ship", polarisation=name) for name in bands]
    with open_scene(write_product(tmp_path / "product.SAFE", bands)) as scene:
        crops = [decoded(ship.crop) for ship in illustrate(replace(harbour, ships=ships), scene, 1).ships]
    assert [bool(crop.max() > 220) for crop in crops] == [False, True]


def test_the_coast_crosses_the_antimeridian_without_a_seam_and_is_bounded():
    """Taveuni lies on both sides of it, from 16.68 to 17.02 degrees south."""
    georeference = Georeference.from_transform(from_origin(179.8, -16.6, 0.001, 0.001), "EPSG:4326", 450, 500)
    coast = chart_of(georeference, 450, 500, None, 20_000)["coast"]
    shore = shapely.MultiLineString(coast)
    somosomo, lavena, inland = (shapely.Point(x, y) for x, y in ((228, 168), (317, 272), (200, 260)))
    assert max(shore.distance(somosomo), shore.distance(lavena)) < 15 < shore.distance(inland)
    assert 0 < sum(map(len, chart_of(georeference, 450, 500, None, 100)["coast"])) <= 100 < sum(map(len, coast))
