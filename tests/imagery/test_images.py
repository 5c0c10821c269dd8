import numpy as np
import pytest
import rasterio
from PIL import Image

from tests.scene_files import OPEN_SEA
from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.imagery.images import find_images, image_size, read_image
from wdc_sparsercnn.imagery.opening import open_scene

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

COLOUR = np.random.default_rng(0).integers(0, 256, (40, 50, 3), np.uint8)
GREY = COLOUR[..., 0]


def write_raster(path, pixels, units=None, **options):
    bands = np.moveaxis(np.atleast_3d(pixels), -1, 0)
    count, height, width = bands.shape
    with rasterio.open(path, "w", None, width, height, count, dtype=bands.dtype, **options) as raster:
        raster.write(bands)
        if units:
            raster.set_band_unit(1, units)
    return path


def raw_amplitude():
    amplitude = 100 * np.sqrt(np.random.default_rng(1).gamma(4, 1 / 4, (100, 100)))
    amplitude[10:20, 10:14] = 1500
    amplitude[50, 50] = 30000
    return amplitude


def levels_of(source, **options):
    with open_scene(source, **options) as scene:
        return scene.read_all()


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize(("mode", "expected"), [("L", GREY), ("LA", GREY), ("RGB", COLOUR), ("RGBA", COLOUR)])
def test_8_bit_files_are_unchanged(tmp_path, mode, expected, suffix):
    Image.fromarray(expected).convert(mode).save(tmp_path / f"a{suffix}")
    image = read_image(tmp_path / f"a{suffix}")
    assert image.dtype == np.uint8 and image.flags.writeable
    np.testing.assert_array_equal(image, expected)


@pytest.mark.parametrize("suffix", [".jpg", ".bmp", ".webp"])
def test_other_formats_give_pillows_pixels(tmp_path, suffix):
    Image.fromarray(COLOUR).save(path := tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(read_image(path), Image.open(path))
    assert image_size(path, verify=True) == (50, 40)


@pytest.mark.parametrize("tags", [{274: 6}, {700: b'<x tiff:Orientation="6"/>'}, {700: b'<x tiff:Orientation="3"/>'}])
def test_a_tiffs_orientation_is_ignored(tmp_path, tags):
    Image.fromarray(GREY).save(tmp_path / "a.tif", tiffinfo=tags, compression="tiff_lzw")
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), GREY)


@pytest.mark.parametrize("place", [{}, OPEN_SEA], ids=["chip", "map"])
def test_a_tiff_whose_zero_is_white_is_read_as_it_looks(tmp_path, place):
    path = write_raster(tmp_path / "a.tif", 255 - GREY, photometric="MINISWHITE", **place)
    np.testing.assert_array_equal(read_image(path), GREY)


@pytest.mark.parametrize("bits", [1, 2, 4])
def test_a_picture_of_few_bits_reaches_white_whichever_library_reads_it(tmp_path, bits):
    path = write_raster(tmp_path / "a.png", GREY >> (8 - bits), nbits=bits)
    np.testing.assert_array_equal(read_image(path, band=1), Image.open(path).convert("L"))


def test_faulty_georeferencing_stops_detection_but_not_training(tmp_path):
    path = write_raster(tmp_path / "a.tif", GREY, crs="EPSG:4326", transform=rasterio.Affine(10, 0, 5e5, 0, -10, 5e6))
    np.testing.assert_array_equal(read_image(path), GREY)
    with pytest.raises(InputError, match=r"a\.tif: its coordinates lie off the Earth"):
        open_scene(path)


def test_bands_that_are_not_colours_have_a_size_and_need_a_choice(tmp_path):
    path = write_raster(tmp_path / "a.tif", COLOUR, photometric="MINISBLACK", **OPEN_SEA)
    assert image_size(path) == image_size(path, verify=True, band=2) == (50, 40)
    np.testing.assert_array_equal(read_image(path, band=2), COLOUR[..., 1])
    with pytest.raises(InputError, match=r"conventions\.json"):
        image_size(path, verify=True)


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
        ("a.tif", np.float32(1)),
        ("a.tif", np.int32(9)),
        ("a.tif", np.float32(1 / 255)),
    ],
)
def test_an_8_bit_picture_saved_deeper_comes_back(tmp_path, picture, name, gain):
    image = read_image(write_raster(tmp_path / name, picture * gain))
    assert image.dtype == np.uint8
    np.testing.assert_array_equal(image, picture)


@pytest.mark.parametrize(
    ("encode", "units"),
    [
        (lambda amplitude: np.uint16(np.rint(amplitude)), None),
        (lambda amplitude: np.float32(amplitude * 1e-9), "amplitude"),
        (lambda amplitude: np.float32(amplitude**2), "intensity"),
        (lambda amplitude: np.float32(20 * np.log10(amplitude) - 60), None),
        (lambda amplitude: np.complex64(amplitude * np.exp(1j * amplitude)), None),
    ],
    ids=["numbers", "amplitude", "intensity", "decibels", "complex"],
)
def test_training_chips_arrays_and_scenes_share_one_grey_mapping(tmp_path, encode, units):
    amplitude, values = raw_amplitude(), encode(raw_amplitude())
    image = read_image(write_raster(tmp_path / "chip.tif", values, units))
    np.testing.assert_allclose(image, (25 * amplitude / np.median(amplitude)).clip(1, 255), atol=1, rtol=0.02)
    np.testing.assert_array_equal(levels_of(values, units=units), image)
    if not np.iscomplexobj(values):
        np.testing.assert_array_equal(levels_of(write_raster(tmp_path / "map.tif", values, units, **OPEN_SEA)), image)


def test_digital_numbers_of_an_empty_sea_are_not_taken_for_a_picture():
    numbers = np.uint16(raw_amplitude()[60:])
    assert numbers.max() < 256 and np.median(levels_of(numbers)) == 25


def test_floats_that_could_be_intensity_are_refused_everywhere(tmp_path):
    path = write_raster(tmp_path / "a.tif", np.float32(raw_amplitude() ** 2))
    for read in (read_image, levels_of, lambda path: image_size(path, verify=True)):
        with pytest.raises(InputError, match=r"a\.tif: it does not say.*--units"):
            read(path)
    assert image_size(path) == (100, 100)


def test_units_are_given_or_named_in_the_band_that_is_read(tmp_path):
    path = write_raster(tmp_path / "a.tif", np.float32(np.dstack([raw_amplitude() / 9, raw_amplitude()])))
    expected = levels_of(np.float32(raw_amplitude()), units="amplitude")
    np.testing.assert_array_equal(read_image(path, units="Amplitude"), expected)
    with rasterio.open(path, "r+") as raster:
        raster.set_band_unit(2, "amplitude")
    np.testing.assert_array_equal(read_image(path), expected)


@pytest.mark.parametrize("fill", [np.nan, np.inf, -9999, 65535])
def test_no_data_is_black_and_does_not_shift_the_rest(tmp_path, fill):
    amplitude = raw_amplitude().astype(np.float32)
    padded = np.pad(amplitude, ((0, 200), (0, 0)), constant_values=fill)
    image = read_image(write_raster(tmp_path / "a.tif", padded, "amplitude", nodata=65535))
    assert not image[100:].any()
    np.testing.assert_array_equal(image[:100], levels_of(amplitude, units="amplitude"))


@pytest.mark.parametrize("dtype", [bool, np.int64, ">f4", np.float16, np.complex64, np.uint16])
@pytest.mark.parametrize("shape", [(1, 1), (2, 40, 3), (5, 3, 1), (3, 3, 4)])
def test_the_smallest_arrays_are_read(shape, dtype):
    for fill in (0, 1):
        image = levels_of(np.full(shape, fill, dtype)[::-1])
        assert (image.shape[:2], image.dtype, image.all(), image.any()) == (shape[:2], np.uint8, fill, fill)


@pytest.mark.parametrize("shape", [(5,), (0, 4), (4, 4, 2), (3, 8, 8), (1, 4, 4, 3)])
def test_other_shapes_are_refused(shape):
    with pytest.raises(InputError, match="shape"):
        open_scene(np.zeros(shape, np.uint8))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_two_polarisations_are_not_taken_for_grey_and_alpha(tmp_path, dtype):
    bands = np.dstack([GREY // 4, COLOUR[..., 1]]).astype(dtype)
    np.testing.assert_array_equal(read_image(write_raster(tmp_path / "a.tif", bands)), levels_of(bands[..., 1]))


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
