"""A split that a folder declares is kept, or the error says why not."""

import json

import pytest

from wdc_sparsercnn.cli import main
from wdc_sparsercnn.data.checks import verify_images
from wdc_sparsercnn.data.datasets import load_dataset
from wdc_sparsercnn.errors import InputError

# No rule of ours would divide these so.
TRAIN = {f"{number}": [("ship", number, 2, number + 8, 12)] for number in (1, 5, 9)}
HELD = {f"{number}": [("ship", number, 2, number + 8, 12)] for number in (2, 3)}
BOTH = TRAIN | HELD


@pytest.fixture
def read(write, labels_of):
    def labels(split):
        verify_images(dataset := load_dataset(f"{write.root}:{split}"))
        return labels_of(dataset)

    return labels


def yolo(write, images, labels):
    write.images(images, labels)
    write.yolo(images.replace("images", "labels"), labels)


@pytest.mark.parametrize(
    ("train", "test", "labels", "lists"),
    [
        ("JPEGImages_sub", "JPEGImages_sub", "Annotations_sub", "ImageSets/Main"),
        ("JPEGImages_sub_train", "JPEGImages_sub_test", "Annotations_sub", None),
        ("JPEGImages_sub_train", "JPEGImages_sub_test", "Annotations_sub", "ImageSets/Main"),
        ("JPEGImages_sub/JPEGImages_sub_train", "JPEGImages_sub/JPEGImages_sub_test", "Annotations_sub", None),
        ("JPEGImages_sub_train/" * 2, "JPEGImages_sub_test/" * 2, "Annotations_sub/" * 2, "."),
        ("JPEGImages_sub_train", "JPEGImages_sub_test", "Annotations_sub_{}", None),
    ],
)
@pytest.mark.parametrize("with_scenes", [False, True])
def test_ls_ssdd_keeps_its_official_split(write, read, train, test, labels, lists, with_scenes):
    if with_scenes:
        write.images("JPEGImages", ["01", "11"])
        write.voc("Annotations", {"01": TRAIN["1"], "11": HELD["2"]})
    for name, folder, members in (("train", train, TRAIN), ("test", test, HELD)):
        write.images(folder, members)
        write.voc(labels.format(name), members)
        if lists:
            write.text(f"{lists}/{name}.txt", "\r\n".join(members))
    if lists:
        write.text(f"{lists}/test_inshore.txt", "3")
        assert read("test_inshore") == {"3": HELD["3"]}
    assert (read("train"), read("test"), read("all")) == (TRAIN, HELD, BOTH)


@pytest.mark.parametrize(
    ("train", "val", "text"),
    [
        ("images/a", "images/b", "train: images/a\nval: images/b"),
        ("images/a", "images/b", "path: ../datasets/ships\ntrain: images/a/\nval: ./images/b\ntest:"),
        ("a/images", "b/images", "train: ../a/images\nval: ../b/images\ntest: ../test/images"),
        ("a/images", "b/images", "Train: D:\\ships\\a\\images\nvalid: D:\\ships\\b\\images"),
        ("set/images/a", "set/images/b", "path: set\ntrain: [images/a]\nval:\n  - images/b"),
        ("a", "b", "train: a\nval: b"),
        ("images", "images/b", "train: images\nval: images/b"),
        ("images/val", "images/train", "train: images/val\nval: images/train"),
        ("images/train", "images/test", "train: images/train\nval: images/test"),
        ("train/images", "b/images", "val: b/images"),
        ("images", "images", "train: lists/one.txt\nval: lists/two.txt"),
        ("a/images", "b/images", "train: lists/one.txt\nval: lists/two.txt"),
    ],
)
def test_a_yaml_gives_the_splits(write, read, train, val, text):
    for folder, members, file in ((train, TRAIN, "one"), (val, HELD, "two")):
        yolo(write, folder, members)
        write.text(f"lists/{file}.txt", "\n".join(f"/elsewhere/{folder}/{stem}.jpg" for stem in members))
    write.text("args.yaml", "epochs: 3\nval: true")
    write.text("ships.yaml", f"{text}\nnames: [ship]")
    assert (read("train"), read("val"), read("all")) == (TRAIN, HELD, BOTH)


def test_a_yaml_joins_folders_and_keeps_one_of_empty_sea(write, read):
    yolo(write, "a/images", TRAIN)
    yolo(write, "b/images", HELD)
    write.images("sea/images", ["7"])
    write.text("data.yaml", "train: [a/images, sea/images]\nval: b/images")
    assert read("train") == TRAIN | {"7": []}


def test_a_yaml_may_train_on_a_folder_called_test(write, read):
    for folder, members in (("train", TRAIN), ("test", HELD), ("val", {"7": []})):
        yolo(write, f"images/{folder}", members)
    write.text("data.yaml", "train: [images/train, images/test]\nval: images/val")
    assert read("train") == BOTH
    with pytest.raises(InputError, match="has no split 'test'"):
        read("test")


def test_no_training_set_is_cut_from_a_part_of_a_test_set(write, read):
    write.coco("test_inshore.json", BOTH)
    with pytest.raises(InputError, match="has no split 'train'"):
        read("train")


def test_a_yaml_that_repeats_one_folder_declares_no_split(write, read):
    yolo(write, "images", BOTH)
    write.text("data.yaml", "train: images\nval: images\nnames: [ship]")
    assert (set(read("test")), set(read("val"))) == ({"1", "9"}, {"5"})


def test_a_missing_split_is_not_replaced_by_a_rule(write, read, capsys):
    yolo(write, "images/a", TRAIN)
    write.text("data.yaml", "train: images/a\nval: ../valid/images")
    assert read("train") == TRAIN
    with pytest.raises(InputError, match=r"'val' .* cannot be used: .*data\.yaml gives it as \.\./valid/images"):
        read("val")
    assert main(["check-data", str(write.root)]) == 0
    assert "splits that cannot be used: 1" in capsys.readouterr().out


def test_a_split_folder_with_no_labels_is_not_replaced_by_a_rule(write, read):
    yolo(write, "train/images", TRAIN)
    write.images("valid/images", HELD)
    with pytest.raises(InputError, match="valid has no labelled image"):
        read("val")


def test_yamls_that_disagree_are_named(write, read):
    yolo(write, "images/a", TRAIN)
    yolo(write, "images/b", HELD)
    write.text("fold1.yaml", "train: images/b\nval: images/a\nnames: [tug]")
    second = write.text("fold2.yaml", "train: images/a\nval: images/b\nnames: [ship]")
    with pytest.raises(InputError, match=r"fold1\.yaml and .*fold2\.yaml give different splits"):
        read("train")
    second.rename(second.with_stem("data"))
    assert read("train") == TRAIN


@pytest.mark.parametrize("layout", ["images/{}", "{}/images"])
@pytest.mark.parametrize("name", ["val.json", "annotations/instances_val2017.json", "train.json", "notes.json"])
@pytest.mark.parametrize("content", [[{"file_name": "2.jpg", "score": 1}], {"categories": []}, None])
def test_a_stray_json_hides_no_dataset(write, read, layout, name, content):
    yolo(write, layout.format("train"), TRAIN)
    yolo(write, layout.format("val"), HELD)
    file = write.coco(name, HELD)
    if content:
        file.write_text(json.dumps(content))
    assert (read("train"), read("val")) == (TRAIN, HELD)


def test_a_coco_split_of_unsplit_yolo_labels_is_an_error(write, read):
    yolo(write, "images", BOTH)
    write.coco("val.json", HELD)
    with pytest.raises(InputError, match="YOLO labels with no splits, and COCO labels of only val"):
        read("train")


@pytest.mark.parametrize("lists", ["{}.txt", "splits/{}.txt", "imagesets/main/{}.txt", "autosplit_{}.txt"])
@pytest.mark.parametrize(("kind", "labels"), [("coco", "annotations.json"), ("voc", "Annotations"), ("yolo", "labels")])
def test_lists_divide_every_format(write, read, kind, labels, lists):
    write.images("images", BOTH)
    getattr(write, kind)(labels, BOTH)
    for name, members in (("train", TRAIN), ("val", HELD)):
        write.text(lists.format(name), "\n".join(members))
    assert (read("train"), read("val")) == (TRAIN, HELD)


@pytest.mark.parametrize(
    ("images", "labels"),
    [("images/{}", "labels"), ("images", "labels/{}"), ("images_{}", "labels_{}"), ("images/x/{}", "labels/x/{}")],
)
def test_subfolders_on_either_side_divide(write, read, images, labels):
    for name, members in (("train", TRAIN), ("val", HELD)):
        write.images(images.format(name), members)
        write.yolo(labels.format(name), members)
    assert (read("train"), read("val")) == (TRAIN, HELD)


def test_subfolders_divide_one_coco_file(write, read):
    write.images("images/train", TRAIN)
    write.images("images/val", HELD)
    write.coco("labels.json", {f"{'val' if stem in HELD else 'train'}/{stem}": boxes for stem, boxes in BOTH.items()})
    assert (read("train"), read("val")) == (TRAIN, HELD)


def test_split_copies_come_before_the_pool_beside_them(write, read):
    for folder, members in (("images", BOTH), ("train/images", TRAIN), ("valid/images", HELD)):
        yolo(write, folder, members)
    assert (read("train"), read("val")) == (TRAIN, HELD)


def test_a_list_never_takes_a_namesake_from_another_split(write, read):
    yolo(write, "images/train", TRAIN)
    write.text("val.txt", "images/val/1.jpg")
    with pytest.raises(InputError, match=r"val\.txt: it lists 'images/val/1\.jpg'"):
        read("val")


@pytest.mark.parametrize("file", ["data/ImageSets/Main/ship_val.txt", "data/val.csv", "val.txt", "data.yaml"])
def test_a_declaration_that_cannot_be_read_is_an_error(write, read, file):
    yolo(write, "data/images", BOTH)
    write.text(file, "train: x\nval: y")
    with pytest.raises(InputError, match=f"{file} seems to declare a split"):
        read("train")
