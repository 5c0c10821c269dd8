"""The processes that `torchrun` starts for one command, or else this one alone."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, NamedTuple, TypeVar

import torch
import torch.distributed as dist

from wdc_sparsercnn.errors import InputError

_LONGEST_WAIT = timedelta(days=7)  # one process may have hours more of scenes than another
_Value = TypeVar("_Value")


class Team(NamedTuple):
    """This process is number `rank` of `size`. All of them must make the same calls."""

    rank: int = 0
    size: int = 1

    @property
    def is_first(self) -> bool:
        """Whether this is the process of rank 0, which gathers the results."""
        return self.rank == 0

    def gather(self, own: list[Any]) -> list[Any]:
        """Everyone's items in the first process, and none in the others."""
        if self.size == 1:
            return own
        lists: list[Any] = [[] for _ in range(self.size)]
        dist.gather_object(own, None if self.rank else lists)
        return [item for items in lists for item in items]

    def run_in_first(self, function: Callable[[], _Value]) -> _Value:
        """Call `function` in the first process alone. All get its value, or its InputError or OSError."""
        outcome: list[Any] = [None, None]
        if self.is_first:
            try:
                outcome[0] = function()
            except (InputError, OSError) as error:
                outcome[1] = error
        if self.size > 1:
            dist.broadcast_object_list(outcome)
        if outcome[1] is not None:
            raise outcome[1]
        return outcome[0]


def _is_launched() -> bool:
    return dist.is_available() and dist.is_torchelastic_launched()


def own_gpu() -> str | None:
    """Under `torchrun`, the GPU that falls to this process."""
    if _is_launched() and torch.cuda.is_available():
        return f"cuda:{int(os.environ['LOCAL_RANK']) % torch.cuda.device_count()}"
    return None


@contextmanager
def join_team() -> Iterator[Team]:
    """Under `torchrun`, connect to the other processes."""
    if not _is_launched():
        yield Team()
        return
    dist.init_process_group("gloo", timeout=_LONGEST_WAIT)
    try:
        yield Team(dist.get_rank(), dist.get_world_size())
    finally:
        dist.destroy_process_group()
