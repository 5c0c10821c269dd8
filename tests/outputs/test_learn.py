"""From a review to a dataset."""

import json
import shlex

import numpy as np
import pytest
from PIL import Image

from tests.scene_files import amplitudes
from wdc_sparsercnn.cli import main
from wdc_sparsercnn.data.datasets import load_dataset

SEA, SHIP = 30, 255


def ship(review, x, y, **fields):
    known = {"id": f"{x}_{y}", "review": review, "label": "ship", "box": [x - 8, y - 3, x + 8, y + 3]}
    return known | dict.fromkeys(["lon", "lat", "mmsi", "polarisation"]) | fields


def write_review(folder, scenes, width=900, **reading):
    """Paints each scene. A rejected detection is less bright than a ship."""
    inputs, rng = [], np.random.default_rng(0)
    for name, ships in scenes.items():
        pixels = rng.integers(SEA - 5, SEA + 5, (200, width), np.uint8)
        for one in ships:
            x1, y1, x2, y2 = one.pop("painted", one["box"])
            pixels[y1:y2, x1:x2] = 150 if one["review"] == "rejected" else SHIP
        Image.fromarray(pixels).save(folder / name)
        inputs.append({"file": name, "width": width, "height": 200, "band": None, "units": None, "ships": ships})
        inputs[-1] |= reading
    (folder / "review.json").write_text(json.dumps({"format_version": 1, "inputs": inputs}))


def learn(folder):
    return main(["learn", str(folder / "review.json"), "--inputs", str(folder), "--output", str(folder / "data")])


def chips_of(folder):
    """The split and COCO entry of each chip, by its input and its ship."""
    return {
        (image["source"], image["ship_id"]): image | {"split": split}
        for split in ("train", "val")
        for image in json.loads((folder / f"data/annotations/{split}.json").read_text())["images"]
    }


def test_every_ship_in_a_chip_is_labelled_or_blanked_and_rejected_ones_stay(tmp_path):
    crowd = [ship("accepted", 100, 100), ship("unreviewed", 110, 120), ship("accepted", 138, 80)]
    others = [ship("rejected", 400, 100), ship("unreviewed", 415, 104), ship("accepted", 890, 5)]
    write_review(tmp_path, {"a.png": [*crowd, *others, ship("unreviewed", 600, 100)]})
    assert learn(tmp_path) == 0
    assert {name for _, name in chips_of(tmp_path)} == {"100_100", "138_80", "400_100", "890_5"}
    for record in load_dataset(f"{tmp_path}/data:all").records:
        pixels = np.asarray(Image.open(record.path))
        labelled = np.zeros(pixels.shape, bool)
        for x1, y1, x2, y2 in record.boxes.astype(int):
            labelled[y1:y2, x1:x2] = True
        assert np.array_equal(pixels == SHIP, labelled)
        assert (pixels == 150).any() == (not len(record.boxes))


@pytest.mark.parametrize("zoom", [1, 0.5, 1.5])
def test_chips_have_the_scale_at_which_their_input_was_searched(tmp_path, zoom):
    write_review(tmp_path, {"a.png": [ship("accepted", 100, 101), ship("accepted", 500, 99)]}, zoom=zoom)
    assert learn(tmp_path) == 0
    for record in load_dataset(f"{tmp_path}/data:all").records:
        pixels = np.asarray(Image.open(record.path))
        rows, columns = np.nonzero(pixels > (SEA + SHIP) / 2)
        (box,) = record.boxes
        assert (box[2:] - box[:2]).tolist() == [16 * zoom, 6 * zoom]
        assert box == pytest.approx([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], abs=0.5)
        assert min(pixels.shape) >= 80 and pixels.min() >= SEA - 5


def test_chips_have_the_grey_levels_of_the_area_that_was_searched(tmp_path):
    write_review(tmp_path, {"a.tif": [ship("accepted", x, 100) for x in (50, 150)]}, 9000, focus=[0, 0, 200, 200])
    water_then_land = np.where(np.arange(9000) < 200, 0.05, 1) * amplitudes((200, 9000))
    Image.fromarray(water_then_land.astype(np.float32)).save(tmp_path / "a.tif")
    (file := tmp_path / "review.json").write_text(file.read_text().replace('"units": null', '"units": "amplitude"'))
    assert learn(tmp_path) == 0
    for record in load_dataset(f"{tmp_path}/data:all").records:
        assert np.median(Image.open(record.path)) == pytest.approx(25, abs=2)


def test_a_rough_mark_on_a_coarse_overview_gets_the_ships_own_box(tmp_path):
    rough = ship("added", 5004, 103, ends=[[5004, 103]] * 2, painted=[4990, 96, 5010, 102])
    write_review(tmp_path, {"a.png": [rough, ship("accepted", 100, 100)]}, width=6000)
    assert learn(tmp_path) == 0
    chip = chips_of(tmp_path)["a.png", "5004_103"]
    (record,) = load_dataset(f"{tmp_path}/data:{chip['split']}").records
    assert (record.boxes + chip["window"][:2] * 2).tolist() == [[4990, 96, 5010, 102]]


@pytest.mark.parametrize(
    ("first", "second", "x"),
    [({}, {}, 150), ({"mmsi": 7}, {"mmsi": 7}, 500), ({"lon": 179.999, "lat": 5}, {"lon": -179.999, "lat": 5}, 500)],
    ids=["overlap", "vessel", "place"],
)
def test_related_chips_are_never_split(tmp_path, capsys, first, second, x):
    pair = [ship("accepted", 100, 100, **first), ship("accepted", x, 100, **second)]
    write_review(tmp_path, {"a.png": pair})
    assert learn(tmp_path) == 1
    assert "two separate places" in capsys.readouterr().err
    assert not (tmp_path / "data").exists()
    write_review(tmp_path, {"a.png": [*pair, ship("accepted", 800, 100)]})
    assert learn(tmp_path) == 0
    one, other, far = (chips_of(tmp_path)["a.png", f"{at}_100"]["split"] for at in (100, x, 800))
    assert one == other != far


def test_whole_inputs_and_their_copies_share_a_split(tmp_path):
    write_review(tmp_path, {f"{n}.png": [ship("accepted", x, 100) for x in (100, 400, 700)] for n in range(10)})
    for copy in range(5):
        (tmp_path / f"{copy + 5}.png").write_bytes((tmp_path / f"{copy}.png").read_bytes())
    assert learn(tmp_path) == 0
    held_out = [int(source[0]) for (source, _), chip in chips_of(tmp_path).items() if chip["split"] == "val"]
    assert sorted(held_out) == [min(held_out)] * 3 + [min(held_out) + 5] * 3


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('{"format_version": 1', "file,label", "review.json is not a review"),
        ('"format_version": 1', '"format_version": 2', "format version 2"),
        ('"accepted"', '"maybe"', "'maybe' is none of"),
        ("[92, 97, 108, 103]", "[92, 97, 108]", "review.json is not a review"),
        ("[92, 97, 108, 103]", "[992, 97, 1008, 103]", "100_100 lies outside"),
        ('"band": null', '"zoom": 0, "band": null', "zoom is 0"),
        ('"band": null', '"focus": [0, 0, 901, 9], "band": null', "is no part of its input"),
        ("a.png", "gone.png", "gone.png is missing"),
        ('"width": 900', '"width": 901', "has 900 x 200 pixels"),
    ],
)
def test_a_bad_review_is_named_and_writes_nothing(tmp_path, capsys, old, new, message):
    write_review(tmp_path, {"a.png": [ship("accepted", 100, 100), ship("accepted", 500, 100)]})
    (file := tmp_path / "review.json").write_text(file.read_text().replace(old, new))
    assert learn(tmp_path) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "data").exists()


def test_the_printed_command_fine_tunes_the_shipped_model(tmp_path, capsys):
    write_review(
        tmp_path, {"a.png": [ship("accepted", 100, 100), ship("accepted", 400, 100), ship("rejected", 700, 90)]}
    )
    assert learn(tmp_path) == 0
    command = shlex.split(capsys.readouterr().out.splitlines()[-1])[1:]
    small = [
        "SOLVER.MAX_ITER",
        "2",
        "SOLVER.IMS_PER_BATCH",
        "1",
        "INPUT.MOSAIC.SIZE",
        "96",
        "DATALOADER.NUM_WORKERS",
        "0",
    ]
    assert main([*command, *small, "OUTPUT_DIR", str(tmp_path / "tuned")]) == 0
    assert (tmp_path / "tuned/model.safetensors").is_file()
    assert learn(tmp_path) == 1
    assert "is not empty" in capsys.readouterr().err
