"""The weights that a run starts from, and those that it ends with."""

import dataclasses
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors.torch
import yaml
from detectron2 import modeling as detectron2_modeling
from detectron2.config import CfgNode
from torch import Tensor, nn

from wdc_sparsercnn.engine.config import FORM_KEYS, MODEL_KEYS, flatten, model_spec, with_values
from wdc_sparsercnn.engine.meta_arch import WDCSparseRCNN
from wdc_sparsercnn.engine.run_folder import config_changes, read_tensors
from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.inference.model_file import BaselineFile, ModelFile, check_weights, read_weights
from wdc_sparsercnn.modeling import ModelSpec
from wdc_sparsercnn.modeling.imagenet import load_imagenet
from wdc_sparsercnn.modeling.resnet import ResNet
from wdc_sparsercnn.modeling.timm_network import TimmNetwork
from wdc_sparsercnn.weights import model_path

logger = logging.getLogger(__name__)
_PREFIX, _LAST_STAGE = "detector.", "detector.last_stage."
# The same weights serve any value of these. A wrong number of learned proposals shows in the shapes.
_FREE_FIELDS = ("num_classes", "min_size", "max_size", "scale", "num_proposals", "train_proposals")
_FREE_KEYS = {*map(MODEL_KEYS.get, _FREE_FIELDS), "MODEL.BACKBONE.FREEZE_AT", "MODEL.MASK_ON"}
# In Detectron2's detectors these change what the weights mean, and need not change their shapes.
_BASELINE_KEYS = re.compile(r"META_ARCHITECTURE|PIXEL_|ANCHOR_GENERATOR|IN_FEATURES|POOLER_|BBOX_REG_WEIGHTS")


def subclass_name(model: nn.Module) -> str:
    """The name of the model's class if that derives from ours, and else "". `Detector` could not rebuild it."""
    return type(model).__name__ if isinstance(model, WDCSparseRCNN) and type(model) is not WDCSparseRCNN else ""


def save_model(path: Path, cfg: CfgNode, model: nn.Module, class_names: list[str], threshold: float) -> None:
    """Write a model file, or for any class but our own one that only the trainer reads.

    Args:
        model: built from `cfg`.
        threshold: the score threshold that `Detector` takes by default.
    """
    if isinstance(model, WDCSparseRCNN) and not subclass_name(model):
        weights = model.detector.state_dict()
        ModelFile(model_spec(cfg), class_names, threshold, weights, cfg.MODEL.SPARSE_RCNN.SCREEN).save(path)
    else:
        BaselineFile(cfg.dump(), class_names, model.state_dict(), subclass_name(model)).save(path)


def imagenet_file(source: str) -> Path | None:
    """The file that a value of MODEL.RESNETS.IMAGENET_WEIGHTS names. None for a name that timm downloads."""
    path = Path(source).expanduser()
    is_path = path.is_file() or "/" in source or path.suffix in (".safetensors", ".pth", ".pt", ".bin", ".pkl")
    return path if is_path else None


@contextmanager
def _fetching(source: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # timm passes on whatever its download library raises
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"the ImageNet weights {source} could not be loaded ({cause}). Set "
            'MODEL.RESNETS.IMAGENET_WEIGHTS to a local torchvision or timm file, or to "" for random weights.'
        ) from None


def _read_imagenet(source: str) -> Mapping[str, Tensor]:
    if (path := imagenet_file(source)) is None:
        import timm  # slow to import

        with _fetching(source):
            return timm.create_model(source, pretrained=True).state_dict()
    if path.suffix != ".safetensors":
        contents = read_tensors(path)
        return contents.get("state_dict", contents)
    try:
        return safetensors.torch.load_file(path)
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} cannot be read: {error}") from None


def load_imagenet_weights(cfg: CfgNode, model: nn.Module) -> None:
    """Load MODEL.RESNETS.IMAGENET_WEIGHTS into the ResNet or the timm model in `model`, which was built from `cfg`."""
    source = cfg.MODEL.RESNETS.IMAGENET_WEIGHTS
    kinds = ResNet | detectron2_modeling.ResNet | TimmNetwork
    network = next((module for module in model.modules() if isinstance(module, kinds)), None)
    if not source or (network is None and source == "auto"):
        logger.info(f"Starting from the weights that {cfg.MODEL.BACKBONE.NAME} builds, with none from ImageNet")
    elif network is None:
        raise InputError(
            f"MODEL.RESNETS.IMAGENET_WEIGHTS is {source}, but {cfg.MODEL.BACKBONE.NAME} has no ResNet or timm model"
        )
    elif isinstance(network, TimmNetwork):
        source, weights = (network.name, None) if source == "auto" else (source, _read_imagenet(source))
        with _fetching(source):
            network.load_pretrained(weights)
        logger.info(f"Loaded {source}. The pyramid and the head are new.")
    else:
        _load_resnet(cfg, network, f"resnet{cfg.MODEL.RESNETS.DEPTH}.tv_in1k" if source == "auto" else source)


def _load_resnet(cfg: CfgNode, resnet: nn.Module, source: str) -> None:
    if not isinstance(resnet, ResNet) and cfg.MODEL.RESNETS.STRIDE_IN_1X1 and cfg.MODEL.RESNETS.DEPTH >= 50:
        raise InputError(f"the ImageNet weights {source} need MODEL.RESNETS.STRIDE_IN_1X1 False")
    if imagenet_file(source) is None and re.search("resnet(blur|aa)", source):  # their weights look like a plain one's
        raise InputError(f"{source} is not a plain ResNet: it blurs as it strides. Name it in MODEL.TIMM.NAME")
    report = load_imagenet(resnet, _read_imagenet(source), source)
    is_exact = cfg.MODEL.WDC.KEEP_KERNEL or cfg.MODEL.WDC.FULL_RANK
    how = "keep" if is_exact else "are fitted to"
    wdc = f"; {report.fitted} WDC layers {how} their 3x3 kernel, and the rest of each is new" if report.fitted else ""
    logger.info(f"Loaded {source}: every norm and {report.copied} convolutions{wdc}. The pyramid and the head are new.")
    if report.fitted and not is_exact:
        logger.warning("The fit loses most of the pretraining, which MODEL.WDC.FULL_RANK True keeps")


def _read_trained(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The weights, and as much as the file has of their `spec`, `config`, `class_names` and `score_threshold`."""
    if path.suffix == ".safetensors":
        file = read_weights(path)
        if isinstance(file, BaselineFile):
            return dict(file.weights), vars(file)
        weights = {_PREFIX + name: tensor for name, tensor in file.weights.items()}
        return weights, vars(file) | {"spec": dataclasses.asdict(file.spec)}
    state = read_tensors(path)
    weights = {**state.get("model", state), **state.get("solver", {}).get("average", {})}
    if not all(isinstance(tensor, Tensor) for tensor in weights.values()):
        raise InputError(f"{path} is neither a checkpoint nor a state dict")
    return weights, state


def _spec_keys(spec: ModelSpec) -> dict[str, Any]:
    """A spec as config keys. Its parts go by their names, however they were chosen."""
    named = dataclasses.replace(
        spec, neck_layer=spec.neck_layer_name, interaction=spec.interaction_name, deformable_fpn=True, pema=True
    )
    return {key: getattr(named, field) for field, key in MODEL_KEYS.items()} | spec.settings | spec.detectron2_keys


def _without_last_stage(spec: ModelSpec) -> ModelSpec:
    bare = dataclasses.replace(spec, has_last_stage=False, last_stage=ModelSpec.last_stage, settings={})
    return dataclasses.replace(bare, settings={key: spec.settings[key] for key in bare.settings})


def _misfits(cfg: CfgNode, model: nn.Module, trained: dict[str, Any]) -> list[str]:
    """The settings that differ from those of training, where that matters to the weights."""
    changes = config_changes(cfg, trained["config"]) if "config" in trained else {}
    if not (isinstance(model, WDCSparseRCNN) and "spec" in trained):
        ours = _spec_keys(model_spec(cfg)).keys() - _FREE_KEYS if subclass_name(model) else ()
        return [text for key, text in changes.items() if _BASELINE_KEYS.search(key) or key in ours]
    specs = [model_spec(cfg), ModelSpec.from_dict(trained["spec"])]
    is_same_stage = all(x.has_last_stage and x.last_stage == specs[0].last_stage for x in specs)
    now, then = map(_spec_keys, specs if is_same_stage else map(_without_last_stage, specs))
    key = "MODEL.META_ARCHITECTURE"
    if key in changes and yaml.safe_load(trained["config"])["MODEL"]["META_ARCHITECTURE"] != WDCSparseRCNN.__name__:
        return [changes[key]]  # a subclass may start from our class, but its own weights may need its changes
    return [
        f"{key} is {now.get(key, 'unset')!r} but was {then.get(key, 'unset')!r} in training"
        for key in then | now
        if now.get(key) != then.get(key) and key not in _FREE_KEYS
    ]


def take_trained_form(cfg: CfgNode, source: str | Path) -> None:
    """Give the `FORM_KEYS` of `cfg` the values that a checkpoint or a value of MODEL.WEIGHTS was trained with."""
    trained = _read_trained(path := model_path(str(source)))[1]
    if "spec" in trained:
        then = {key: trained["spec"].get(field) for field, key in FORM_KEYS.items()}
    elif "config" in trained:
        then = dict(flatten(yaml.safe_load(trained["config"])))
    else:  # a bare state dict does not say
        return
    now = dict(flatten(cfg))
    for key in FORM_KEYS.values():
        if now[key] != (value := bool(then.get(key))):
            logger.info(f"{key} becomes {value}, as {path} was trained")
            with_values(cfg, {key: value})


def check_trained_weights(cfg: CfgNode, model: nn.Module, source: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """What `_read_trained` gives, if it was trained with settings that fit the config."""
    weights, trained = _read_trained(path := model_path(source))
    if changes := _misfits(cfg, model, trained):
        raise InputError(f"the weights in {path} do not fit the config: {'; '.join(changes)}")
    return weights, trained


def load_trained_weights(
    cfg: CfgNode, model: nn.Module, source: str, class_names: Sequence[str], *, fine_tune: bool
) -> float | None:
    """Load a model file or a checkpoint whole into `model`, which was built from `cfg`, or raise InputError.

    Args:
        source: a value of MODEL.WEIGHTS.
        class_names: those of the data. They may differ from the file's only to `fine_tune` the classifiers too.

    Returns:
        The file's score threshold, if it has one.
    """
    path, (weights, trained) = model_path(source), check_trained_weights(cfg, model, source)
    expected, trained_names = model.state_dict(), trained.get("class_names")
    if trained_names is not None and not same_classes(trained_names, class_names):
        if not (fine_tune and isinstance(model, WDCSparseRCNN)) or cfg.MODEL.LAST_STAGE.ONLY:
            raise InputError(f"{path} was trained on the classes {trained_names}, but the data has {list(class_names)}")
        logger.info(f"The classes change from {trained_names} to {list(class_names)}: the classifiers start anew")
        weights |= {name: tensor for name, tensor in expected.items() if ".classifier." in name}
    wanted, held = ({name: x[name] for name in x if name.startswith(_LAST_STAGE)} for x in (expected, weights))
    stage = cfg.MODEL.LAST_STAGE.NAME
    if held and not wanted:
        logger.warning(f"{path} has a last stage, which is left out. To keep it, set MODEL.MASK_ON True.")
    if not (held and wanted and trained.get("spec", {}).get("last_stage", stage) == stage):
        if wanted and not fine_tune:
            raise InputError(f"{path} has no last stage {stage}. Change MODEL.MASK_ON or MODEL.LAST_STAGE.NAME")
        if wanted:
            logger.info(f"{path} has no last stage {stage}, so that starts anew")
        weights = {name: tensor for name, tensor in weights.items() if name not in held} | wanted
    check_weights(expected, weights, path)
    model.load_state_dict(weights)
    logger.info(f"Loaded all weights from {path}")
    return trained.get("score_threshold")


def same_classes(first: Sequence[str], second: Sequence[str]) -> bool:
    """A lone class is the same whatever its name, since datasets call it ship, boat or vessel."""
    return len(first) == len(second) == 1 or [x.casefold() for x in first] == [x.casefold() for x in second]
