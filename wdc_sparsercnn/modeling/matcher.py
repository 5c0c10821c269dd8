"""One-to-one matching of proposals to objects, for all stages and images at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence


class Targets(NamedTuple):
    """The objects of N images, padded to G each."""

    boxes: Tensor  # (N, G, 4)
    labels: Tensor  # (N, G)
    present: Tensor  # (N, G), false for padding
    counts: list[int]

    @classmethod
    def pad(cls, boxes: Sequence[Tensor], labels: Sequence[Tensor], device: torch.device) -> "Targets":
        """From each image's boxes (n, 4) and labels (n), onto `device`."""
        # The spare image keeps G above zero in a batch of empty sea.
        columns = (
            [*boxes, boxes[0].new_zeros(1, 4)],
            [*labels, labels[0].new_zeros(1)],
            [*(torch.ones(len(x), dtype=torch.bool) for x in labels), torch.zeros(1, dtype=torch.bool)],
        )
        a, b, c = (pad_sequence(x, batch_first=True)[:-1].to(device, non_blocking=True) for x in columns)
        return cls(a, b, c, [len(x) for x in labels])


def hungarian_match(cost: Tensor, counts: Sequence[int]) -> Tensor:
    """The cheapest pairs under `cost` (S, N, R, G), as four rows of indices: stage, image, proposal, object.

    Fetching the costs is the only time that a training step waits for the device.
    """
    from scipy.optimize import linear_sum_assignment  # training only: inference installs without SciPy

    # A diverged model must get as far as its loss, where the trainer reports it.
    costs = cost.nan_to_num(0.0, 0.0, 0.0).cpu().numpy()
    pairs = []
    for stage, image in np.ndindex(costs.shape[:2]):
        proposals, objects = linear_sum_assignment(costs[stage, image, :, : counts[image]])
        pairs.append(np.stack(np.broadcast_arrays(stage, image, proposals, objects)))
    return torch.from_numpy(np.concatenate(pairs, 1)).to(cost.device, non_blocking=True)
