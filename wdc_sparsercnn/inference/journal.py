"""Results of finished work, kept on disk so that an interrupted run need not repeat it."""

import hashlib
import json
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wdc_sparsercnn.data.formats.labels import faults_in, read_json
from wdc_sparsercnn.files import write_text


@dataclass(frozen=True)
class Journal:
    folder: Path | None = None  # None keeps nothing

    def under(self, *facts: object) -> "Journal":
        """A journal for work that holds only while `facts` do."""
        return Journal(self.folder and self.folder / hashlib.sha256(ascii(facts).encode()).hexdigest()[:24])

    def begin(self) -> None:
        if self.folder is not None:
            self.folder.mkdir(parents=True, exist_ok=True)

    @property
    def is_begun(self) -> bool:
        return self.folder is not None and self.folder.exists()

    @property
    def has_entries(self) -> bool:
        return self.folder is not None and any(self.folder.rglob("*.json"))

    def remove_others(self) -> None:
        for other in self.folder.parent.iterdir() if self.folder else ():
            if other != self.folder:
                shutil.rmtree(other, ignore_errors=True)

    def remove(self) -> None:
        """With the folder that holds it, if that is then empty. Processes that share it may all try."""
        if self.folder is not None:
            shutil.rmtree(self.folder, ignore_errors=True)
            with suppress(OSError):
                self.folder.parent.rmdir()

    def read(self, name: str) -> Any:
        """None if it was not written."""
        if self.folder is None or not (file := self.folder / f"{name}.json").exists():
            return None
        with faults_in(file):
            return read_json(file)

    def write(self, name: str, value: Any) -> None:
        if self.folder is not None:
            write_text(self.folder / f"{name}.json", json.dumps(value))


def stamp(path: Path) -> list[tuple[str, int, int]]:
    """What changes when a file, or anything in a folder, is replaced."""
    files = sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]
    return [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
