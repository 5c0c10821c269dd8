"""The splits that a folder declares: by its subfolders' names, by lists of images, or in a dataset YAML."""

import posixpath
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

from wdc_sparsercnn.data.formats.labels import ImageAndLabelFile, faults_in, read_bytes, read_names, read_yaml
from wdc_sparsercnn.data.formats.locating import files_in, name_key
from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.imagery.listing import list_folder

UNSPLIT = "all"
MAIN_SPLITS = ("train", "val", "test")

_USUAL_SPLIT = re.compile(r"(train|val|test|trainval)([_-].*)?")
_DECORATION = re.compile(
    r"^instances_?|^((jpeg)?images(_sub)?|labels|autosplit)[_-]|[_.-]?annotations?[_.-]?|[_.-]coco$|(?<=[a-z])_?20\d\d$"
)
_SPLIT_ALIASES = {"": UNSPLIT, "training": "train", "valid": "val", "validation": "val", "testing": "test"}
_LIST_FOLDERS = ("imagesets", "main", "splits")
_YAML_SPLIT_KEY = re.compile(rb"\b(train|val|valid)[\"']?\s*:", re.IGNORECASE)

Pairs = list[ImageAndLabelFile]


def split_name(name: str) -> str:
    """`instances_train2017` is `train`, and `valid` is `val`."""
    name = _DECORATION.sub("", name.lower())
    return _SPLIT_ALIASES.get(name, name)


def is_split(name: str) -> bool:
    """Whether a file's stem or a folder's name is that of a split."""
    return _USUAL_SPLIT.fullmatch(split_name(name)) is not None


def split_folders(folder: Path) -> dict[str, Path]:
    """The subfolders that are named as splits, by split."""
    return {split_name(name): folder / name for name in list_folder(folder)[0] if is_split(name)}


class Declarations:
    """What the files of `folder` say about its splits.

    Attributes:
        yaml: the dataset YAML that gives paths, if there is one.
        lists: text files of image names, such as VOC's `ImageSets/Main/train.txt`.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.yaml, self._entries = _dataset_yaml(folder)
        self._texts = [file for place in _list_folders(folder) for file in files_in(place, (".txt", ".csv"))]
        self.lists = [file for file in self._texts if is_split(file.stem) and file.suffix.lower() == ".txt"]
        self._split_of_folder = cache(self._read_split_of_folder)

    def image_folders(self) -> list[list[Path]]:
        """For each split of the YAML, the folders that it names, itself or through its lists."""
        by_split = []
        for entries in self._entries.values():
            names = set()
            for entry in entries:
                if (place := self._locate(entry)) and place.is_file():
                    with faults_in(place):
                        names |= {posixpath.dirname(line.replace("\\", "/")) for line in read_names(place)} - {"", "."}
                else:
                    names.add(entry)
            by_split.append([place for name in sorted(names) if (place := self._locate(name)) and place.is_dir()])
        return by_split

    def hints(self) -> list[Path]:
        """The files that seem to declare a split, whether or not they can be read as one."""
        named = [
            file
            for file in self._texts
            if any(map(is_split, re.split(r"[\W_]+", file.stem))) and not re.search(r"\d$", split_name(file.stem))
        ]
        return named + ([self.yaml] if self.yaml and len(self._entries) > 1 else [])

    def assign(self, pairs: Pairs) -> tuple[dict[str, Pairs], dict[str, str]]:
        """Divide `pairs`. For one split the YAML comes first, then a list, then the subfolders' names.

        Returns:
            The pairs of each split, and for each that is declared but cannot be had, the reason.
        """
        splits: dict[str, Pairs] = {}
        for pair in pairs:
            if name := self._split_of(pair):
                splits.setdefault(name, []).append(pair)
        for place in filter(None, map(self._locate, self._entries.get("train", ()))):
            if (name := self._split_of_folder(place)) in {"val", "test"}:  # the YAML trains on it, whatever its name
                splits.pop(name, None)
        label_files = {pair.label_file for pair in pairs}
        listed = {split_name(file.stem): file for file in self.lists if file not in label_files}
        unusable = {}
        for name, entries in self._entries.items():
            parts = [self._select(entry, name, pairs) for entry in entries]
            if all(parts):
                splits[name] = list(dict.fromkeys(pair for part in parts for pair in part))
                listed.pop(name, None)
            elif any(parts) or name not in {*splits, *listed}:
                unusable[name] = f"{self.yaml} gives it as {entries[parts.index([])]}, which has no labelled image"
        splits |= {name: self._read_list(file, name, pairs) for name, file in listed.items()}
        splits = {name: members for name, members in splits.items() if name not in unusable}
        if "train" in splits and "train" not in listed:  # its folder may hold the others
            held_out = {pair for name in ("val", "test") for pair in splits.get(name, ())}
            splits["train"] = [pair for pair in splits["train"] if pair not in held_out]
        if len(self._entries) == 1 and splits == {"train": pairs} and not any(map(self._split_of, pairs)):
            return {}, unusable  # one folder for everything
        return splits, unusable

    def _locate(self, entry: str) -> Path | None:
        """YAMLs often hold paths of another machine, so leading folders may be dropped, but never a split's."""
        parts = PurePosixPath(entry).parts
        last_split = max((index for index, part in enumerate(parts) if is_split(part)), default=len(parts) - 1)
        places = (self.folder.joinpath(*parts[start:]) for start in range(max(last_split, 0) + 1))
        return next((place for place in places if place.exists()), None)

    def _select(self, entry: str, name: str, pairs: Pairs) -> Pairs:
        if (place := self._locate(entry)) and place.is_file():
            return self._read_list(place, name, pairs)
        return [pair for pair in pairs if pair.image.parts[: len(place.parts)] == place.parts] if place else []

    def _read_split_of_folder(self, place: Path) -> str | None:
        parts = place.relative_to(self.folder).parts if place.is_relative_to(self.folder) else ()
        # Further down, `test_site` is more likely a place than a split.
        names = [x for depth, x in enumerate(map(split_name, parts)) if x in MAIN_SPLITS or (depth < 2 and is_split(x))]
        return names[0] if names else None

    def _split_of(self, pair: ImageAndLabelFile) -> str | None:
        return next(filter(None, (self._split_of_folder(file.parent) for file in pair if file)), None)

    def _read_list(self, file: Path, name: str, pairs: Pairs) -> Pairs:
        by_name: dict[str, Pairs] = {}
        for pair in pairs:
            by_name.setdefault(name_key(pair.image.name), []).append(pair)

        def find(line: str) -> ImageAndLabelFile:
            *folders, base = name_key(line).split("/")
            allowed = {split_name(folder) for folder in folders if is_split(folder)}

            def distance(pair: ImageAndLabelFile) -> tuple[int, bool, bool, int]:
                own = [part.casefold() for part in pair.image.parent.parts]
                shared = len(posixpath.commonprefix([own[::-1], folders[::-1]]))
                return -shared, self._split_of(pair) != name, self._split_of(pair) is not None, len(own)

            found = [pair for pair in by_name.get(base, ()) if not allowed or self._split_of(pair) in {None, *allowed}]
            if not found:
                raise ValueError(f"it lists {line!r:.100}, but {self.folder} has no such image")
            if len(found) > 1:
                found.sort(key=distance)
                if distance(found[0]) == distance(found[1]):
                    raise ValueError(f"it lists {line!r:.100}, which could be {found[0].image} or {found[1].image}")
            return found[0]

        with faults_in(file):
            return list(dict.fromkeys(map(find, read_names(file))))


def _list_folders(folder: Path, depth: int = 2) -> list[Path]:
    below = [folder / name for name in list_folder(folder)[0] if name.lower() in _LIST_FOLDERS] if depth else []
    return [folder, *(place for subfolder in below for place in _list_folders(subfolder, depth - 1))]


def _dataset_yaml(folder: Path) -> tuple[Path | None, dict[str, Sequence[str]]]:
    """The YAML that gives the folder's splits, and each split's paths."""
    found = {}
    for file in files_in(folder, (".yaml", ".yml")):
        with faults_in(file):
            if _YAML_SPLIT_KEY.search(read_bytes(file)) and (entries := _split_entries(read_yaml(file))):
                found[file] = entries
    found = {file: entries for file, entries in found.items() if file.stem.lower() == "data"} or found
    if len(set(map(repr, found.values()))) > 1:
        raise InputError(f"{' and '.join(map(str, found))} give different splits. Name the one to use data.yaml")
    return next(iter(found.items()), (None, {}))


def _split_entries(document: dict[str, Any]) -> dict[str, Sequence[str]]:
    given = {split_name(key): value for key, value in document.items() if split_name(key) in MAIN_SPLITS}
    is_training_config = not all(isinstance(given.get(name), str | list) for name in ("train", "val"))
    if is_training_config and not document.keys() & {"names", "nc"}:
        return {}
    root = str(document.get("path") or "").replace("\\", "/")
    entries: dict[str, Sequence[str]] = {}
    for name in MAIN_SPLITS:
        paths = value if isinstance(value := given.get(name, ""), list) else [value]
        if not all(isinstance(path, str) for path in paths):
            raise ValueError(f"'{name}' must be a path or a list of paths")
        paths = [posixpath.join(root, path.replace("\\", "/")) for path in paths if path not in {"", "~", "null"}]
        paths = sorted(map(posixpath.normpath, paths))
        if paths and paths != entries.get("train"):  # Ultralytics needs a `val`, so unsplit folders repeat `train`
            entries[name] = paths
    return entries
