"""Listing folders without the litter that archives and file managers leave in them."""

import os
from pathlib import Path


def list_folder(folder: Path) -> tuple[list[str], list[str]]:
    """The sorted names of the subfolders and of the files. Both are empty if there is no such folder."""
    subfolders: list[str] = []
    files: list[str] = []
    if folder.is_dir():
        with os.scandir(folder) as entries:
            for entry in entries:
                if not entry.name.startswith(".") and entry.name != "__MACOSX":
                    (subfolders if entry.is_dir() else files).append(entry.name)
    return sorted(subfolders), sorted(files)


def list_files(folder: Path, suffixes: tuple[str, ...]) -> list[str]:
    """Sorted relative paths of the files at any depth that end in one of `suffixes`, in any letter case."""
    found: list[str] = []
    visited = set()
    pending = [""]
    while pending:
        prefix = pending.pop()
        # Links to folders are followed, so they may form a loop.
        if (real_folder := (folder / prefix).resolve()) not in visited:
            visited.add(real_folder)
            subfolders, files = list_folder(real_folder)
            found += [prefix + name for name in files if name.lower().endswith(suffixes)]
            pending += [f"{prefix}{name}/" for name in reversed(subfolders)]
    return sorted(found)
