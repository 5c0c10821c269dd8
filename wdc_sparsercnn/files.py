"""Writing files so that a crash or a full disk never leaves half of one."""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Open a binary file that takes the place of `path` only once it is whole and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """`atomic_write` for UTF-8 text."""
    with atomic_write(path) as file:
        file.write(text.encode())


def flush_to_disk(path: Path) -> None:
    """Return once the file would outlive a power cut."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def real_path(path: Path) -> Path:
    """`Path.resolve`, which before Python 3.13 raises RuntimeError at a loop of links."""
    return Path(os.path.realpath(path))


def unused_path(path: Path) -> Path:
    """`path`, or if that exists the first free one of `path_2`, `path_3` and so on."""
    numbered = (path.with_name(f"{path.name}_{number}") for number in itertools.count(2))
    return next(candidate for candidate in itertools.chain([path], numbered) if not candidate.exists())


def spreadsheet_text(text: str) -> str:
    """A CSV field that no spreadsheet runs as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text
