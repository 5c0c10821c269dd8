"""The processes that `torchrun` starts for one command, or else this one alone."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

_LONGEST_WAIT = timedelta(days=7)  # one process may have hours more of scenes than another


class Team(NamedTuple):
    rank: int = 0
    size: int = 1

    def gather(self, own: list[Any]) -> list[Any]:
        """Everyone's items in the first process, and none in the others."""
        if self.size == 1:
            return own
        lists: list[Any] = [[] for _ in range(self.size)]
        dist.gather_object(own, None if self.rank else lists)
        return [item for items in lists for item in items]

    def agree(self, answer: bool) -> bool:
        """The first process's answer."""
        if self.size > 1:
            dist.broadcast_object_list(answers := [answer])
            return answers[0]
        return answer

    def wait(self) -> None:
        if self.size > 1:
            dist.barrier()


def _is_launched() -> bool:
    return dist.is_available() and dist.is_torchelastic_launched()


def own_gpu() -> str | None:
    """Under `torchrun`, the GPU that falls to this process."""
    if _is_launched() and torch.cuda.is_available():
        return f"cuda:{int(os.environ['LOCAL_RANK']) % torch.cuda.device_count()}"
    return None


@contextmanager
def join_team() -> Iterator[Team]:
    if not _is_launched():
        yield Team()
        return
    dist.init_process_group("gloo", timeout=_LONGEST_WAIT)
    try:
        yield Team(dist.get_rank(), dist.get_world_size())
    finally:
        dist.destroy_process_group()
