"""Running a model over a dataset and scoring it."""

import itertools
import json
import logging
import re
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from detectron2.config import CfgNode
from detectron2.utils import comm
from torch import nn

from wdc_sparsercnn.data.conventions import in_convention
from wdc_sparsercnn.data.records import LabelledImages
from wdc_sparsercnn.engine.loader import load_batches
from wdc_sparsercnn.engine.mapper import map_for_test
from wdc_sparsercnn.evaluation import evaluate, format_metrics
from wdc_sparsercnn.files import write_text
from wdc_sparsercnn.runtime import autocast, choose_precision

logger = logging.getLogger(__name__)
Metrics = dict[str, float | None]


def precision_of(cfg: CfgNode) -> torch.dtype:
    """The precision that the `SOLVER.AMP` keys give on the config's device."""
    amp = cfg.SOLVER.AMP
    return choose_precision(torch.device(cfg.MODEL.DEVICE), amp.DTYPE if amp.ENABLED else "fp32")


@torch.no_grad()
def _predict(cfg: CfgNode, model: nn.Module, dataset: LabelledImages) -> list[dict[str, Any]]:
    """COCO results in the dataset's order, on every process. Images go singly, so none pads another."""
    world = comm.get_world_size()
    own = ([(record,)] for record in dataset.records[comm.get_rank() :: world])
    by_image = []
    with (
        autocast(torch.device(cfg.MODEL.DEVICE), precision_of(cfg)),
        closing(load_batches(cfg, partial(map_for_test, cfg), own)) as loader,
    ):
        for batch in loader:
            found = model(batch)[0]["instances"].to("cpu")
            rows = zip(
                in_convention(found.pred_boxes.tensor.numpy(), dataset).tolist(),
                found.scores.tolist(),
                found.pred_classes.tolist(),
                strict=True,
            )
            image_id, ids = batch[0]["image_id"], dataset.category_ids
            by_image.append(
                [
                    {
                        "image_id": image_id,
                        "category_id": ids[label],
                        "bbox": [x, y, x2 - x, y2 - y],
                        "score": score,
                    }
                    for (x, y, x2, y2), score, label in rows
                ]
            )
    shares: list[Any] = [by_image] * world
    if world > 1:
        dist.all_gather_object(shares, by_image)
    return [result for images in itertools.zip_longest(*shares, fillvalue=[]) for image in images for result in image]


def results_file(folder: Path, dataset_name: str) -> Path:
    """Where under `folder` a dataset's COCO results go."""
    return folder / re.sub(r"[^\w-]+", "_", dataset_name).strip("_")[-200:] / "coco_instances_results.json"


def evaluate_model(
    cfg: CfgNode,
    model: nn.Module,
    name: str,
    dataset: LabelledImages,
    folder: Path | None = None,
    threshold: float | None = None,
) -> Metrics:
    """Score a model in eval mode.

    Args:
        name: the dataset's, for the log and the results' folder.
        folder: if given, the results and metrics are written under it.
        threshold: if given, precision, recall and F1 at that score are added.
    """
    results = _predict(cfg, model, dataset)
    metrics = evaluate(dataset, results, score_threshold=threshold).metrics
    moved = f", with boxes moved by its label offset of {dataset.label_offset:+g} pixels" * bool(dataset.label_offset)
    logger.info(f"Results on {name} ({len(dataset.records)} images){moved}:\n{format_metrics(metrics)}")
    if folder is not None and comm.is_main_process():
        write_text(file := results_file(folder, name), json.dumps(results))
        write_text(file.with_name("metrics.json"), json.dumps(metrics, indent=2))
    return metrics


def choose_threshold(cfg: CfgNode, validation: Metrics | None) -> float:
    """A model's own score threshold: the one with the best F1 in `validation`, or else the config's."""
    return (validation or {}).get("best_F1_threshold") or cfg.MODEL.SPARSE_RCNN.SCORE_THRESHOLD


def evaluate_held_out(
    cfg: CfgNode,
    model: nn.Module,
    datasets: Mapping[str, LabelledImages],
    folder: Path | None = None,
    threshold: float | None = None,
) -> dict[str, Metrics]:
    """Score a model on each of `datasets`, at a threshold that no test set has a part in.

    Args:
        datasets: by name, with DATASETS.VAL first if there is one.
        folder: as in `evaluate_model`.
        threshold: that of the model's file, if it came from one. Otherwise `choose_threshold` gives it.
    """
    scores: dict[str, Metrics] = {}
    for name, dataset in datasets.items():
        if threshold is None and name != cfg.DATASETS.VAL:
            threshold = choose_threshold(cfg, scores.get(cfg.DATASETS.VAL))
        scores[name] = evaluate_model(cfg, model, name, dataset, folder, threshold)
    return scores
