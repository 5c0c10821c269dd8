"""Our config keys, and how they become a model's spec. docs/configuration.md explains each."""

from collections.abc import Iterator, Mapping
from functools import reduce
from typing import Any

import torch
from detectron2.config import CfgNode

from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.modeling import LossSpec, ModelSpec
from wdc_sparsercnn.modeling.spec import SpecError

MODEL_KEYS = {
    "num_classes": "MODEL.SPARSE_RCNN.NUM_CLASSES",
    "pixel_mean": "MODEL.PIXEL_MEAN",
    "pixel_std": "MODEL.PIXEL_STD",
    "min_size": "INPUT.MIN_SIZE_TEST",
    "max_size": "INPUT.MAX_SIZE_TEST",
    "scale": "INPUT.SCALE_TEST",
    "depth": "MODEL.RESNETS.DEPTH",
    "out_features": "MODEL.RESNETS.OUT_FEATURES",
    "wdc": "MODEL.WDC.ENABLED",
    "wdc_stages": "MODEL.WDC.STAGES",
    "wavelet": "MODEL.WDC.WAVELET",
    "keep_kernel": "MODEL.WDC.KEEP_KERNEL",
    "group_channels": "MODEL.WDC.GROUP_CHANNELS",
    "fpn_channels": "MODEL.FPN.OUT_CHANNELS",
    "deformable_fpn": "MODEL.FPN.DEFORMABLE",
    "num_proposals": "MODEL.SPARSE_RCNN.NUM_PROPOSALS",
    "image_proposals": "MODEL.SPARSE_RCNN.IMAGE_PROPOSALS",
    "train_proposals": "MODEL.SPARSE_RCNN.TRAIN_PROPOSALS",
    "num_stages": "MODEL.SPARSE_RCNN.NUM_STAGES",
    "width": "MODEL.SPARSE_RCNN.WIDTH",
    "num_heads": "MODEL.SPARSE_RCNN.NUM_HEADS",
    "feedforward": "MODEL.SPARSE_RCNN.FEEDFORWARD",
    "class_layers": "MODEL.SPARSE_RCNN.CLASS_LAYERS",
    "box_layers": "MODEL.SPARSE_RCNN.BOX_LAYERS",
    "delta_weights": "MODEL.SPARSE_RCNN.DELTA_WEIGHTS",
    "roi_size": "MODEL.SPARSE_RCNN.ROI_SIZE",
    "roi_samples": "MODEL.SPARSE_RCNN.ROI_SAMPLES",
    "roi_context": "MODEL.SPARSE_RCNN.ROI_CONTEXT",
    "roi_readout": "MODEL.SPARSE_RCNN.ROI_READOUT",
    "overlap_attention": "MODEL.SPARSE_RCNN.OVERLAP_ATTENTION",
    "dynamic_channels": "MODEL.SPARSE_RCNN.DYNAMIC_CHANNELS",
    "pema": "MODEL.PEMA.ENABLED",
    "bin_embedding": "MODEL.PEMA.BIN_EMBEDDING",
    "centred_position": "MODEL.PEMA.CENTRED_POSITION",
}
_LOSS_KEYS = {field: f"MODEL.SET_LOSS.{field.upper()}" for field in vars(LossSpec())}
_OTHER_DEFAULTS = {
    "MODEL.RESNETS.IMAGENET_WEIGHTS": "",
    "MODEL.SPARSE_RCNN.SCORE_THRESHOLD": 0.5,
    "MODEL.SPARSE_RCNN.SCREEN": False,
    "DATASETS.VAL": "",
    "DATASETS.SPLIT_SEED": 0,
    "INPUT.CROP.PROBABILITY": 0.5,
    "INPUT.CROP.RESIZE_FIRST": (400, 500, 600),
    "INPUT.JITTER": 0.0,
    "INPUT.MOSAIC.ENABLED": False,
    "INPUT.MOSAIC.SIZE": 256,
    "INPUT.MOSAIC.SCALES": (0.5, 1.1),
    "INPUT.MOSAIC.BACKGROUND": 0.25,
    "INPUT.MOSAIC.CROWDS": 0.0,
    "INPUT.MOSAIC.SHARES": (),
    "INPUT.MOSAIC.TURNED": 0.0,
    "INPUT.MOSAIC.RESTRETCHED": 0.0,
    "SOLVER.OPTIMIZER": "ADAMW",
    "SOLVER.BACKBONE_MULTIPLIER": 1.0,
    "SOLVER.TAP_MULTIPLIER": 1.0,
    "SOLVER.ACCUMULATION_STEPS": 1,
    "SOLVER.EMA_DECAY": 0.0,
    "SOLVER.CHECKPOINTS_KEPT": 2,
    "SOLVER.AMP.DTYPE": "auto",
}


def add_wdc_config(cfg: CfgNode) -> None:
    """Add our keys to a Detectron2 config, and make the CPU its device where there is no GPU."""
    defaults = dict(_OTHER_DEFAULTS)
    for keys, spec in ((MODEL_KEYS, ModelSpec()), (_LOSS_KEYS, LossSpec())):
        defaults |= {key: getattr(spec, field) for field, key in keys.items()}
    for key, value in defaults.items():
        *parents, name = key.split(".")
        reduce(lambda node, parent: node.setdefault(parent, CfgNode()), parents, cfg).setdefault(name, value)
    if not torch.cuda.is_available():
        cfg.MODEL.DEVICE = "cpu"


def flatten(node: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every leaf with its dotted key. Tuples become lists, as they do in a YAML file."""
    for name, value in node.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", list(value) if isinstance(value, tuple) else value


def model_spec(cfg: CfgNode) -> ModelSpec:
    values = dict(flatten(cfg))
    try:
        return ModelSpec.from_dict({field: values[key] for field, key in MODEL_KEYS.items()})
    except SpecError as error:
        raise InputError(f"{MODEL_KEYS[error.field]} {error.rule}") from None


def loss_spec(cfg: CfgNode) -> LossSpec:
    values = dict(flatten(cfg))
    return LossSpec(**{field: values[key] for field, key in _LOSS_KEYS.items()})
