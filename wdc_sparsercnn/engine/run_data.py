"""The datasets that a config names, loaded and checked before the first step."""

import hashlib
import logging
from dataclasses import dataclass, replace

from detectron2.config import CfgNode
from detectron2.utils import comm

from wdc_sparsercnn.data.checks import verify_images
from wdc_sparsercnn.data.conventions import at_true_positions
from wdc_sparsercnn.data.records import ImageRecord, LabelledImages
from wdc_sparsercnn.engine.catalog import get_dataset
from wdc_sparsercnn.engine.loader import training_records
from wdc_sparsercnn.engine.weights import same_classes
from wdc_sparsercnn.errors import InputError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunData:
    train: list[ImageRecord]
    held_out: dict[str, LabelledImages]  # the validation set, then the test sets
    class_names: list[str]
    as_written: list[ImageRecord]  # `train`, before its datasets' label offsets were undone

    @classmethod
    def load(cls, cfg: CfgNode, *, training: bool) -> "RunData":
        train_names = [str(name) for name in cfg.DATASETS.TRAIN] if training else []
        held_out_names = [str(name) for name in (cfg.DATASETS.VAL, *cfg.DATASETS.TEST) if name]
        if not (train_names if training else held_out_names):
            raise InputError(f"DATASETS.{'TRAIN' if training else 'TEST'} names no dataset")
        datasets = {name: get_dataset(name, cfg.DATASETS.SPLIT_SEED) for name in train_names + held_out_names}
        (first_name, first), *_ = datasets.items()
        for name, dataset in datasets.items():
            if not same_classes(dataset.class_names, first.class_names):
                raise InputError(
                    f"{name} has the classes {dataset.class_names}, but {first_name} has {first.class_names}"
                )
            if comm.is_main_process():
                verify_images(dataset)
        held_out = {name: datasets[name] for name in held_out_names}
        if not training:
            return cls([], held_out, first.class_names, [])
        records = []
        for source, name in enumerate(train_names):
            if offset := datasets[name].label_offset:
                logger.info(f"The labels of {name} have an offset of {offset:+g} pixels, which training undoes")
            records += [replace(record, source=source) for record in at_true_positions(datasets[name])]
        as_written = training_records(cfg, [record for name in train_names for record in datasets[name].records])
        return cls(training_records(cfg, records), held_out, first.class_names, as_written)

    def fingerprint(self, held_out: str = "") -> str:
        """Changes when the training labels do, or those of the set `held_out`, but not when their folder moves."""
        digest = hashlib.sha256()
        for record in self.held_out[held_out].records if held_out else self.as_written:
            digest.update(repr((record.path.name, record.labels.tolist(), record.boxes.round(2).tolist())).encode())
            for outline in record.outlines:
                digest.update(repr([polygon.round(2).tolist() for polygon in outline]).encode())
        return digest.hexdigest()
