import contextlib
import random

import pytest

from wdc_sparsercnn.data.checks import verify_images
from wdc_sparsercnn.data.datasets import load_dataset
from wdc_sparsercnn.data.formats.coco import read_coco
from wdc_sparsercnn.errors import InputError

LABELS = {"a b": [("ship", -1, 2, 10.5, 12), ("ship", 20, 4, 64, 32)], "c": [], "d": [("ship", 1, 1, 3, 4)]}
FORMATS = {"coco": "annotations.json", "voc": "Annotations", "yolo": "labels"}


@pytest.fixture
def load(write):
    def write_and_load(kind, labels=LABELS, **options):
        write.images("images", labels)
        getattr(write, kind)(FORMATS[kind], labels, **options)
        return load_dataset(str(write.root))

    return write_and_load


def change(section, **changes):
    """An edit of each entry of a COCO section: a value, or a function of the old one."""

    def edit(document):
        for entry in document[section]:
            entry.update({k: new(entry[k]) if callable(new) else new for k, new in changes.items()})

    return edit


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", FORMATS)
def test_random_labels_survive_every_format(load, write, labels_of, kind, seed):
    rng = random.Random(seed)
    names = ("cargo", "oil tanker", "tug")

    def box():
        x, y = rng.randrange(-4, 200) / 4, rng.randrange(-4, 80) / 4
        return rng.choice(names), x, y, x + rng.randrange(50) / 4, y + rng.randrange(40) / 4

    labels = {f"chip.{index}": [box() for _ in range(rng.randrange(5))] for index in range(6)}
    write.text("classes.txt", "\r\n".join(names))
    options = {"coco": {"categories": dict(zip(names, rng.sample(range(9), 3), strict=True))}}
    assert labels_of(load(kind, labels, **(options | {"voc": {}, "yolo": {"names": names}})[kind])) == labels


@pytest.mark.parametrize(
    ("kind", "edit"),
    [
        ("coco", change("images", id=str)),
        ("coco", change("annotations", image_id=float, category_id=str, area=None, iscrowd="0")),
        ("coco", change("images", file_name=lambda name: f"C:\\My data\\images\\{name[:-3]}JPG")),
        ("coco", change("images", width=None, height=0)),
        ("voc", lambda text: "\ufeff" + text.replace("\n", "\r\n")),
        ("voc", lambda text: text.replace("difficult>0", "Difficult>1").replace("/difficult", "/Difficult")),
        ("voc", lambda text: text.replace("ship", " Ship ", 1)),
        ("voc", lambda text: text.replace("<width>64", "<width>0")),
        ("yolo", lambda text: "\ufeff" + text.replace("\n", " \r\n\r\n").replace(" ", "\t")),
    ],
)
def test_other_spellings_give_the_same_records(load, write, labels_of, kind, edit):
    for litter in ("__MACOSX/images/._c.jpg", "images/Thumbs.db", "labels/._c.txt", "Annotations/._c.xml"):
        write.text(litter, "\0")
    dataset = load(kind, edit=edit)
    assert labels_of(dataset) == LABELS
    assert dataset.class_names == ["ship"]
    assert dataset.records[0].areas.tolist() == [115, 44 * 28]
    assert not dataset.records[0].crowd.any()
    verify_images(dataset)


@pytest.mark.parametrize(
    ("kind", "edit", "message"),
    [
        ("coco", change("annotations", category_id=7), r"json: annotations\[0\]: category_id 7 is not"),
        ("coco", change("annotations", image_id=7), "image_id 7 is not among"),
        ("coco", change("annotations", bbox=[1, 2, 3]), r"not \[x, y, width, height\]"),
        ("coco", change("annotations", bbox=[1, 2, 3, float("nan")]), "nan, not a usable number"),
        ("coco", change("annotations", bbox=[1, 2, -3, 4]), "negative width"),
        ("coco", change("images", id=0), "two images have the id 0"),
        ("coco", lambda document: document.pop("categories"), "named 'categories'"),
        ("voc", lambda text: text[:-5], r"a b\.xml: it is not valid XML"),
        ("voc", lambda text: text.replace("10.5", "10,5"), r"a b\.xml: object 1: <xmax> is '10,5'"),
        ("voc", lambda text: text.replace("bndbox", "robndbox"), "needs a <name> and a <bndbox>"),
        ("yolo", lambda text: text + "0 10 10 5 5", r"a b\.txt: line 3: coordinates must be fractions"),
        ("yolo", lambda text: "0 .5 .5 .1 .1 .9", "is not `class x y width height`"),
        ("yolo", lambda text: "1 .5 .5 .1 .1", "class 1 is not declared"),
    ],
)
def test_faults_name_the_file_and_the_cause(load, write, kind, edit, message):
    write.text("data.yaml", "names: [ship]")
    with pytest.raises(InputError, match=message):
        load(kind, edit=edit)


@pytest.mark.parametrize(("kind", "pattern"), [("coco", "*.json"), ("voc", "*/a*.xml"), ("yolo", "*/a*.txt")])
def test_damaged_label_files_load_or_raise_input_error(load, write, kind, pattern):
    load(kind)
    (path,) = write.root.glob(pattern)
    original, rng = path.read_bytes(), random.Random(0)
    for _ in range(100):
        start = rng.randrange(len(original))
        insert = rng.choice([b"", b"\xff", b"-", b"e999", b"null", b"[]", b"{}", b'"', b"\n", b"<"])
        path.write_bytes(original[:start] + insert + original[start + rng.randrange(4) :])
        with contextlib.suppress(InputError):
            load_dataset(str(write.root))


def test_deep_nesting_is_refused(write):
    with pytest.raises(InputError, match="nested too deeply"):
        read_coco(write.text("a.json", "[" * 100_000))


def test_coco_needs_no_images_and_keeps_areas_crowds_and_ids(write):
    labels = {"x": [("tug", -1, 0, 70, 5), ("cargo", 1, 1, 2, 2)]}
    path = write.coco("a.json", labels, {"tug": 9, "cargo": 0}, change("annotations", area=3.5, iscrowd=1))
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes())
    dataset = read_coco(path)
    (record,) = dataset.records
    assert (dataset.class_names, dataset.category_ids) == (["cargo", "tug"], [0, 9])
    assert record.boxes.tolist() == [[-1, 0, 70, 5], [1, 1, 2, 2]]
    assert (record.labels.tolist(), record.areas.tolist()) == ([1, 0], [3.5, 3.5])
    assert record.crowd.all()


def test_the_roboflow_placeholder_is_not_a_class(write):
    categories = [
        {"id": 0, "name": "ship", "supercategory": "none"},
        {"id": 1, "name": "ship", "supercategory": "ship"},
    ]
    path = write.coco("a.json", LABELS, edit=lambda document: document.update(categories=categories))
    assert read_coco(path).category_ids == [1]


def test_a_yolo_polygon_gives_its_extent(load):
    dataset = load("yolo", edit=lambda text: "0 0.25 0.5 0.5 0.25 0.75 0.5 0.5 1")
    assert dataset.records[0].boxes.tolist() == [[16, 8, 48, 32]]


@pytest.mark.parametrize("kind", ["voc", "yolo"])
def test_an_image_with_no_label_file_has_no_ships(load, write, labels_of, kind):
    write.images("images", ["e"], ".PNG")
    assert labels_of(load(kind)) == LABELS | {"e": []}


@pytest.mark.parametrize("kind", FORMATS)
def test_a_missing_image_is_named(load, write, kind):
    load(kind)
    (write.root / "images/d.jpg").unlink()
    with pytest.raises(InputError, match=r"d\.jpg: No such file"):
        verify_images(load_dataset(str(write.root)))


def test_verification_names_every_unusable_image(load, write):
    dataset = load("coco", edit=lambda document: document["images"][2].update(width=32, height=64))
    truncated = write.root / "images/c.jpg"
    truncated.write_bytes(truncated.read_bytes()[:-200])
    with pytest.raises(InputError, match=r"(?s)2 of 3.*c\.jpg: truncated.*d\.jpg: it is 64 x 32, .* 32 x 64"):
        verify_images(dataset)
