import pytest

from wdc_sparsercnn.data.checks import verify_images
from wdc_sparsercnn.data.datasets import load_dataset
from wdc_sparsercnn.errors import InputError

ALL = {f"{number:06d}": [("ship", number, 2, number + 8, 12)] for number in range(1, 11)}


def pick(*numbers):
    return {stem: boxes for stem, boxes in ALL.items() if int(stem) in numbers}


SPLITS = {"train": pick(2, 3, 4, 5, 6, 7, 8, 10), "test": pick(1, 9)}
SSDD = SPLITS | {"test_inshore": pick(1), "test_offshore": pick(9)}


def coco_style(write, folder):
    for split, labels in SSDD.items():
        write.coco(f"{folder}/annotations/{split}.json", labels, {"ship": 0})
        write.images(f"{folder}/images/{split}", labels)


def bare_voc(write, folder, ending="", labels=ALL):
    write.voc(f"{folder}/Annotations{ending}", labels)
    write.images(f"{folder}/JPEGImages{ending}", labels)


def voc_with_lists(write, folder):
    bare_voc(write, folder)
    write.images(f"{folder}/JPEGImages_BBox_GT", ALL)
    for split, labels in SSDD.items():
        write.text(f"{folder}/ImageSets/Main/{split}.txt", "\r\n".join(labels))


def voc_with_folders(write, folder):
    for split, labels in SSDD.items():
        bare_voc(write, folder, f"_{split}", labels)


def official_download(write, folder):
    folder += "/Official-SSDD-OPEN/Official-SSDD-OPEN"
    coco_style(write, f"{folder}/BBox_SSDD/coco_style")
    voc_with_lists(write, f"{folder}/BBox_SSDD/voc_style")
    for other in ("BBox_RBox_PSeg_SSDD", "PSeg_SSDD", "RBox_SSDD"):
        bare_voc(write, f"{folder}/{other}/voc_style", labels=pick(1))


@pytest.mark.parametrize("layout", [coco_style, voc_with_lists, voc_with_folders, official_download, bare_voc])
def test_ssdd_loads_as_it_unpacks(write, labels_of, monkeypatch, layout):
    layout(write, "ssdd")
    monkeypatch.setenv("DETECTRON2_DATASETS", str(write.root))
    held_out = {"minitrain": pick(2, 3, 4, 6, 7, 8, 10), "val": pick(5)}
    for split, labels in ((SPLITS if layout is bare_voc else SSDD) | held_out).items():
        for name in (f"ssdd_{split}", f"{write.root}/ssdd:{split}"):
            dataset = load_dataset(name)
            assert labels_of(dataset) == labels
            assert dataset.category_ids == [0]
            assert all(r.path.is_file() and "_GT" not in str(r.path) for r in dataset.records)


def test_the_random_split_follows_the_seed_and_not_the_layout(write, labels_of):
    coco_style(write, "a/ssdd")
    bare_voc(write, "b/ssdd")
    train, test = (load_dataset(f"ssdd_random_{split}", write.root / "a") for split in ("train", "test"))
    assert (len(train.records), len(test.records)) == (8, 2)
    assert labels_of(train) | labels_of(test) == ALL
    assert len({record.image_id for record in train.records + test.records}) == 10
    assert labels_of(load_dataset("ssdd_random_test", write.root / "b")) == labels_of(test)
    assert labels_of(load_dataset("ssdd_random_test", write.root / "a", split_seed=1)) != labels_of(test)


@pytest.mark.parametrize(("images", "suffix"), [("HRSID_JPG/JPEGImages", ".jpg"), ("HRSID_png/images", ".png")])
def test_hrsid_loads_as_it_unpacks(write, labels_of, images, suffix):
    folder = f"hrsid/{images.partition('/')[0]}"
    write.images(f"hrsid/{images}", ALL, suffix)
    for split, labels in (SPLITS | {"train_test": ALL}).items():
        write.coco(f"{folder}/annotations/{split}2017.json", labels)
    write.coco(f"{folder}/inshore_offshore/inshore.json", pick(1, 2))
    write.coco(f"{folder}/inshore_offshore/offshore.json", pick(9))
    for split, labels in SSDD.items():
        dataset = load_dataset(f"hrsid_{split}", write.root)
        assert labels_of(dataset) == labels
        verify_images(dataset)


@pytest.mark.parametrize(
    ("kind", "images", "labels"),
    [
        ("coco", "{}", "{}/_annotations.coco.json"),
        ("coco", "{}2017", "annotations/instances_{}2017.json"),
        ("coco", "images", "{}.json"),
        ("coco", "{}/data", "{}/labels.json"),
        ("voc", "{}", "{}"),
        ("voc", "images/{}", "annotations/{}"),
        ("yolo", "{}/images", "{}/labels"),
        ("yolo", "images/{}", "labels/{}"),
        ("yolo", "{}", "{}"),
    ],
)
def test_common_exports_load_with_one_class_list(write, labels_of, kind, images, labels):
    splits = {"train": {"a": [("tug", 1, 2, 3, 4)], "b": [("cargo", 4, 4, 8, 8)]}}
    splits["valid"] = {"c": [("tug", 2, 2, 6, 6)]}
    write.text("data.yaml", "train: ../train/images\nnames:\n  0: cargo\n  1: tug\n")
    write.text("README.roboflow.txt", "Exported")
    for split, categories in (("train", {"cargo": 1, "tug": 2}), ("valid", {"tug": 1})):
        options = {"coco": [categories], "voc": [], "yolo": [("cargo", "tug")]}[kind]
        write.images(images.format(split), splits[split])
        getattr(write, kind)(labels.format(split), splits[split], *options)
    for asked, split in (("train", "train"), ("val", "valid"), ("valid", "valid")):
        dataset = load_dataset(f"{write.root}:{asked}")
        assert labels_of(dataset) == splits[split]
        assert dataset.class_names == ["cargo", "tug"]
        verify_images(dataset)
    assert dataset.category_ids[1] == 1


def test_yolo_lists_choose_the_images(write, labels_of):
    write.images("images", ALL)
    write.yolo("labels", ALL)
    write.text("train.txt", "./images/000002.jpg\nD:\\data\\images\\000003.JPG\n")
    assert labels_of(load_dataset(f"{write.root}:train")) == pick(2, 3)
    write.text("train.txt", "./images/000099.jpg")
    with pytest.raises(InputError, match=r"train\.txt: it lists .*000099"):
        load_dataset(f"{write.root}:train")


def test_a_missing_dataset_says_where_it_looked_and_where_to_get_it(tmp_path):
    with pytest.raises(InputError, match=rf"(?s){tmp_path}/hrsid.*github\.com/chaozhong2010/HRSID"):
        load_dataset("hrsid_test", tmp_path)
    with pytest.raises(InputError, match="Did you mean ssdd_train"):
        load_dataset("ssdd_trian")


@pytest.mark.parametrize(
    ("name", "message"),
    [("a", "several splits.*test, .*train"), ("a:tset", "no split 'tset'"), ("", "several datasets")],
)
def test_an_ambiguous_name_lists_the_choices(write, name, message):
    coco_style(write, "a")
    bare_voc(write, "b")
    with pytest.raises(InputError, match=message):
        load_dataset(f"{write.root}/{name}")


@pytest.mark.parametrize(
    ("split", "images", "ships"),
    [("train", 928, 2041), ("test", 232, 546), ("test_inshore", 46, 172), ("test_offshore", 186, 374)],
)
def test_real_ssdd_has_its_published_counts(real_data, split, images, ships):
    records = load_dataset(f"ssdd_{split}", real_data).records
    assert (len(records), sum(len(record.boxes) for record in records)) == (images, ships)
    assert all(record.path.is_file() for record in records)


def test_the_real_hrsid_sample_verifies(real_data):
    dataset = load_dataset(f"{real_data}/hrsid_sample:all")
    assert (len(dataset.records), max(len(record.boxes) for record in dataset.records)) == (19, 127)
    verify_images(dataset)
