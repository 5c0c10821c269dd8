"""Running the files that a user names with `--import`. No config or model file can name one."""

import importlib.util
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.files import real_path

IMPORTED: dict[Path, ModuleType] = {}  # a new process needs the same files


def import_files(files: Iterable[Path]) -> None:
    """Import each Python file once, as a module that can import its neighbours. Raises InputError if one fails."""
    for file in files:
        if (path := real_path(file.expanduser())) not in IMPORTED:
            IMPORTED[path] = _import(path)


def _import(path: Path) -> ModuleType:
    if getattr(sys.modules.get(path.stem), "__file__", None) == str(path):  # a neighbour has imported it
        return sys.modules[path.stem]
    if not path.is_file() or path.suffix != ".py":
        raise InputError(f"--import {path}: there is no such Python file")
    sys.path.append(str(path.parent))
    found = importlib.util.find_spec(path.stem) if path.stem.isidentifier() else None
    name = path.stem if found and found.origin == str(path) else f"_imported_{len(IMPORTED)}"  # it hides no library
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:  # it may raise anything
        del sys.modules[name]
        lines = [x.lineno for x in traceback.extract_tb(error.__traceback__) if x.filename == str(path)]
        where = f", line {lines[-1]}" if lines else ""
        raise InputError(f"--import {path}{where}: {type(error).__name__}: {error}") from None
    return module
