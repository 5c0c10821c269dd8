"""The weights that a run starts from."""

import dataclasses
import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
from detectron2.config import CfgNode
from torch import Tensor, nn

from wdc_sparsercnn.engine.baseline_file import read_baseline, save_baseline
from wdc_sparsercnn.engine.config import MODEL_KEYS, model_spec
from wdc_sparsercnn.engine.meta_arch import WDCSparseRCNN, find_resnet
from wdc_sparsercnn.engine.run_folder import config_changes, read_tensors
from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.inference.model_file import SHIPPED_MODEL, ModelFile, check_weights
from wdc_sparsercnn.modeling import ModelSpec
from wdc_sparsercnn.modeling.imagenet import load_imagenet

logger = logging.getLogger(__name__)
_PREFIX = "detector."
# The same weights serve any value of these. A wrong number of learned proposals shows in the shapes.
_FREE_FIELDS = {"num_classes", "min_size", "max_size", "scale", "num_proposals", "train_proposals"}
# In Detectron2's detectors these change what the weights mean, and need not change their shapes.
_BASELINE_KEYS = re.compile(r"META_ARCHITECTURE|PIXEL_|ANCHOR_GENERATOR|IN_FEATURES|POOLER_|BBOX_REG_WEIGHTS")


def to_model_file(cfg: CfgNode, weights: Mapping[str, Tensor], class_names: list[str], threshold: float) -> ModelFile:
    bare = {name.removeprefix(_PREFIX): tensor for name, tensor in weights.items()}
    return ModelFile(model_spec(cfg), class_names, threshold, bare, cfg.MODEL.SPARSE_RCNN.SCREEN)


def save_model(path: Path, cfg: CfgNode, model: nn.Module, class_names: list[str], threshold: float) -> None:
    if isinstance(model, WDCSparseRCNN):
        to_model_file(cfg, model.state_dict(), class_names, threshold).save(path)
    else:
        save_baseline(path, cfg, model.state_dict(), class_names)


def _read_imagenet(source: str) -> Mapping[str, Tensor]:
    path = Path(source).expanduser()
    if path.suffix == ".safetensors":
        try:
            return safetensors.torch.load_file(path)
        except safetensors.SafetensorError as error:
            raise InputError(f"{path} cannot be read: {error}") from None
    if path.is_file() or "/" in source or path.suffix in (".pth", ".pt", ".bin", ".pkl"):
        contents = read_tensors(path)
        return contents.get("state_dict", contents)
    import timm  # slow to import, and needed only here

    try:
        return timm.create_model(source, pretrained=True).state_dict()
    except Exception as error:  # timm passes on whatever its download library raises
        raise InputError(
            f"the ImageNet weights {source} could not be fetched ({str(error).splitlines()[0]}). Set "
            'MODEL.RESNETS.IMAGENET_WEIGHTS to a local torchvision or timm file, or to "" for random weights.'
        ) from None


def load_imagenet_weights(cfg: CfgNode, model: nn.Module) -> None:
    source = cfg.MODEL.RESNETS.IMAGENET_WEIGHTS
    if not source:
        logger.info("Starting from random weights")
        return
    source = f"resnet{cfg.MODEL.RESNETS.DEPTH}.tv_in1k" if source == "auto" else source
    report = load_imagenet(find_resnet(model), _read_imagenet(source), source)
    how = "keep" if cfg.MODEL.WDC.KEEP_KERNEL else "are fitted to"
    wdc = f"; {report.fitted} WDC layers {how} their 3x3 kernel, and the rest of each is new" if report.fitted else ""
    logger.info(f"Loaded {source}: every norm and {report.copied} convolutions{wdc}. The pyramid and the head are new.")


def _read_trained(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The weights, and as much as the file has of their `spec`, `config` and `class_names`."""
    if path.suffix != ".safetensors":
        state = read_tensors(path)
    elif path.is_file() and (baseline := read_baseline(path)):
        state = baseline
    else:
        file = ModelFile.load(path)
        weights = {_PREFIX + name: tensor for name, tensor in file.weights.items()}
        return weights, {"spec": dataclasses.asdict(file.spec), "class_names": file.class_names}
    weights = {**state.get("model", state), **state.get("solver", {}).get("average", {})}
    if not all(isinstance(tensor, Tensor) for tensor in weights.values()):
        raise InputError(f"{path} is neither a checkpoint nor a state dict")
    return weights, state


def _misfits(cfg: CfgNode, model: nn.Module, trained: dict[str, Any]) -> list[str]:
    """The settings that differ from those of training, where that matters to the weights."""
    if "config" in trained and not (isinstance(model, WDCSparseRCNN) and "spec" in trained):
        return [text for key, text in config_changes(cfg, trained["config"]).items() if _BASELINE_KEYS.search(key)]
    if "spec" not in trained:
        return []
    ours = dataclasses.asdict(model_spec(cfg))
    return [
        f"{MODEL_KEYS[field]} is {ours[field]!r} but was {value!r} in training"
        for field, value in dataclasses.asdict(ModelSpec.from_dict(trained["spec"])).items()
        if value != ours[field] and field not in _FREE_FIELDS
    ]


def trained_path(source: str) -> Path:
    return SHIPPED_MODEL if source == "shipped" else Path(source).expanduser()


def check_trained_weights(cfg: CfgNode, model: nn.Module, source: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """What `_read_trained` gives, if it was trained with settings that fit the config."""
    weights, trained = _read_trained(path := trained_path(source))
    if changes := _misfits(cfg, model, trained):
        raise InputError(f"the weights in {path} do not fit the config: {'; '.join(changes)}")
    return weights, trained


def load_trained_weights(
    cfg: CfgNode, model: nn.Module, source: str, class_names: Sequence[str], *, fine_tune: bool
) -> None:
    """Load a model file or a checkpoint whole. Only fine-tuning may change the classes."""
    path, (weights, trained) = trained_path(source), check_trained_weights(cfg, model, source)
    expected, trained_names = model.state_dict(), trained.get("class_names")
    if trained_names is not None and not same_classes(trained_names, class_names):
        if not (fine_tune and isinstance(model, WDCSparseRCNN)):
            raise InputError(f"{path} was trained on the classes {trained_names}, but the data has {list(class_names)}")
        logger.info(f"The classes change from {trained_names} to {list(class_names)}: the classifiers start anew")
        weights |= {name: tensor for name, tensor in expected.items() if ".classifier." in name}
    check_weights(expected, weights, path)
    model.load_state_dict(weights)
    logger.info(f"Loaded all weights from {path}")


def same_classes(first: Sequence[str], second: Sequence[str]) -> bool:
    """A lone class is the same whatever its name, since datasets call it ship, boat or vessel."""
    return len(first) == len(second) == 1 or [x.casefold() for x in first] == [x.casefold() for x in second]
