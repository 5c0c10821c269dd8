"""One training step, over any number of processes and accumulated parts."""

from contextlib import nullcontext

import torch
import torch.distributed as dist
from detectron2.config import CfgNode
from detectron2.utils import comm
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from wdc_sparsercnn.engine.config import has_only_our_parts
from wdc_sparsercnn.engine.evaluator import precision_of
from wdc_sparsercnn.engine.loader import Batch
from wdc_sparsercnn.engine.meta_arch import WDCSparseRCNN
from wdc_sparsercnn.engine.solver import Solver
from wdc_sparsercnn.runtime import autocast


def sum_over_processes(values: Tensor) -> Tensor:
    """Sum `values` in place over all processes, and return them."""
    if comm.get_world_size() > 1:
        dist.all_reduce(values)
    return values


class Stepper:
    """Trains `model`, which Detectron2 has built from `cfg`, one batch at a time."""

    def __init__(self, cfg: CfgNode, model: nn.Module) -> None:
        self.device, self.dtype = torch.device(cfg.MODEL.DEVICE), precision_of(cfg)
        self.parts = cfg.SOLVER.ACCUMULATION_STEPS
        self.counts_objects = isinstance(model, WDCSparseRCNN)
        if comm.get_world_size() > 1:
            if cfg.MODEL.RESNETS.NORM == "SyncBN" and self.device.type == "cuda":
                _synchronize_norms(model)
            # Other parts may hold layers that no loss reaches, as some timm models do.
            self.model: nn.Module = DistributedDataParallel(
                model, broadcast_buffers=False, find_unused_parameters=not has_only_our_parts(cfg)
            )
        else:
            self.model = model
        self.solver = Solver(cfg, model, self.dtype)

    def accumulate(self, batch: Batch) -> dict[str, Tensor]:
        """Leave the whole batch's gradients on the model, and return this process's losses."""
        # Counting objects over all processes and parts makes the split of a batch invisible to the loss.
        objects = sum_over_processes(torch.tensor(sum(len(sample["instances"]) for sample in batch)))
        share = max(int(objects), 1) / (comm.get_world_size() * self.parts)
        totals: dict[str, Tensor] = {}
        for part in range(self.parts):
            waits = part < self.parts - 1 and isinstance(self.model, DistributedDataParallel)
            with self.model.no_sync() if waits else nullcontext():  # type: ignore[operator]
                with autocast(self.device, self.dtype):
                    losses = self.model(batch[part :: self.parts], *([share] if self.counts_objects else []))
                self.solver.backward(torch.stack(list(losses.values())).sum() / self.parts)
            totals = {name: totals.get(name, 0) + loss.detach() / self.parts for name, loss in losses.items()}
        return totals

    def __call__(self, batch: Batch, step: int) -> dict[str, Tensor]:
        """Take step number `step` on this process's share of a batch, and return its losses."""
        losses = self.accumulate(batch)
        self.solver.step(step)
        return losses


def _synchronize_norms(model: nn.Module) -> None:
    """Share batch statistics among the GPUs. Frozen norms are a subclass, and stay as they are."""
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if type(child) is nn.BatchNorm2d:
                setattr(parent, name, nn.SyncBatchNorm.convert_sync_batchnorm(child))
