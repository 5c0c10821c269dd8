import numpy as np
import pytest
import rasterio
from PIL import Image

from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.imagery.images import as_image, find_images, image_size, read_image

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

COLOUR = np.random.default_rng(0).integers(0, 256, (40, 50, 3), np.uint8)
GREY = COLOUR[..., 0]


def write_raster(path, pixels, **options):
    bands = np.moveaxis(np.atleast_3d(pixels), -1, 0)
    count, height, width = bands.shape
    with rasterio.open(path, "w", None, width, height, count, dtype=bands.dtype, **options) as raster:
        raster.write(bands)
    return path


def raw_amplitude():
    amplitude = 100 * np.sqrt(np.random.default_rng(1).gamma(4, 1 / 4, (100, 100)))
    amplitude[10:20, 10:14] = 1500
    amplitude[50, 50] = 30000
    return amplitude


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize(("mode", "expected"), [("L", GREY), ("LA", GREY), ("RGB", COLOUR), ("RGBA", COLOUR)])
def test_8_bit_files_are_unchanged(tmp_path, mode, expected, suffix):
    Image.fromarray(expected).convert(mode).save(tmp_path / f"a{suffix}")
    image = read_image(tmp_path / f"a{suffix}")
    assert image.dtype == np.uint8 and image.flags.writeable
    np.testing.assert_array_equal(image, expected)


def test_a_palette_gives_its_colours_not_its_indices(tmp_path):
    image = Image.fromarray(np.array([[0, 1]], np.uint8))
    image.putpalette([9, 8, 7, 200, 100, 50])
    image.save(tmp_path / "a.png")
    assert read_image(tmp_path / "a.png").tolist() == [[[9, 8, 7], [200, 100, 50]]]


@pytest.mark.parametrize("picture", [GREY, COLOUR, GREY // 3], ids=["grey", "colour", "dim"])
@pytest.mark.parametrize(
    ("name", "gain"),
    [
        ("a.png", np.uint16(257)),
        ("a.png", np.uint16(1)),
        ("a.tif", np.int32(9)),
        ("a.tif", np.float32(1 / 255)),
    ],
)
def test_an_8_bit_picture_saved_deeper_comes_back(tmp_path, picture, name, gain):
    image = read_image(write_raster(tmp_path / name, picture * gain))
    assert image.dtype == np.float32
    np.testing.assert_array_equal(image, picture)


def test_raw_amplitude_has_dark_sea_and_bright_ships():
    image = as_image(raw_amplitude().astype(np.uint16))
    assert np.median(image) == pytest.approx(20, abs=0.1)
    assert 225 < image[12, 12] < 245
    assert image[50, 50] == pytest.approx(255)


def test_plain_speckle_stays_dark():
    image = as_image(raw_amplitude()[60:].astype(np.float32))
    assert np.median(image) == pytest.approx(50, abs=0.1) and image.max() < 128


@pytest.mark.parametrize("seed", range(10))
def test_scaling_keeps_order_and_ignores_gain(seed):
    rng = np.random.default_rng(seed)
    values = np.sort(rng.lognormal(0, rng.uniform(0.1, 2), 400)).reshape(20, 20)
    image = as_image(values)
    assert (np.diff(image.ravel()) > 0).all() and image.min() > 0 and image.max() <= 255
    np.testing.assert_allclose(as_image(values * 10 ** rng.uniform(-9, 9)), image, atol=1e-2)


def test_decibels_and_complex_values_give_the_amplitude_picture():
    amplitude = raw_amplitude() / 1000
    for same in (20 * np.log10(amplitude), amplitude * np.exp(1j * amplitude)):
        np.testing.assert_allclose(as_image(same), as_image(amplitude), atol=1e-2)
    with pytest.raises(InputError, match="too high for decibels"):
        as_image(np.array([[-5.0, -5.0, 5000.0]]))


@pytest.mark.parametrize("fill", [np.nan, np.inf, -9999, 65535])
def test_no_data_is_black_and_does_not_shift_the_rest(tmp_path, fill):
    amplitude = raw_amplitude().astype(np.float32)
    padded = np.pad(amplitude, ((0, 200), (0, 0)), constant_values=fill)
    image = read_image(write_raster(tmp_path / "a.tif", padded, nodata=65535))
    assert not image[100:].any()
    np.testing.assert_allclose(image[:100], as_image(amplitude))


@pytest.mark.parametrize("shape", [(5,), (0, 4), (4, 4, 2), (3, 8, 8), (1, 4, 4, 3)])
def test_other_shapes_are_refused(shape):
    with pytest.raises(InputError, match="shape"):
        as_image(np.zeros(shape, np.uint8))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_two_polarisations_are_not_taken_for_grey_and_alpha(tmp_path, dtype):
    with pytest.raises(InputError, match=r"a\.tif: it has 2 bands"):
        read_image(write_raster(tmp_path / "a.tif", COLOUR[..., :2].astype(dtype)))


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
@pytest.mark.parametrize("kept", [0, 0.005, 0.6])
@pytest.mark.parametrize(
    ("name", "dtype"),
    [("a.jpg", "u1"), ("a.png", "u1"), ("a.png", "u2"), ("a.tif", "u1"), ("a.tif", "f4"), ("a.bmp", "u1")],
)
def test_truncated_files_are_named(tmp_path, name, dtype, kept):
    path = write_raster(tmp_path / name, COLOUR.astype(dtype))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    for read in (read_image, lambda path: image_size(path, verify=True)):
        with pytest.raises(InputError, match=name):
            read(path)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_a_huge_image_is_refused_from_its_header(tmp_path, dtype):
    rasterio.open(tmp_path / "a.tif", "w", "GTiff", 20000, 20000, 1, dtype=dtype, sparse_ok=True).close()
    with pytest.raises(InputError, match="more than 80,000,000 pixels"):
        read_image(tmp_path / "a.tif")


def test_find_images_skips_litter_and_survives_a_link_loop(tmp_path):
    for name in ("b.JPG", "a/c d.tiff", "__MACOSX/b.jpg", "._b.jpg", ".git/e.png", "Thumbs.db"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    assert find_images(tmp_path) == [tmp_path / "a/c d.tiff", tmp_path / "b.JPG"]
