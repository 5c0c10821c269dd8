"""Reading a config file and its overrides, with errors that say what to type instead."""

import ast
import difflib
from collections.abc import Iterable, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import yaml
from detectron2.config import CfgNode, get_cfg

from wdc_sparsercnn.engine.config import add_wdc_config, flatten, model_spec
from wdc_sparsercnn.errors import InputError

_PACKAGE = Path(__file__).parents[1]
CONFIG_FOLDER = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"

_CHOICES = {
    "MODEL.RESNETS.NORM": ("BN", "SyncBN", "FrozenBN"),
    "INPUT.FORMAT": ("RGB", "L"),
    "INPUT.RANDOM_FLIP": ("none", "horizontal", "vertical"),
    "INPUT.MIN_SIZE_TRAIN_SAMPLING": ("choice", "range"),
    "INPUT.CROP.TYPE": ("absolute", "absolute_range", "relative", "relative_range"),
    "SOLVER.OPTIMIZER": ("ADAMW", "MUON", "SGD"),
    "SOLVER.LR_SCHEDULER_NAME": ("WarmupMultiStepLR", "WarmupCosineLR", "WarmupLinearLR"),
    "SOLVER.WARMUP_METHOD": ("linear", "constant"),
    "SOLVER.CLIP_GRADIENTS.CLIP_TYPE": ("full_model",),
    "SOLVER.AMP.DTYPE": ("auto", "bf16", "fp16"),
    "DATALOADER.SAMPLER_TRAIN": ("TrainingSampler",),
}
_MINIMA = {
    "INPUT.MOSAIC.SIZE": 64,
    "SOLVER.MAX_ITER": 1,
    "SOLVER.IMS_PER_BATCH": 1,
    "SOLVER.ACCUMULATION_STEPS": 1,
    "SOLVER.CHECKPOINT_PERIOD": 1,
    "SOLVER.CHECKPOINTS_KEPT": 1,
    "SOLVER.BASE_LR": 0,
    "SOLVER.EMA_DECAY": 0,
    "DATALOADER.NUM_WORKERS": 0,
}


def load_config(file: str | Path, overrides: Sequence[Any] = ()) -> CfgNode:
    """Detectron2's defaults, then `file`, then `overrides` as KEY, VALUE, KEY, VALUE...

    `file` may also name a packaged config, such as "ssdd/fast.yaml".
    """
    path = _find(Path(file))
    try:
        values = dict(flatten(CfgNode.load_yaml_with_base(str(path), allow_unsafe=False)))
    except RecursionError:
        raise InputError(f"{path}: its _BASE_ files form a loop, or it is nested too deeply") from None
    except (yaml.YAMLError, OSError, UnicodeError, AssertionError) as error:
        raise InputError(f"{path} cannot be read as a config: {error}") from None
    except (TypeError, AttributeError):
        raise InputError(f"{path} is not a config: it and its _BASE_ must hold keys and values") from None
    if len(overrides) % 2:
        raise InputError(f"overrides come in pairs, as in SOLVER.MAX_ITER 1000, but got: {list(overrides)}")

    cfg = get_cfg()
    add_wdc_config(cfg)
    _merge(cfg, values.items(), str(path))
    _merge(cfg, zip(overrides[::2], overrides[1::2], strict=True), "the command line")
    _check(cfg)
    return cfg


def _find(file: Path) -> Path:
    within = Path(*file.parts[1:]) if file.parts[:1] == ("configs",) else file
    for path in (file, CONFIG_FOLDER / within):
        if path.is_file():
            return path
    packaged = sorted(str(path.relative_to(CONFIG_FOLDER)) for path in CONFIG_FOLDER.glob("*/*.yaml"))
    raise InputError(f"{file}: there is no such config file. The packaged ones are {', '.join(packaged)}.")


def _merge(cfg: CfgNode, pairs: Iterable[tuple[str, Any]], source: str) -> None:
    known = dict(flatten(cfg))
    for key, value in pairs:
        if key not in known:
            name = key.upper()
            candidates = [other for other in known if other.endswith("." + name.split(".")[-1])] or known
            nearest = difflib.get_close_matches(name, candidates, 1, 0)[0]
            raise InputError(f"{source}: there is no config key {key}. Did you mean {nearest}?")
        *parents, name = key.split(".")
        node = reduce(lambda node, parent: node[parent], parents, cfg)
        node[name] = _like(node[name], value, f"{source}: {key}")


def _like(default: Any, value: Any, where: str) -> Any:
    """`value` in the type of `default`. Unlike yacs, this takes 1 for 1.0, true for True and x for ("x",)."""
    parsed = value
    if isinstance(value, str) and not isinstance(default, str):
        try:
            parsed = ast.literal_eval(value.capitalize() if isinstance(default, bool) else value)
        except (ValueError, SyntaxError):
            if isinstance(default, tuple | list) and value.startswith(("(", "[")):  # a shell ate the quotes
                parsed = [item.strip() for item in value.strip("()[]").split(",") if item.strip()]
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


def _check(cfg: CfgNode) -> None:
    values = dict(flatten(cfg))
    if not cfg.SOLVER.CLIP_GRADIENTS.ENABLED:
        values["SOLVER.CLIP_GRADIENTS.CLIP_TYPE"] = "full_model"
    for key, choices in _CHOICES.items():
        if values[key] not in choices:
            raise InputError(f"{key} must be one of {', '.join(choices)}, not {values[key]!r}")
    for key, least in _MINIMA.items():
        if values[key] < least:
            raise InputError(f"{key} must be at least {least}, not {values[key]}")
    if len(model_spec(cfg).pixel_mean) != len(cfg.INPUT.FORMAT):
        raise InputError(f"MODEL.PIXEL_MEAN needs one value for each channel of INPUT.FORMAT {cfg.INPUT.FORMAT}")
