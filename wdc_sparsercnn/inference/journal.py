"""Results of finished work, kept on disk so that an interrupted run need not repeat it."""

import hashlib
import json
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wdc_sparsercnn.files import real_path


@dataclass(frozen=True)
class Journal:
    """Named JSON values, each in a file of `folder` with its checksum."""

    folder: Path

    def valid_while(self, *facts: object) -> "Journal":
        """A journal inside this one, which is found again only by `facts` that print the same."""
        return Journal(self.folder / _digest(ascii(facts).encode()).decode()[:24])

    def read(self, name: str) -> Any:
        """None if it was not written, or is damaged: either way that work is done again."""
        with suppress(OSError):
            checksum, _, content = (self.folder / name).read_bytes().partition(b"\n")
            return json.loads(content) if checksum == _digest(content) else None
        return None

    def write(self, name: str, value: Any) -> None:
        """The checksum stands in for a flush to disk, which would slow a folder of chips."""
        self.folder.mkdir(parents=True, exist_ok=True)
        content = json.dumps(value).encode()
        (self.folder / name).write_bytes(_digest(content) + b"\n" + content)

    def clear(self, keep: "Journal | None" = None) -> None:
        """Delete it all, or all but `keep`, one of the journals inside it."""
        for folder in set(self.folder.iterdir()) - {keep.folder} if keep else [self.folder]:
            shutil.rmtree(folder, ignore_errors=True)


def stamp(path: Path) -> list[tuple[str, int, int]]:
    """What changes when a file, the sidecar with its georeferencing and units, or anything in a folder is replaced."""
    others = sorted(path.rglob("*")) if path.is_dir() else [Path(f"{path}.aux.xml")]
    files = [path] * (not path.is_dir()) + list(filter(os.path.isfile, others))
    return [(str(real_path(file)), (status := file.stat()).st_size, status.st_mtime_ns) for file in files]


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
