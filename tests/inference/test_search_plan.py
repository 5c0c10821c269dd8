"""Polarisations, scales, the area of interest, warnings and batches."""

import json
import threading
import warnings
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pyogrio.raw
import pytest
import rasterio
import shapely
from PIL import Image
from pyproj import Transformer
from rasterio.transform import Affine, from_origin

from tests.inference.test_detector import sea
from tests.inference.test_search import FIRST_SHIP, SEA, Oracle, assert_each_found_once
from tests.scene_files import OPEN_SEA, PRODUCT, amplitudes, position_at, write_product, write_tiff
from wdc_sparsercnn import Detections, Detector
from wdc_sparsercnn.cli import main
from wdc_sparsercnn.data.simulator import Sensor, Vessel, Weather, simulate
from wdc_sparsercnn.errors import InputError, SceneWarning
from wdc_sparsercnn.imagery.opening import open_scene
from wdc_sparsercnn.imagery.zoom_levels import zoomed
from wdc_sparsercnn.inference.joining import join_searches
from wdc_sparsercnn.inference.predictor import Predictor
from wdc_sparsercnn.inference.seams import View, merge_views
from wdc_sparsercnn.structures.rotated import turned_rectangle
from wdc_sparsercnn.structures.windows import Window

TO_DEGREES = Transformer.from_crs(OPEN_SEA["crs"], "EPSG:4326", always_xy=True).transform


def centres(found):
    return np.array(sorted(((found.boxes[:, :2] + found.boxes[:, 2:]) / 2).tolist()))


def rotated(*ships):
    """Of x, y, length and score each, at 45 degrees."""
    corners = np.float32([turned_rectangle(np.array(ship[:2]), ship[2], 8, np.pi / 4) for ship in ships])
    boxes = np.hstack([corners.min(1), corners.max(1)])
    return Detections(boxes, np.float32([ship[3] for ship in ships]), np.zeros(len(ships), int), corners)


@pytest.fixture
def batches(monkeypatch):
    """The shapes of the images in each pass of the model."""
    seen, predict = [], Predictor.predict
    monkeypatch.setattr(
        Predictor, "predict", lambda self, x, *more: seen.append([i.shape for i in x]) or predict(self, x, *more)
    )
    return seen


@pytest.mark.parametrize(
    ("name", "pixel_size", "kept"), [("ship", 10, 3), ("ship", 60, 2), ("ship", 200, 1), ("slick", 200, 3)]
)
def test_what_is_kilometres_long_is_no_ship(name, pixel_size, kept):
    pixels, oracle = np.full((200, 200), SEA, np.uint8), Oracle()
    oracle.class_names = [name]
    for number, length in enumerate((12, 30, 100)):
        pixels[30 + 60 * number : 34 + 60 * number, 50 : 50 + length] = FIRST_SHIP + number
    with warnings.catch_warnings(action="ignore", category=SceneWarning):
        result = Detector(oracle).survey(pixels, pixel_size=pixel_size)
    assert sorted(ship.box[2] - ship.box[0] for ship in result.ships) == [12, 30, 100][:kept]
    assert (f"Left out as longer than any ship: {3 - kept}." in result.notes) == (kept < 3)


def test_ships_moored_at_45_degrees_stay_two_in_one_window_and_across_a_seam():
    area, left, right = Window(0, 0, 700, 400), Window(0, 0, 480, 400), Window(220, 0, 700, 400)
    one, other = (350, 200, 200, 0.9), (356, 194, 200, 0.8)  # their upright boxes have an IoU of 0.85
    repeat = (351, 200, 170, 0.7)
    for views in (
        [View(area, rotated(one, other, repeat))],
        [View(left, rotated(one)), View(right, rotated(other))],
        [View(left, rotated(one, other)), View(right, rotated(other, repeat))],
    ):
        np.testing.assert_allclose(centres(merge_views(views, area)), [one[:2], other[:2]], atol=1e-3)


def test_a_later_search_adds_missed_ships_and_mends_broken_ones():
    whole, tug, parts = (100, 100, 120, 0.6), (115, 85, 20, 0.9), [(75, 75, 40, 0.9), (125, 125, 40, 0.8)]
    known, new = (300, 300, 50, 0.5), (400, 100, 30, 0.7)
    found = join_searches(rotated(*parts, tug, known), rotated(whole, (301, 300, 55, 0.99), new))
    assert found.scores.tolist() == pytest.approx([0.99, 0.9, 0.7, 0.6])
    np.testing.assert_allclose(centres(found), [ship[:2] for ship in (whole, tug, known, new)], atol=1e-3)


def test_a_later_search_parts_ships_that_were_taken_for_one():
    one, other = (350, 200, 200, 0.8), (356, 194, 200, 0.7)
    hulls = shapely.multipoints(rotated(one, other).corners.reshape(-1, 2))
    corners = np.float32([shapely.get_coordinates(shapely.oriented_envelope(hulls))[:4]])
    both = Detections(np.float32([hulls.bounds]), np.float32([0.9]), np.zeros(1, int), corners)
    for first, later in ((both, rotated(one, other)), (rotated(one, other), both)):
        np.testing.assert_allclose(centres(join_searches(first, later)), [one[:2], other[:2]], atol=1e-3)
    assert len(join_searches(both, rotated(one, (351, 200, 190, 0.6)))) == 1


def test_a_ship_that_only_a_later_polarisation_shows_needs_no_more_than_the_threshold(tmp_path, detector):
    bands = {"VV": amplitudes((200, 200)) / 4, "VH": amplitudes((200, 200), [(90, 90)], seed=1) / 9}
    product = write_product(tmp_path / PRODUCT, bands)
    (score,) = detector(product).scores
    assert [len(detector(product, float(score) + step)) for step in (-0.002, 0.002)] == [1, 0]


def test_pixels_of_50_metres_on_a_map_are_not_too_coarse(tmp_path, detector):
    place = OPEN_SEA | {"transform": OPEN_SEA["transform"] @ Affine.scale(5)}
    assert not detector.survey(write_tiff(tmp_path / "a.tif", np.uint16(99 * amplitudes((99, 99))), **place)).warnings
    with pytest.warns(SceneWarning, match="too coarse"):
        detector(np.full((64, 64), SEA, np.uint8), pixel_size=200)


def test_a_warning_on_one_polarisation_names_it(tmp_path, detector):
    bands = np.uint16([99 * amplitudes((99, 99)), np.zeros((99, 99))])
    with pytest.warns(SceneWarning):
        result = detector.survey(write_tiff(tmp_path / "a.tif", bands, ("VV", "VH"), **OPEN_SEA))
    assert result.warnings == ["VH: No data was found in it."]


def test_only_boxes_that_can_be_reported_are_outlined_and_at_their_own_scale():
    class Watched(Oracle):
        def outline(self, pixels, found):
            looks.extend((pixels[int(y1), int(x1)], x2 - x1) for x1, y1, x2, _ in found.boxes)
            return found

    pixels, looks = np.full((240, 720), SEA, np.uint8), []
    pixels[96:120, 192:288], pixels[192:216, 48:72] = 200, 100  # the first is cut in one of its two tiles
    Detector(Watched())(pixels, tile_size=256, overlap=128, land=None)
    assert sorted(looks) == [(100, 24), (200, 96)]
    looks.clear()
    assert_each_found_once(Detector(Watched())(pixels, pixel_size=1), pixels)
    assert sorted(looks) == [(100, 3), (100, 6), (100, 12), (200, 12), (200, 24), (200, 48)]
    looks.clear()
    assert not len(Detector(Watched())(pixels, 1, tile_size=256, land=None)) and not looks


def test_each_ship_of_either_polarisation_is_reported_once(tmp_path, detector, batches):
    both, only_vv, only_vh = (80, 90, 30, 7, 40), (200, 300, 36, 8, 110), (330, 520, 30, 7, 90)
    vv, vh = amplitudes((600, 420), [both, only_vv]), amplitudes((600, 420), [both, only_vh], seed=1)
    product = write_product(tmp_path / PRODUCT, {"VV": vv / 4, "VH": vh / 9})
    np.testing.assert_allclose(centres(detector(product)), [both[:2], only_vv[:2], only_vh[:2]], atol=3)
    assert batches[1][0][0] < 0.75 * 300  # in VH, the screen passed over the ship that VV had shown
    assert [len(detector(product, **given)) for given in ({"screen": False}, {"band": "VH"})] == [3, 2]


@pytest.mark.parametrize(("pixel_m", "boat_m"), [(0.25, 15), (2, 30), (50, 50)])
def test_the_longest_ship_and_a_boat_are_found_once_and_whole(detector, pixel_m, boat_m):
    metres = 512 if pixel_m < 10 else 8000
    ship = Vessel(
        centre=(0.45 + 0.55j) * metres / pixel_m, length=450 / pixel_m, beam=60 / pixel_m, heading=0.7, contrast_db=30
    )
    boat = replace(ship, centre=(0.8 + 0.2j) * metres / pixel_m, length=boat_m / pixel_m, beam=5 / pixel_m)
    # A ship has at most 600 scatterers, which are too few to fill it in fine pixels.
    vessels = [ship, replace(boat, contrast_db=20), *[ship] * int(3 / pixel_m)]
    sensor = Sensor(pixel_m=pixel_m, resolution=(1.5, 1.5), looks=1 if pixel_m < 10 else 9)
    scene = simulate(int(metres / pixel_m), 5, sensor=sensor, weather=Weather(), vessels=vessels)
    found = detector(scene.intensity, units="intensity", pixel_size=pixel_m)
    boxes = found.boxes[found.boxes[:, 0].argsort()]
    np.testing.assert_allclose(boxes, [x.box for x in scene.ships[:2]], atol=max(25 / pixel_m, 2))


def test_shrinking_averages_power_and_magnifying_has_no_seams():
    pixels = np.random.default_rng(0).integers(1, 256, (131, 2101), np.uint8)
    pixels[:3, :1] = pixels[3:6, :3] = 0
    with open_scene(pixels) as scene:
        small, large = (zoomed(scene, zoom) for zoom in (Fraction(1, 3), Fraction(3, 2)))
        powers = np.ma.masked_equal(pixels[:129, :2100].astype(float), 0).reshape(43, 3, 700, 3) ** 2
        np.testing.assert_allclose(small.read(*small.area), np.sqrt(powers.mean((1, 3)).filled(0)), atol=0.501)
        whole = Image.fromarray(pixels).resize((3151, 196), Image.Resampling.BILINEAR, (0, 0, 3151 / 1.5, 196 / 1.5))
        np.testing.assert_allclose(large.read(*large.area), np.array(whole, int), atol=2)  # two passes round


def test_a_given_pixel_size_gives_lengths_in_metres():
    pixels = np.full((99, 99), SEA, np.uint8)
    pixels[40:46, 20:50] = 200
    (ship,) = Detector(Oracle()).survey(pixels, pixel_size=10).ships
    assert (ship.estimated_length_m, ship.estimated_width_m) == pytest.approx((300, 60))


def test_a_given_scale_wins_over_the_pixel_size(tmp_path, batches):
    scene = write_tiff(tmp_path / "a.tif", sea(96, 96, []), crs=OPEN_SEA["crs"], transform=from_origin(5e5, 2e6, 1, 1))
    Detector.load(scale=0.75)(scene, screen=False)
    assert batches == [[(72, 72, 1)]]


@pytest.fixture
def grid_of_ships(tmp_path):
    """30 km of sea with a ship every 2.5 km, and no data in its last 5 km."""
    pixels = np.full((3000, 3000), SEA, np.uint8)
    for index in range(120):
        pixels[120 + index // 12 * 250 :, 110 + index % 12 * 250 :][:10, :30] = 60 + index
    pixels[2500:] = 0
    return write_tiff(tmp_path / "a.tif", pixels, tiled=True, compress="deflate", **OPEN_SEA)


def test_an_area_of_interest_is_all_that_is_read_reported_and_measured(tmp_path, grid_of_ships):
    whole = Detector(Oracle()).survey(grid_of_ships, screen=False)
    assert (len(whole.ships), whole.searched_km2) == (120, pytest.approx(30 * 25, rel=0.01))
    with rasterio.open(grid_of_ships) as raster:
        offset = int(raster.get_tag_item("BLOCK_OFFSET_2_9", "TIFF", bidx=1))
    with grid_of_ships.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(16))
    with pytest.raises(InputError, match="damaged"):
        Detector(Oracle())(grid_of_ships)

    # In metres east and north. Its first side passes through a ship, just beside its middle.
    triangle = shapely.Polygon([(501_200, 1_999_500), (501_200, 1_991_000), (509_700, 1_999_500)])
    pyogrio.raw.write(tmp_path / "a.gpkg", [triangle.wkb], [], [], geometry_type="Polygon", crs=OPEN_SEA["crs"])
    in_degrees = shapely.transform(triangle, TO_DEGREES, interleaved=False)
    for aoi, shape in ((tmp_path / "a.gpkg", in_degrees), (in_degrees,) * 2, (in_degrees.bounds, in_degrees.envelope)):
        result = Detector(Oracle()).survey(grid_of_ships, aoi=aoi, tile_size=256)
        inside = [ship for ship in whole.ships if shapely.contains_xy(shape, ship.lon, ship.lat)]
        assert len(inside) > 5 and sorted(x.box for x in result.ships) == sorted(x.box for x in inside)
        assert result.searched_km2 == pytest.approx(8.5**2 / 2 * shape.area / in_degrees.area, rel=0.01)
        assert (shapely.from_wkt(result.searched_area) ^ shape).area < 0.01 * shape.area


def test_the_searched_area_leaves_out_land(tmp_path, grid_of_ships):
    land = shapely.box(490_000, 1_900_000, 510_000, 2_100_000)
    pyogrio.raw.write(tmp_path / "land.gpkg", [land.wkb], [], [], geometry_type="Polygon", crs=OPEN_SEA["crs"])
    result = Detector(Oracle()).survey(grid_of_ships, land=tmp_path / "land.gpkg")
    assert result.searched_km2 == pytest.approx(20 * 25, rel=0.02)


def test_a_box_may_cross_the_antimeridian_or_start_in_the_west(tmp_path, detector, monkeypatch):
    ships = [(60, 60), (170, 60), (240, 60), (350, 60)]
    product = write_product(tmp_path / PRODUCT, {"VV": amplitudes((128, 420), ships) / 4})
    west, east = (position_at(0, column)[0] for column in (100, 300))
    found = detector(product, aoi=(west, 9, east, 11))
    np.testing.assert_allclose(centres(found), ships[1:3], atol=3)
    monkeypatch.setattr(Detector, "load", lambda *_, **__: detector)
    assert main(["detect", str(product), "--aoi", f"{east},9,-170,11", "--output", str(tmp_path / "out")]) == 0
    (image,) = json.loads((tmp_path / "out/detections.json").read_text())["images"]
    assert [round(ship["box"][0], -1) for ship in image["detections"]] == [350]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"aoi": "absent.gpkg"}, "absent.gpkg is neither"),
        ({"aoi": "1,2,3"}, "neither"),
        ({"aoi": (10, 55, 11, 54)}, "south first"),
        ({"aoi": "nan,1,2,3"}, "south first"),
        ({"aoi": shapely.box(5e5, 2e6, 6e5, 3e6)}, "in degrees"),
        ({"aoi": shapely.Point(1, 2)}, "an area"),
        ({"aoi": (1, 2, 3, 4)}, "not georeferenced"),
        ({"pixel_size": 0}, "pixel size"),
        ({"time": "yesterday"}, "time"),
        ({"land": None, "land_margin": 5}, "no land is masked"),
    ],
)
def test_options_that_cannot_work_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        Detector(Oracle())(sea(), **options)


@pytest.mark.parametrize(
    ("is_placed", "options", "message"),
    [
        (True, {"aoi": (1, 2, 3, 4)}, "lies outside"),
        (True, {"pixel_size": 3}, "--pixel-size is not used"),
        (False, {"overlap": 9}, "--overlap is not used"),
        (False, {"land_margin": 9}, "--land-margin is not used"),
    ],
)
def test_an_option_with_no_effect_is_a_warning(tmp_path, is_placed, options, message):
    scene = write_tiff(tmp_path / "a.tif", np.full((99, 99), SEA, np.uint8), **OPEN_SEA if is_placed else {})
    with pytest.warns(SceneWarning, match=f"a.tif: .*{message}") as caught:
        result = Detector(Oracle()).survey(scene, **options)
    assert message in result.warnings[0] and caught.pop(SceneWarning).filename == __file__


def test_warnings_reach_the_terminal_once_and_a_given_time_reaches_the_ships(tmp_path, detector, monkeypatch, capsys):
    monkeypatch.setattr(Detector, "load", lambda *_, **__: detector)
    for name in "abcde":
        Image.fromarray(sea()).save(tmp_path / f"{name}.png")
    options = ["--land-margin=5", "--time=2022-10-02T22:51:26+02:00", "--no-pictures"]
    assert main(["detect", str(tmp_path), *options, "--output", str(tmp_path / "out")]) == 0
    assert capsys.readouterr().err.count("c.png and 2 more: --land-margin is not used") == 1
    assert (tmp_path / "out/detections.csv").read_text().count("2022-10-02T20:51:26") == 10


def test_chips_pass_in_batches_and_get_what_they_would_alone(detector, batches):
    chips = [sea(130 + seed, 210 - 3 * seed, seed=seed) for seed in range(5)]
    chips.insert(2, sea(260, 200))
    crowd = [(x, y, x + 22, y + 8) for x in range(10, 390, 48) for y in range(10, 390, 44)]
    chips += [sea(400, 400, crowd), sea(400, 400)]
    together = detector(chips, 0.01)
    assert sorted(map(len, batches)) == [1, 1, 1, 2, 5]  # the crowded chip's batch is done again, one by one
    for chip, found in zip(chips, together, strict=True):
        alone = detector(chip, 0.01)
        np.testing.assert_allclose(found.boxes, alone.boxes, atol=1e-3)
        np.testing.assert_allclose(found.scores, alone.scores, atol=1e-5)


def test_inputs_are_opened_ahead_and_all_are_closed_after_a_fault(monkeypatch):
    def watched(source, **options):
        scene = open_scene(source, **options)
        scene.resources.callback(closed.append, scene)
        opened.append(scene)
        return scene

    class Waiting(Oracle):
        def predict(self, *given):
            assert third_is_open.wait(20)
            raise InputError("the model failed")

    opened, closed, third_is_open = [], [], threading.Event()
    monkeypatch.setattr("wdc_sparsercnn.inference.batches._MOST_OPEN_INPUTS", 2)
    monkeypatch.setattr(
        "wdc_sparsercnn.inference.detector.open_scene",
        lambda source, **options: (len(opened) == 2 and third_is_open.set()) or watched(source, **options),
    )
    with pytest.raises(InputError, match="the model failed"):
        Detector(Waiting())([sea()] * 9)
    assert len(opened) == 4 and set(closed) == set(opened)


@pytest.mark.parametrize(
    ("crs", "grey", "is_dry"), [(OPEN_SEA["crs"], SEA, False), (OPEN_SEA["crs"], 0, True), ("EPSG:32633", SEA, True)]
)
def test_a_call_that_finds_nothing_warns_only_if_there_was_no_water(tmp_path, recwarn, crs, grey, is_dry):
    """The other zone is in the Sahara."""
    scene = write_tiff(tmp_path / "a.tif", np.full((200, 200), grey, np.uint8), **OPEN_SEA | {"crs": crs})
    assert len(Detector(Oracle())(scene)) == 0
    assert any("is land or has no data" in str(warning.message) for warning in recwarn) == is_dry
