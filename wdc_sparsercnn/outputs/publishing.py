"""The one rule for every verb's outputs. docs/outputs.md states it for users.

A run locks its folder, replaces only files that the same verb wrote there and that nobody has changed since, and
publishes its outputs together or not at all. A verb that fills a folder does this:

    with OutputFolder(path, "simulate").locked() as folder:
        folder.check(["labels.json"])  # to fail before the work; publishing checks again
        with folder.publishing() as stage:
            (stage / "labels.json").write_text(text)

A verb whose files the user names one by one uses `output_files`.
"""

import hashlib
import json
import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.files import flush_to_disk, real_path, write_text

FORMAT_VERSION = 1
_ANY_CONTENT = ""  # the digest of a file that grows in place
_ONE_GO_SECONDS = 10


class OutputFolder:
    """One verb's files in one folder. A file's name is its POSIX path from the folder.

    All state is on disk, so any number of these may stand for one folder. Change it only under `locked`.

    Args:
        path: the folder, which need not exist.
        verb: whose files they are. To each verb, another's files are the user's.
        file: the name of the only file to write. The lock is then that file's, and the folder stays free.
    """

    def __init__(self, path: Path, verb: str, file: str = "") -> None:
        self.path, self.verb, self._title = path, verb, path / file
        self.private = path / (f".{file}.wdc" if file else ".wdc")  # for the lock, the record and unfinished work
        self._record = self.private / f"{verb}.json"
        self._staged, self._replaced, self._arriving = (self.private / x for x in ("staged", "replaced", "arriving"))

    @contextmanager
    def locked(self, *, wait: bool = False) -> Iterator[Self]:
        """Keep other runs out until this block or process ends. A run that writes nothing leaves nothing behind."""
        _check_folder(self.path)
        made = [self.private, *(folder for folder in self.private.parents if not folder.exists())]
        self.private.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.private / "lock").acquire(blocking=wait)
        except Timeout:
            raise InputError(f"{self._title} is in use by a run that is still going") from None
        with lock:
            try:
                self._roll_back()  # what a killed run left
                yield self
            finally:
                with suppress(OSError):
                    (self.private / "lock").unlink()
                    for folder in made:
                        folder.rmdir()

    def recorded(self) -> dict[str, str]:
        """The SHA-256 of each file that the verb wrote here, by name. A damaged record vouches for none."""
        try:
            record = json.loads(self._record.read_bytes())
            version, files = int(record["format_version"]), dict(record["files"])
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            return {}
        if version > FORMAT_VERSION:
            raise InputError(f"{self._record} has format version {version}: it needs a newer wdc-sparsercnn")
        return {name: digest for name, digest in files.items() if _is_inside(name)}

    def ours(self, names: Iterable[str] | None = None) -> set[str]:
        """Those of `names`, by default of all, that the verb wrote and that are still as it left them."""
        record = self.recorded()
        return {name for name in (record if names is None else names) if _matches(self.path / name, record.get(name))}

    def check(self, names: Collection[str], inputs: Iterable[Path] = ()) -> None:
        """Raise InputError unless each of `names` is free or ours, and none is one of the run's `inputs`."""
        taken = [name for name in names if _is_taken(self.path / name)]
        read, ours = {_identity(path) for path in inputs if taken} - {None}, self.ours(taken)
        for name in taken:
            file = self.path / name
            if _identity(file) in read:
                raise InputError(f"{file} is an input of this run. Choose another output.")
            if name not in ours:
                why = "has changed since" if name in self.recorded() else "exists, and there is no record that"
                raise InputError(f"{file} {why} `{self.verb}` wrote it. Move or delete it, or choose another output.")
        for folder in {self.path / parent for name in names for parent in Path(name).parents}:
            _check_folder(folder)

    def adopt(self, names: Iterable[str]) -> None:
        """Take as ours these files of a release that kept no record. A folder with a record is left as it is."""
        if not self._record.exists() and (found := [name for name in names if (self.path / name).is_file()]):
            _save_record(self._record, {name: _digest(self.path / name) for name in found if _is_inside(name)})

    def claim_log(self, name: str) -> None:
        """Take a file that the run appends to in place. It stays ours however it grows."""
        self.check([name])
        _save_record(self._record, self.recorded() | {name: _ANY_CONTENT})
        (self.path / name).touch()

    @contextmanager
    def publishing(self, remove: Collection[str] = ()) -> Iterator[Path]:
        """Yield an empty folder. If the block ends well, all files in it move to the same names in this one.

        Args:
            remove: files that go at the same time, where they are ours.
        """
        with self._staging() as stage:
            yield stage
            with self._placing(remove):
                pass

    @contextmanager
    def _staging(self) -> Iterator[Path]:
        try:
            self._staged.mkdir(parents=True)
            yield self._staged
        except OSError as error:
            raise OSError(f"{self._title} could not be written, and is as it was: {error}") from None
        finally:
            self._roll_back()

    @contextmanager
    def _placing(self, remove: Collection[str] = ()) -> Iterator[None]:
        """Swap the staged files in. Until the block has ended well, `_roll_back` undoes it."""
        new = {name: _digest(self._staged / name) for name in _files_in(self._staged)}
        self.check(new)
        stale = self.ours(name for name in remove if name not in new)
        record = self._record.relative_to(self.path).as_posix()
        kept = {name: digest for name, digest in self.recorded().items() if (self.path / name).exists()}
        _save_record(self._staged / record, {name: kept[name] for name in kept if name not in stale} | new)
        new[record] = _digest(self._staged / record)
        for name in new:
            flush_to_disk(self._staged / name)
        write_text(self._arriving, json.dumps(new))
        # All old files leave before a new one comes, so that not even a kill leaves the two side by side.
        _move([name for name in new if _is_taken(self.path / name)], self.path, self._replaced)
        _move(new, self._staged, self.path)
        _move(stale, self.path, self._replaced)
        yield
        self._arriving.unlink()
        for emptied in {Path(name).parent for name in stale} - {Path()}:
            with suppress(OSError):
                (self.path / emptied).rmdir()

    def _roll_back(self) -> None:
        """Put back what an unfinished swap replaced, and drop all that was staged."""
        if self._arriving.exists():
            new = json.loads(self._arriving.read_bytes())
            moved = [name for name in new if _is_inside(name) and not (self._staged / name).exists()]
            _move([name for name in moved if _matches(self.path / name, new[name])], self.path, self._staged)
            _move([x for x in _files_in(self._replaced) if not _is_taken(self.path / x)], self._replaced, self.path)
            self._arriving.unlink()
        for folder in (self._staged, self._replaced):
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def publishing_together(folders: Sequence[OutputFolder]) -> Iterator[list[Path]]:
    """`OutputFolder.publishing` for several locked folders: if one fails, none changes."""
    with ExitStack() as stack:
        yield [stack.enter_context(folder._staging()) for folder in folders]
        for folder in folders:
            stack.enter_context(folder._placing())


@contextmanager
def output_files(
    verb: str, paths: Sequence[Path | None], *, inputs: Collection[Path] = (), overwrite: bool = True
) -> Iterator[list[Path]]:
    """Lock and check files that the user named, and yield where to write each. They are published together.

    Args:
        verb: whose files they are.
        paths: where they go. None stands for an option that was not given, and is left out of what is yielded.
        inputs: the files that the run reads.
        overwrite: whether the verb's own earlier files may be replaced.
    """
    named = [path for path in paths if path is not None]
    files = [real_path(path.expanduser()) for path in named]
    folders = [OutputFolder(file.parent, verb, file.name) for file in files]
    with ExitStack() as stack:
        for path, file, folder in zip(named, files, folders, strict=True):
            if files.count(file) > 1:
                raise InputError(f"{path} is named for two outputs. Give each its own name.")
            if any(x.exists() and not x.is_file() for x in (path, file)):
                raise InputError(f"{path} is not a plain file. Give the name of a file to write.")
            stack.enter_context(folder.locked())
            size = file.stat().st_size if file.exists() else None
            if size == 0:  # as mktemp leaves it: there is nothing to lose
                _save_record(folder._record, {file.name: _digest(file)})
            folder.check([file.name], inputs)
            if size and not overwrite:
                raise InputError(f"{path} exists. Choose another --output, or add --overwrite.")
        stages = stack.enter_context(publishing_together(folders))
        yield [stage / file.name for stage, file in zip(stages, files, strict=True)]


def written_by_then(last: Path, folder: Path, names: Iterable[str]) -> list[str]:
    """Those of `names` in `folder` that have not changed since the go in which `last` was written, for `adopt`."""
    if not last.exists():
        return []
    deadline = last.stat().st_mtime + _ONE_GO_SECONDS
    return [name for name in names if (folder / name).is_file() and (folder / name).stat().st_mtime <= deadline]


def _check_folder(path: Path) -> None:
    if _is_taken(path) and not path.is_dir():
        raise InputError(f"{path} is not a folder. Move it, or choose another output.")


def _save_record(file: Path, digests: dict[str, str]) -> None:
    write_text(
        file, json.dumps({"format_version": FORMAT_VERSION, "files": dict(sorted(digests.items()))}, indent=1) + "\n"
    )


def _digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _matches(file: Path, digest: str | None) -> bool:
    """We write no links, so a link is the user's."""
    if digest is None or file.is_symlink() or not file.is_file():
        return False
    return digest == _ANY_CONTENT or digest == _digest(file)


def _is_inside(name: str) -> bool:
    return not Path(name).is_absolute() and ".." not in Path(name).parts


def _is_taken(path: Path) -> bool:
    return path.is_symlink() or path.exists()


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for all spellings of one file."""
    with suppress(OSError):
        return (status := path.stat()).st_dev, status.st_ino
    return None


def _files_in(folder: Path) -> list[str]:
    return sorted(file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file())


def _move(names: Iterable[str], source: Path, target: Path) -> None:
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(source / name, target / name)  # a subfolder may be a link to another disk
