"""Reading a config file and its overrides, with errors that say what to type instead."""

import ast
import difflib
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from detectron2.config import CfgNode

from wdc_sparsercnn.engine.config import as_it_ran, default_config, flatten, with_values
from wdc_sparsercnn.engine.config_rules import check_config
from wdc_sparsercnn.engine.unread_keys import unread_keys
from wdc_sparsercnn.errors import InputError

_PACKAGE = Path(__file__).parents[1]
CONFIG_FOLDER = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
_MOST_BYTES, _MOST_BASES = 1_000_000, 20
# What holds of a backbone that does not read them.
_ABSENT = {"MODEL.WDC.ENABLED": False, "MODEL.FPN.DEFORMABLE": False, "MODEL.BACKBONE.FREEZE_AT": 0}
_OVERRULED_BY = {"MODEL.PEMA.ENABLED": "MODEL.SPARSE_RCNN.INTERACTION", "MODEL.FPN.DEFORMABLE": "MODEL.FPN.LAYER"}


class _Layer(NamedTuple):
    """The dotted keys that one file sets, or the overrides."""

    source: str
    values: dict[str, Any]

    @property
    def is_saved(self) -> bool:
        """Whether it is a whole config, as a run saves it. Nobody types these keys together."""
        return self.values.keys() >= {"GLOBAL.HACK", "VIS_PERIOD", "MODEL.WDC.ENABLED"}


def load_config(file: str | Path, overrides: Sequence[Any] = (), source: str = "the command line") -> CfgNode:
    """Detectron2's defaults, then a file, then overrides. Raises InputError for a key that nothing would read.

    Args:
        file: a path, or the name of a packaged config such as "ssdd/fast.yaml".
        overrides: KEY, VALUE, KEY, VALUE...
        source: what errors call the overrides.
    """
    cfg, unread = read_config(file, overrides, source)
    refuse(unread.values())
    return cfg


def refuse(faults: Iterable[str]) -> None:
    """Raise InputError if `read_config` has described any unread keys."""
    if text := "; ".join(faults):
        raise InputError(f"{text}. Remove what nothing reads, or choose the part that reads it.")


def read_config(file: str | Path, overrides: Sequence[Any], source: str) -> tuple[CfgNode, dict[str, str]]:
    """`load_config`, which describes each unread key and leaves it to the caller to refuse them."""
    layers = _read(find_config(Path(file)), 0)
    if len(overrides) % 2:
        raise InputError(f"overrides come in pairs, as in SOLVER.MAX_ITER 1000, but got: {list(overrides)}")
    layers.append(_Layer(source, dict(zip(overrides[::2], overrides[1::2], strict=True))))

    stages = [default_config()]
    for layer in layers:
        values = as_it_ran(layer.values) if layer.is_saved else layer.values
        if values != layer.values:
            _warn(f"{layer.source}: that run did not read MODEL.BACKBONE.NAME, and had {values['MODEL.BACKBONE.NAME']}")
        stages.append(_merged(stages[-1], values, layer.source))
    check_config(cfg := stages[-1])
    unread = _unread(layers, stages)
    if not cfg.MODEL.BACKBONE.NAME.startswith("build_wdc_"):  # so that the saved config claims none of them
        with_values(cfg, {key: _ABSENT[key] for key in unread_keys(cfg, _ABSENT)})
    return cfg, unread


def _unread(layers: Sequence[_Layer], stages: Sequence[CfgNode]) -> dict[str, str]:
    """The keys that are read neither in the end nor where they are set: a base may describe a part that is dropped.

    Args:
        stages: the defaults, then the config after each of `layers`.
    """
    values = [dict(flatten(stage)) for stage in stages]
    faults = {}
    for index, layer in enumerate(layers):
        own = (layer.values.keys() & values[0].keys()).difference(*(later.values for later in layers[index + 1 :]))
        keys = [key for key in sorted(own) if not _claims_nothing(key, values[0], values[index], values[-1])]
        if layer.is_saved:
            packaged = [x.values for name in packaged_configs() for x in _read(CONFIG_FOLDER / name, 0)]
            keys = [key for key in keys if all(x.get(key) != values[-1][key] for x in (values[0], *packaged))]
        unread = unread_keys(stages[-1], keys)
        with suppress(InputError):  # a base need not be a whole model
            unread = {key: unread[key] for key in unread_keys(stages[index + 1], unread)}
        for key, when in unread.items():
            faults[key] = f"{layer.source}: {key} is set to {values[-1][key]!r}, but nothing reads it {when}"
            if layer.is_saved:  # the record of a run always loads
                _warn(faults.pop(key))
    return faults


def _claims_nothing(key: str, defaults: dict[str, Any], before: dict[str, Any], final: dict[str, Any]) -> bool:
    """Whether a setting is true even if nothing reads it: it switches something off, or repeats a default."""
    value = final[key]
    if key in _OVERRULED_BY and final[_OVERRULED_BY[key]]:
        return False
    if isinstance(value, bool):
        return not value
    return (key, value) in _ABSENT.items() or value == defaults[key] == before[key]


def _warn(text: str) -> None:
    print(f"warning: {text}", file=sys.stderr)


def packaged_configs() -> list[str]:
    """The names, such as "ssdd/fast.yaml", that `load_config` takes from any folder."""
    files = (path.relative_to(CONFIG_FOLDER) for path in CONFIG_FOLDER.glob("*/*.yaml"))
    return sorted(str(file) for file in files if file.parent.name != "ablations")  # those are sweeps


class _StrictLoader(yaml.SafeLoader):
    """YAML would keep only the last of two sections with one name, and an alias can make a small file huge."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent) and isinstance(
            self.anchors.get(self.peek_event().anchor), yaml.MappingNode
        ):
            raise yaml.YAMLError(
                "it has an alias of a section. Share settings through _BASE_, or a sweep's `overrides`"
            )
        return super().compose_node(parent, index)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if key.value in seen:
                raise yaml.YAMLError(f"line {key.start_mark.line + 1} gives {key.value} a second time")
            seen.add(key.value)
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> Any:
    """The plain values in a config or a sweep file. Raises InputError, naming it, if it is not sound."""
    if path.stat().st_size > _MOST_BYTES:
        raise InputError(f"{path}: a config may have at most {_MOST_BYTES:,} bytes")
    try:
        return yaml.load(path.read_bytes(), _StrictLoader)
    except (yaml.YAMLError, RecursionError, TypeError) as error:
        raise InputError(f"{path} cannot be read as a config: {error}") from None


def _read(path: Path, depth: int) -> list[_Layer]:
    """A file's bases, and then the file."""
    if depth > _MOST_BASES:
        raise InputError(f"{path}: a config may have {_MOST_BASES} levels of _BASE_, in no loop")
    contents = read_yaml(path)
    if not isinstance(contents, dict):
        raise InputError(f"{path} is not a config: it must hold keys and values")
    bases = contents.pop("_BASE_", [])
    layers = []
    for base in bases if isinstance(bases, list) else [bases]:
        layers += _read(find_config(Path(str(base)).expanduser(), path), depth + 1)
    return [*layers, _Layer(str(path), dict(flatten(contents)))]


def find_config(file: Path, named_in: Path | None = None) -> Path:
    """`file`, looked for beside the file that it is `named_in`, and then among the packaged configs."""
    within = Path(*file.parts[1:]) if file.parts[:1] == ("configs",) else file
    for path in (named_in.parent / file if named_in else file, CONFIG_FOLDER / within):
        if path.is_file():
            return path
    where = f"{named_in}: its base config " if named_in else ""
    raise InputError(f"{where}{file} is no config file. The packaged ones are {', '.join(packaged_configs())}.")


def _merged(cfg: CfgNode, values: dict[str, Any], source: str) -> CfgNode:
    cfg, known = cfg.clone(), dict(flatten(cfg))
    for key, value in values.items():
        if value is None and any(other.startswith(f"{key}.") for other in known):
            continue  # a section whose lines are all commented out
        if key not in known:
            name = key.upper()
            candidates = [other for other in known if other.endswith("." + name.split(".")[-1])] or known
            nearest = difflib.get_close_matches(name, candidates, 1, 0)[0]
            raise InputError(
                f"{source}: there is no config key {key}. Did you mean {nearest}? A key of your own needs --import."
            )
        *parents, name = key.split(".")
        node = reduce(lambda node, parent: node[parent], parents, cfg)
        node[name] = _like(node[name], value, f"{source}: {key}")
    return cfg


def _like(default: Any, value: Any, where: str) -> Any:
    """`value` in the type of `default`. Unlike yacs, this takes 1 for 1.0, true for True and x for ("x",)."""
    parsed = value
    if isinstance(value, str) and not isinstance(default, str):
        try:
            parsed = ast.literal_eval(value.capitalize() if isinstance(default, bool) else value)
        except (ValueError, SyntaxError):
            if isinstance(default, tuple | list) and value.startswith(("(", "[")):  # a shell ate the quotes
                parsed = [item.strip() for item in value.strip("()[]").split(",") if item.strip()]
    if isinstance(default, str) and type(value) is int:
        return str(value)
    if isinstance(default, str) and isinstance(value, str) and value in ('""', "''"):
        return ""
    if isinstance(default, tuple | list):
        items = parsed if isinstance(parsed, tuple | list) else [parsed]
        numeric = all(isinstance(item, int | float) for item in items)
        if numeric or not (default and isinstance(default[0], int | float)):
            return type(default)(items)
    elif default is None or type(parsed) is type(default):
        return parsed
    elif type(default) is float and type(parsed) is int:
        return float(parsed)
    raise InputError(f"{where} takes a value like {default!r}, not {value!r}")
