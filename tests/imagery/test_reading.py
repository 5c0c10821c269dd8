import shutil

import numpy as np
import pytest
from PIL import Image

from tests.scene_files import OPEN_SEA, PRODUCT, amplitudes, write_product, write_tiff
from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.imagery.opening import open_scene
from wdc_sparsercnn.imagery.radiometry import SEA_GREY

SHAPE = 300, 420
SEA = amplitudes(SHAPE, [(100, 80), (300, 200, 40, 9, 60)])
NUMBERS = np.rint(SEA * 400).astype(np.uint16)
DECIBELS = np.float32(20 * np.log10(SEA) - 20)


def grey(path, **options):
    with open_scene(path, **options) as scene:
        return scene.read(0, 0, scene.width, scene.height).astype(int)


def assert_is_the_sea(levels, where=np.s_[:]):
    expected = (SEA * SEA_GREY / np.median(SEA)).clip(1, 255)
    np.testing.assert_allclose(levels[where], expected[where], atol=1, rtol=0.02)


@pytest.mark.parametrize(
    ("values", "profile", "units"),
    [
        (NUMBERS, {}, None),
        (NUMBERS, {"driver": "COG", "compress": "deflate", "blocksize": 128}, None),
        (np.stack([NUMBERS] * 3), {"photometric": "RGB"}, None),
        (np.stack([DECIBELS, np.ones(SHAPE, "f4")]), {}, None),
        (np.float32([np.indices(SHAPE)[1] / 30 + 30, SEA]), {}, "amplitude"),
        (np.stack([DECIBELS[::-1] - 8, DECIBELS]), {}, None),
        (NUMBERS.astype(np.int32), {}, "amplitude"),
        (np.float32(SEA**2 / 100), {}, "intensity"),
        (SEA**2 * 1e9, {"descriptions": ["Intensity_VV"]}, None),
        (DECIBELS, {}, None),
        (DECIBELS + 60, {}, "dB"),
    ],
)
def test_every_encoding_gives_the_same_grey_levels(tmp_path, values, profile, units):
    assert_is_the_sea(grey(write_tiff(tmp_path / "a.tif", values, **OPEN_SEA, **profile), units=units))


@pytest.mark.parametrize(("fill", "nodata"), [(np.nan, None), (-9999, None), (0, None), (-99, -99), (-np.inf, None)])
def test_no_data_is_black_and_does_not_move_the_sea(tmp_path, fill, nodata):
    values = DECIBELS.copy()
    values[:, :250] = fill
    levels = grey(write_tiff(tmp_path / "a.tif", values, nodata=nodata, **OPEN_SEA))
    assert not levels[:, :250].any()
    assert_is_the_sea(levels, np.s_[:, 250:])


def test_land_does_not_move_the_sea():
    values = SEA.copy()
    values[:, :290] *= 4
    assert_is_the_sea(open_scene(values, units="amplitude").read(0, 0, *SHAPE[::-1]), np.s_[:, 290:])


@pytest.mark.parametrize("columns", [40, 300])
def test_an_undeclared_floor_does_not_move_the_sea(columns):
    values = DECIBELS.copy()
    values[:, :columns] = -60
    assert_is_the_sea(open_scene(values).read(0, 0, *SHAPE[::-1]), np.s_[:, columns:])


def test_a_calm_does_not_hide_the_ships_on_windy_sea(detector):
    values = SEA.copy()
    values[:, :50] /= 10
    assert len(detector(values, units="amplitude")) == 2


@pytest.mark.parametrize("kind", ["tiles", "strips", "product"])
def test_windows_agree_with_the_whole_and_are_black_outside(tmp_path, kind):
    rng, values = np.random.default_rng(0), np.tile(SEA, (1, 3))
    for row, first, length in rng.integers(0, (300, 1260, 120), (900, 3)):
        values[row, first : first + length] = 0.01  # a product's border, where the run is long enough
    if kind == "product":
        path = write_product(tmp_path / PRODUCT, {"VV": values})
    else:
        path = write_tiff(tmp_path / "a.tif", np.uint16(values * 400), tiled=kind == "tiles")
    whole = np.pad(grey(path), 400)
    with open_scene(path) as scene:
        for x, y, width, height in rng.integers((-200, -200, 1, 1), (1300, 340, 300, 300), (60, 4)):
            expected = whole[y + 400 :, x + 400 :][:height, :width]
            np.testing.assert_array_equal(scene.read(x, y, x + width, y + height), expected)
            np.testing.assert_array_equal(scene.read_patch(x, y, x + width, y + height), expected)


def test_the_band_is_the_co_polarised_one_unless_chosen(tmp_path):
    path = write_tiff(tmp_path / "a.tif", np.stack([NUMBERS[::-1], NUMBERS]), ["Sigma0_VH", "Sigma0_VV"], **OPEN_SEA)
    assert_is_the_sea(grey(path))
    assert_is_the_sea(grey(path, band="vh")[::-1])
    assert_is_the_sea(grey(path, band=1)[::-1])
    with pytest.raises(InputError, match=r"a.tif: --band HH matches none.*Sigma0_VV"):
        grey(path, band="HH")


@pytest.mark.parametrize(
    ("values", "units", "message"),
    [
        (np.float32(SEA), None, "--units"),
        (np.int16(10 * SEA), None, "--units"),
        (DECIBELS, "intensity", "negative"),
        (NUMBERS, "db", "too large for decibels"),
        (np.complex64(SEA), None, "SLC"),
        (np.stack([NUMBERS] * 3), None, "--band"),
        (np.stack([NUMBERS] * 5), None, "--band"),
    ],
)
def test_unclear_files_are_refused_by_name(tmp_path, values, units, message):
    with pytest.raises(InputError, match=f"a.tif: .*{message}"):
        grey(write_tiff(tmp_path / "a.tif", values, **OPEN_SEA), units=units)


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.jpg"])
def test_a_truncated_file_is_never_filled_in(tmp_path, name):
    Image.fromarray((SEA * 20).clip(0, 255).astype(np.uint8)).save(path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=f"{name}: truncated"):
        grey(path)


def test_what_counts_as_a_chip(tmp_path):
    def is_chip(source):
        with open_scene(source) as scene:
            return scene.is_chip

    for name, size in {"chip.png": (4096, 4096), "large.png": (4097, 4096)}.items():
        Image.new("L", size).save(tmp_path / name)
    chips = [tmp_path / "chip.png", write_tiff(tmp_path / "chip.tif", NUMBERS), np.resize(NUMBERS, (2048, 2048))]
    scenes = [tmp_path / "large.png", np.resize(NUMBERS, (2049, 2048))]
    assert (list(map(is_chip, chips)), list(map(is_chip, scenes))) == ([True] * 3, [False] * 2)


@pytest.mark.parametrize(("name", "driver"), [("a.tif", "GTiff"), ("a.png", "PNG"), ("a.jpg", "JPEG")])
def test_an_8_bit_picture_keeps_its_georeferencing(tmp_path, name, driver):
    with open_scene(write_tiff(tmp_path / name, np.uint8(10 * SEA), driver=driver, **OPEN_SEA)) as scene:
        assert scene.georeference.pixel_size_m == pytest.approx(10, rel=0.01) and not scene.is_chip


def test_a_large_deep_png_is_read_in_any_order(tmp_path):
    numbers = np.tile(NUMBERS[:100], (1, 5))
    with open_scene(write_tiff(tmp_path / "a.png", numbers, driver="PNG")) as scene:
        lower, upper = scene.read(0, 50, 2100, 100), scene.read(0, 0, 2100, 50)
    np.testing.assert_array_equal(np.vstack([upper, lower]), grey(numbers))


@pytest.fixture
def product(tmp_path):
    return write_product(tmp_path / PRODUCT, {"VH": SEA[::-1] / 4, "VV": SEA})


def test_a_product_is_calibrated_as_a_folder_a_zip_or_its_manifest(product):
    zipped = shutil.make_archive(product.with_suffix(""), "zip", product.parent, product.name)
    for path in (product, zipped, product / "manifest.safe"):
        assert_is_the_sea(grey(path))
    assert_is_the_sea(grey(zipped, band="VH")[::-1])
    with open_scene(product) as scene:
        assert scene.time_at(250).isoformat() == "2020-01-01T00:00:02.500000+00:00"


def test_a_product_may_have_the_cloud_archives_short_names(product):
    for file in list(product.rglob("*-001.*")):
        file.rename(file.with_name(file.name.replace("s1a-iw-grd", "iw").replace("-001", "")))
    (product / "measurement/._iw-vv.tiff").touch()
    assert_is_the_sea(grey(product))


def test_a_products_noisy_border_is_no_data(tmp_path):
    values = SEA.copy()
    values[:, :70] = np.random.default_rng(0).uniform(0, 0.015, (SHAPE[0], 70))
    levels = grey(write_product(tmp_path / PRODUCT, {"VV": values}))
    assert not levels[:, :70].any()
    assert_is_the_sea(levels, np.s_[:, 70:])


@pytest.mark.parametrize("name", ["renamed.SAFE", PRODUCT.replace("GRDH", "SLC_")])
def test_slc_is_refused_by_name(tmp_path, name):
    with pytest.raises(InputError, match="Sentinel-1 SLC products are not supported"):
        open_scene(write_product(tmp_path / name, {"VV": SEA}, "SLC"))


@pytest.mark.parametrize("pattern", ["annotation/s1*vv*", "annotation/calibration/cal*vv*", "annotation/*/noise*vv*"])
def test_a_damaged_or_missing_table_is_named(product, pattern):
    (file,) = product.glob(pattern)
    file.write_text(file.read_text()[:-30])
    with pytest.raises(InputError, match=f"{file.name} is truncated"):
        open_scene(product)
    file.unlink()
    with pytest.raises(InputError, match="VV is missing"):
        open_scene(product)
