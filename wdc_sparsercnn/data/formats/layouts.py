"""Recognising how a dataset folder is laid out, and which splits it has."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from wdc_sparsercnn.data.formats.coco import attach_images, read_coco
from wdc_sparsercnn.data.formats.labels import Faults, ImageAndLabelFile, faults_in, read_names
from wdc_sparsercnn.data.formats.locating import name_key, pair_files
from wdc_sparsercnn.data.formats.voc import read_voc
from wdc_sparsercnn.data.formats.yolo import find_class_names, read_yolo
from wdc_sparsercnn.data.records import LabelledImages
from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.imagery.images import IMAGE_SUFFIXES
from wdc_sparsercnn.imagery.listing import list_files, list_folder

MAX_NESTING = 4
MAX_FOLDERS = 2000
UNSPLIT = "all"

_USUAL_SPLIT = re.compile(r"(train|val|test|trainval)([_-].*)?")
_DECORATION = re.compile(r"^instances_?|[_.-]?annotations?[_.-]?|[_.-]coco$|(?<=[a-z])_?20\d\d$")
_SPLIT_ALIASES = {"": UNSPLIT, "training": "train", "valid": "val", "validation": "val", "testing": "test"}
_OTHER_COCO_TASKS = ("captions", "image_info", "panoptic", "person_keypoints")
_COCO_KEY = re.compile(rb'"(annotations|categories|file_name)"')
# The official downloads hold the same images several times over.
_PREFERRED_COPIES = ("bbox_ssdd", "coco_style", "hrsid_jpg")

SplitReader = Callable[[Faults], LabelledImages]


@dataclass(frozen=True)
class Layout:
    folder: Path
    format: str
    splits: dict[str, SplitReader]


def split_name(name: str) -> str:
    """`instances_train2017` is `train`, and `valid` is `val`."""
    name = _DECORATION.sub("", name.lower())
    return _SPLIT_ALIASES.get(name, name)


def find_layout(folder: Path) -> Layout:
    """The dataset in `folder`, or the one nearest below it, as archives often unpack into a subfolder."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    level = [folder]
    for _ in range(MAX_NESTING + 1):
        layouts = [layout for place in level if (layout := _layout_at(place) or _folder_per_split(place))]
        if len(layouts) > 1:
            found = ", ".join(str(layout.folder) for layout in layouts[:5])
            raise InputError(f"{folder} holds several datasets. Give one of them: {found}")
        if layouts:
            return layouts[0]
        level = [place / name for place in level for name in list_folder(place)[0]]
        level = [place for place in level if place.name.lower() in _PREFERRED_COPIES] or level
        if len(level) > MAX_FOLDERS:
            raise InputError(f"{folder} has too many subfolders to search. Give the dataset's own folder")
    raise InputError(
        f"{folder} holds no dataset, down to {MAX_NESTING} folders deep. "
        "Looked for COCO (annotations/*.json), VOC (Annotations/*.xml named as the files in JPEGImages/) "
        "and YOLO (labels/*.txt named as the files in images/)"
    )


def _layout_at(folder: Path) -> Layout | None:
    subfolders = {name.lower(): folder / name for name in list_folder(folder)[0]}
    return (
        _coco_layout(folder, subfolders)
        or _file_per_image_layout(folder, subfolders, "VOC", ".xml")
        or _file_per_image_layout(folder, subfolders, "YOLO", ".txt")
    )


def _folder_per_split(folder: Path) -> Layout | None:
    """`train/`, `valid/` and `test/`, each a dataset of its own, as Roboflow exports them."""
    parts = {name: part for name, place in _split_folders(folder).items() if (part := _layout_at(place))}
    formats = {part.format for part in parts.values()}
    if len(formats) != 1 or any(len(part.splits) != 1 for part in parts.values()):
        return None
    return Layout(folder, formats.pop(), {name: next(iter(p.splits.values())) for name, p in parts.items()})


def _split_folders(folder: Path) -> dict[str, Path]:
    return {split_name(name): folder / name for name in list_folder(folder)[0] if _is_split(name)}


def _is_split(name: str) -> bool:
    return _USUAL_SPLIT.fullmatch(split_name(name)) is not None


def _files(folder: Path | None, suffix: str | tuple[str, ...]) -> list[Path]:
    return [folder / n for n in list_folder(folder)[1] if n.lower().endswith(suffix)] if folder else []


def _coco_layout(folder: Path, subfolders: dict[str, Path]) -> Layout | None:
    files: dict[str, Path] = {}
    for path in _files(subfolders.get("annotations"), ".json") + _files(folder, ".json"):
        name = split_name(path.stem)
        if _is_coco_file(path) and files.setdefault(name, path) != path:
            raise InputError(f"{files[name]} and {path} are both the split '{name}'. Rename one")
    image_roots = [subfolders[name] for name in ("images", "jpegimages", "data") if name in subfolders]
    image_roots.append(folder)

    def read(name: str, path: Path, faults: Faults) -> LabelledImages:
        # SSDD's `test_inshore` may have no folder of its own, and then shares that of `test`.
        own_folders = [
            root / subfolder
            for wanted in (name, name.partition("_")[0])
            for root in image_roots
            for subfolder in list_folder(root)[0]
            if split_name(subfolder) == wanted
        ]
        own_folders += [place / "images" for place in own_folders]
        return attach_images(read_coco(path, None, faults), own_folders + image_roots, faults)

    def read_part_of_test(path: Path, faults: Faults) -> LabelledImages:
        wanted = {name_key(record.path.name) for record in read_coco(path, None, faults).records}
        test = read("test", files["test"], faults)
        return replace(test, records=[r for r in test.records if name_key(r.path.name) in wanted])

    splits: dict[str, SplitReader] = {name: partial(read, name, path) for name, path in files.items()}
    if "test" in files:
        for path in _files(subfolders.get("inshore_offshore"), ".json"):
            splits[f"test_{split_name(path.stem)}"] = partial(read_part_of_test, path)
    return Layout(folder, "COCO", splits) if splits else None


def _is_coco_file(path: Path) -> bool:
    if path.name.startswith(_OTHER_COCO_TASKS):
        return False
    # A file with a split's name is taken on trust, so that damage to it is reported and not passed over.
    if split_name(path.stem) in {"train", "val", "test", UNSPLIT}:
        return True
    with path.open("rb") as file:
        return _COCO_KEY.search(file.read(1 << 16)) is not None


def _file_per_image_layout(folder: Path, subfolders: dict[str, Path], kind: str, suffix: str) -> Layout | None:
    def pair(images: Path, ending: str = "") -> list[ImageAndLabelFile]:
        """Empty unless some label file matches an image."""
        for labels in (subfolders.get(f"annotations{ending}"), subfolders.get(f"labels{ending}"), images):
            if labels and list_files(labels, (suffix,)):
                pairs = pair_files(images, labels, suffix)
                if any(label_file and image.exists() for image, label_file in pairs):
                    return pairs
        return []

    images = subfolders.get("jpegimages") or subfolders.get("images")
    if not images and _files(folder, suffix) and _files(folder, IMAGE_SUFFIXES):
        # A preview picture and a README beside `train/` do not make a dataset of their own.
        images = None if _split_folders(folder) else folder
    everything = pair(images) if images else []
    splits = {}
    for name, place in subfolders.items():
        if name.startswith("jpegimages_") and (pairs := pair(place, name.removeprefix("jpegimages"))):
            splits[split_name(name.removeprefix("jpegimages_"))] = pairs
    if images and everything:
        for name, place in _split_folders(images).items():
            splits[name] = [entry for entry in everything if entry.image.parts[: len(place.parts)] == place.parts]
        if "imagesets" in subfolders or not splits:
            splits |= _listed_splits(folder, subfolders.get("imagesets"), images, everything)
        splits = splits or {UNSPLIT: everything}
    if not splits:
        return None
    if kind == "VOC":
        return Layout(folder, kind, {name: partial(read_voc, pairs) for name, pairs in splits.items()})
    labels = subfolders.get("labels", folder)
    above = [folder.parent] if _is_split(folder.name) else []
    names = find_class_names([folder, labels, *above, *_split_folders(labels).values()])
    return Layout(folder, kind, {name: partial(read_yolo, pairs, names) for name, pairs in splits.items()})


def _listed_splits(
    folder: Path, image_sets: Path | None, images: Path, pairs: list[ImageAndLabelFile]
) -> dict[str, list[ImageAndLabelFile]]:
    """Splits given as text files of image names: VOC's `ImageSets/Main/`, or YOLO's `train.txt`."""
    places = [folder, image_sets, image_sets / "Main"] if image_sets else [folder]
    label_files = {pair.label_file for pair in pairs}
    lists = [p for place in places for p in _files(place, ".txt") if _is_split(p.stem) and p not in label_files]
    by_name = {name_key(pair.image.relative_to(images).as_posix()): pair for pair in pairs} if lists else {}

    def find(name: str) -> ImageAndLabelFile:
        key = name_key(name)
        while key not in by_name and "/" in key:
            key = key.partition("/")[2]
        if key not in by_name:
            raise ValueError(f"it lists {name!r:.100}, but {images} has no such image")
        return by_name[key]

    splits = {}
    for path in lists:
        with faults_in(path):
            splits[split_name(path.stem)] = list(dict.fromkeys(map(find, read_names(path))))
    return splits
